"""A host's role in both tree protocols: it sums what it is told to, and keeps its own splits."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import NamedTuple

import numpy as np

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Bits, Positions
from vfl.data.histograms import Part
from vfl.data.rows import Split
from vfl.data.rules import Rule
from vfl.engine.base import Held
from vfl.exposure.trees import SidesAtGuest
from vfl.model.checkpoints import History, State
from vfl.role import encrypted, keys
from vfl.role.context import Party
from vfl.role.outcome import Outcome
from vfl.role.round_keys import PeersKey, RoundKey, renewing_pays
from vfl.role.rounds import Rounds, Start
from vfl.role.shuffling import secret_order
from vfl.trees import card, earlier, messages, tops
from vfl.trees.gradients import SCALE, require_room
from vfl.trees.messages import (
    ROOT,
    Build,
    Built,
    BuiltWithDirections,
    Divide,
    Divided,
    DividedWithDirection,
    Drop,
    Dropped,
    End,
)
from vfl.trees.model import HostSplits
from vfl.trees.packing import Packing, candidate_pieces
from vfl.trees.params import TreeParams
from vfl.trees.sampling import Sample, TreeColumns, sample_size


def host(packing: Packing, party: Party, split: Split, rounds: Rounds) -> Outcome:
    require_room(party, len(split.train))
    guest, columns = party.guest, TreeColumns(party, split)
    params, kept = party.params(TreeParams), KeptSplits(split, rounds.start)
    size = sample_size(params, len(split.train))
    key = PeersKey.receive(party, guest, messages.KEY, renewing_pays(party, size))
    outputs = guest.receive(messages.OUTPUTS)
    before = earlier.score_as_host(party, split, rounds.start, kept.told)
    guest.send(messages.SIZE, len(columns.all))
    keys.prepare(party, key.public)
    rounds.exchange_start_signal()

    for number in rounds:
        number += before
        if number < params.guest_only_trees:
            guest.send(messages.IDLE, None)
        else:
            for tree in range(number * outputs, (number + 1) * outputs):
                sampled = guest.receive(messages.SAMPLE, len(split.train))
                sample = Sample(columns.table, sampled, len(split.validation))
                guest.require(len(sample) == size, messages.SAMPLE)
                work = TreeWork(party, packing, tree, sample, columns, kept)
                work.receive_gradients_and_send_root(key)
                work.answer_orders()
                key.receive_next()
                key.prepare(SCALE)
        rounds.end(kept.state(), stop=guest.receive(messages.STOP))

    party.enter("score")
    # Early stopping keeps the first splits only.
    shares = guest.receive(messages.IMPORTANCE)
    least = 0 if params.early_stopping_rounds else len(kept)
    guest.require(least <= len(shares) <= len(kept), messages.IMPORTANCE)
    model = kept.model(len(shares), params.hides_partitions)
    importance: dict[str, float] = {}
    for rule, share in zip(model.splits, shares, strict=True):
        importance[rule.column] = importance.get(rule.column, 0) + share
    ranges = card.send_bands(party, model, split.train.kinds) if params.is_additive else None
    return Outcome(model, importance, exposure=kept.told.exposure(party.name), card=ranges)


class KeptSplits:
    """A host's splits in all trees so far, and what it has told the guest about them."""

    def __init__(self, split: Split, start: Start) -> None:
        kept = start.state or {}
        if not kept and start.earlier is not None:
            model = start.earlier.model
            assert isinstance(model, HostSplits)
            kept = {"rules": map(astuple, model.splits), "places": model.places or []}
        self._rules, self._places = History(kept.get("rules", [])), History(kept.get("places", []))
        self.told = SidesAtGuest(split, start.state)

    def __len__(self) -> int:
        return len(self._rules)

    def add(self, rule: Rule, place: tuple[int, int] | None) -> None:
        """`place` is its tree and its path, which a host knows only with hidden partitions."""
        self._rules.append(astuple(rule))
        if place is not None:
            self._places.append(place)

    def state(self) -> State:
        return {"rules": self._rules, "places": self._places, **self.told.state()}

    def model(self, count: int, is_hidden: bool) -> HostSplits:
        rules = [Rule(*rule) for rule in self._rules[:count]]
        return HostSplits(splits=rules, places=self._places[:count] if is_hidden else None)


@dataclass(frozen=True)
class _Node:
    # Within the tree's sample.
    rows: Positions
    # The rows outside the sample whose sides the guest is told, among training and validation rows.
    others: Positions
    # The candidate behind each opaque id.
    order: Positions


class _OwedSums(NamedTuple):
    node: _Node
    # The histograms of the parts of its rows that are left, and of those that are done.
    left: Iterator[Held[EncryptedArray]]
    done: list[Held[EncryptedArray]]


class TreeWork:
    """A host's work on one tree."""

    def __init__(
        self,
        party: Party,
        packing: Packing,
        tree: int,
        sample: Sample,
        columns: TreeColumns,
        kept: KeptSplits,
    ) -> None:
        self._guest, self._engine, self._packing = party.guest, party.engine, packing
        candidates = columns.candidates(tree)
        self._tree, self._sample, self._candidates, self._kept = tree, sample, candidates, kept
        self._directions = columns.directions(candidates)
        params = party.params(TreeParams)
        self._is_hidden = params.hides_partitions
        # With all rows and columns in every tree, the root's sums of the nonces are taken once.
        self._is_root_fixed = params.colsample_bytree == 1 and bool(sample.sampled.all())
        # The order is new for every tree.
        self._root = _Node(np.arange(len(sample)), sample.others, secret_order(len(candidates)))
        # With hidden partitions, by path: the nodes that it may split, and for those that it has
        # split, the children in which it goes on.
        self._whole: dict[int, _Node] = {}
        self._children: dict[int, list[_Node]] = {}
        # [[g]] and [[h]], by shard.
        self._pairs: list[Held[EncryptedArray]] = []
        self._owed: dict[int, _OwedSums] = {}

    def receive_gradients_and_send_root(self, key: RoundKey) -> None:
        if self._is_hidden and len(self._sample) < tops.MIN_NODE_ROWS:
            return
        self._whole[tops.ROOT_PATH] = self._root
        sums = self._candidates.left_sums(self._receive_and_sum_chunks(key))
        self._send_sums(ROOT, self._root, key.complete(ROOT, sums) if self._is_root_fixed else sums)

    def _receive_and_sum_chunks(self, key: RoundKey) -> Iterator[Held[EncryptedArray]]:
        """The histograms of each chunk, as it comes."""
        engine = self._engine
        for shard, chunks in enumerate(self._packing.chunks(self._sample, key)):
            received = []
            for chunk in chunks:
                rows = self._sample.rows[chunk]
                parts = encrypted.pieces(key, chunk, len(self._sample))
                pairs = encrypted.receive_shard(self._guest, messages.GRADIENTS, key, parts, 2)
                received.append(key.complete_rows(chunk, pairs))
                summed = pairs if self._is_root_fixed else received[-1]
                yield self._candidates.histograms([Part(shard, rows, summed)])
            if len(received) > 1:
                received = [engine.submit(fastahe.concatenate, received)]
            self._pairs += received

    def answer_orders(self) -> None:
        """Returns when the guest ends the tree."""
        guest = self._guest
        while True:
            # Before each part, all orders that have come are read, since they may drop the node.
            if self._owed and not guest.has_message:
                self._sum_a_part_or_send()
                continue
            match guest.receive(messages.ORDER):
                case End():
                    return
                case Drop(ticket=ticket):
                    if self._owed.pop(ticket, None) is not None:
                        guest.send(messages.REPLY, Dropped(ticket=ticket))
                case Build(ticket=ticket) if self._is_hidden:
                    guest.require(self._children.get(ticket), messages.ORDER)
                    self._owe_smaller(ticket, self._children[ticket])
                case Build(ticket=ticket):
                    self._owe_smaller(ticket, [self._receive_node()])
                case Divide() as order if self._is_hidden:
                    guest.require(order.ticket in self._whole, messages.ORDER)
                    self._split_and_send_sides(order, self._whole.pop(order.ticket))
                case Divide() as order:
                    self._split_and_send_sides(order, self._receive_node())

    def _receive_node(self) -> _Node:
        rows = np.flatnonzero(self._guest.receive(messages.ROWS, len(self._sample)))
        return _Node(rows, self._sample.others, self._root.order)

    def _owe_smaller(self, ticket: int, nodes: list[_Node]) -> None:
        node = min(nodes, key=lambda each: len(each.rows))
        histograms = self._sample.histograms(self._candidates, self._pairs, node.rows)
        self._owed[ticket] = _OwedSums(node, histograms, [])

    def _sum_a_part_or_send(self) -> None:
        """Takes one step on the node that has waited longest."""
        ticket, owed = next(iter(self._owed.items()))
        histogram = next(owed.left, None)
        if histogram is not None:
            owed.done.append(histogram)
        else:
            self._send_sums(ticket, owed.node, self._candidates.left_sums(owed.done))
            del self._owed[ticket]

    def _send_sums(self, ticket: int, node: _Node, sums: EncryptedArray) -> None:
        engine, bound = self._engine, len(node.rows) * SCALE
        if self._directions is None:
            self._guest.send(messages.REPLY, Built(ticket=ticket, candidates=len(sums)))
        else:
            reply = BuiltWithDirections(ticket=ticket, candidates=len(sums), directions=True)
            self._guest.send(messages.REPLY, reply)
            self._guest.send(messages.DIRECTIONS, self._directions[node.order])
        exports = (
            engine.submit(
                encrypted.export_sums, sums[node.order[piece]], bound, self._packing.compact
            )
            for piece in candidate_pieces(len(sums))
        )
        encrypted.send_shards(engine, [self._guest], messages.CANDIDATES, exports)

    def _split_and_send_sides(self, order: Divide, node: _Node) -> None:
        guest = self._guest
        guest.require(max(order.tied) < len(node.order), messages.ORDER)
        # It takes the lowest of the tied candidates, so the secret order has no effect.
        chosen = node.order[order.tied].min()
        rule, goes_left = self._candidates.split(chosen)
        told = np.concatenate([self._sample.rows[node.rows], node.others])
        reply = Divided(ticket=order.ticket, split=len(self._kept))
        if self._directions is not None and (direction := self._directions[chosen].item()):
            reply = DividedWithDirection(**dict(reply), direction=direction)
        guest.send(messages.REPLY, reply)
        guest.send(messages.SIDES, goes_left[told])
        self._kept.told.note(told, goes_left)
        self._kept.add(rule, (self._tree, order.ticket) if self._is_hidden else None)

        children = [self._part(node, goes_left), self._part(node, ~goes_left)]
        if self._is_hidden:
            children = self._extend_top(order.ticket, children)
        if order.then_build and children:
            self._owe_smaller(order.ticket, children)

    def _part(self, node: _Node, members: Bits) -> _Node:
        rows = node.rows.compress(members[self._sample.rows[node.rows]])
        return _Node(rows, node.others.compress(members[node.others]), node.order)

    def _extend_top(self, path: int, children: list[_Node]) -> list[_Node]:
        """Returns the children that are large enough for this host to go on in."""
        large = {
            child_path: child
            for child_path, child in zip(tops.children_of(path), children, strict=True)
            if len(child.rows) >= tops.MIN_NODE_ROWS
        }
        if len(large) == 1:
            # In its parent's order, plain subtraction would give the small child's sums.
            [(child_path, child)] = large.items()
            large[child_path] = replace(child, order=secret_order(len(child.order)))
        self._whole |= large
        self._children[path] = list(large.values())
        return self._children[path]
