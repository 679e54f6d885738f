"""A host's role in both tree protocols: it sums what it is told to, and keeps its own splits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Bits
from vfl.data.histograms import Part
from vfl.data.rows import Split
from vfl.data.rules import Rule
from vfl.engine.base import Held
from vfl.exposure.evidence import Transcript
from vfl.exposure.trees import SidesAtGuest, turns_of
from vfl.model.state import History, State
from vfl.role import encrypted, keys, periods
from vfl.role.context import Party
from vfl.role.digits import SCALE
from vfl.role.protocol import Outcome
from vfl.role.round_keys import PeersKey, RoundKey, renewing_pays
from vfl.role.rounds import Rounds
from vfl.role.shuffling import secret_order
from vfl.trees import card, earlier, messages
from vfl.trees.messages import (
    ROOT,
    Build,
    Built,
    Divide,
    Divided,
    Drop,
    Dropped,
    End,
)
from vfl.trees.model import HostSplits
from vfl.trees.packing import Packing, candidate_pieces
from vfl.trees.params import TreeParams
from vfl.trees.partitions import HostNode, Partitions
from vfl.trees.sampling import Sample, TreeColumns, sample_size
from vfl.trees.splits import require_room


@dataclass
class HostState(State):
    """Its splits in all trees so far, and what it has told the guest about them."""

    rules: History[Rule] = field(default_factory=History)
    # The tree and the path of each, if it knows them.
    places: History[tuple[int, int]] = field(default_factory=History)
    told: Transcript = field(default_factory=Transcript)


def host(
    packing: Packing, partitions: Partitions, party: Party, split: Split, rounds: Rounds
) -> Outcome:
    require_room(party, len(split.train))
    split = periods.agree(party, split)
    guest, columns, params = party.guest, TreeColumns(party, split), party.params(TreeParams)
    size = sample_size(params, partitions, len(split.train))
    key = PeersKey.receive(party, guest, messages.KEY, renewing_pays(party, size))
    outputs = guest.receive(messages.OUTPUTS)
    state, told, before = _take_up(party, split, rounds)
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
                sample = Sample(
                    columns.table, sampled, len(split.validation), split.train.headcount
                )
                guest.require(len(sample) == size, messages.SAMPLE)
                digits = guest.receive(messages.DIGITS)
                party.terms.admit_sums(split.train, 2 * digits)
                work = TreeWork(
                    party, packing, partitions, tree, sample, digits, columns, state, told
                )
                if partitions.is_for_hosts(sample, np.arange(size), digits):
                    work.receive_gradients_and_send_root(key)
                work.answer_orders()
                key.receive_next()
                key.prepare(SCALE)
        rounds.end(state, stop=guest.receive(messages.STOP))

    party.enter("score")
    # Early stopping keeps the first splits only.
    shares = guest.receive(messages.IMPORTANCE)
    least = 0 if params.early_stopping_rounds else len(state.rules)
    guest.require(least <= len(shares) <= len(state.rules), messages.IMPORTANCE)
    model = HostSplits(
        splits=state.rules[: len(shares)], places=state.places[: len(shares)] or None
    )
    importance: dict[str, float] = {}
    for rule, share in zip(model.splits, shares, strict=True):
        importance[rule.column] = importance.get(rule.column, 0) + share
    ranges = card.send_bands(party, model, split.train) if params.is_additive else None
    return Outcome(model, importance, exposure=told.exposure(party.name), card=ranges)


def _take_up(party: Party, split: Split, rounds: Rounds) -> tuple[HostState, SidesAtGuest, int]:
    """From a checkpoint, from an earlier model, or anew. Last come that model's rounds."""
    restored = rounds.restore(HostState)
    state = restored or HostState()
    told = SidesAtGuest(split, state.told)
    if rounds.start.earlier is None:
        return state, told, 0
    before, model = party.guest.receive(earlier.ROUNDS), rounds.start.earlier.model_as(HostSplits)
    if restored is None:
        state.rules.extend(model.splits)
        state.places.extend(model.places or ())
        earlier.answer_the_guest(party, split, model, told)
    return state, told, before


class _OwedSums(NamedTuple):
    node: HostNode
    # The histograms of the parts of its rows that are left, and of those that are done.
    left: Iterator[Held[EncryptedArray]]
    done: list[Held[EncryptedArray]]


def _side_by_side(digits: list[EncryptedArray]) -> EncryptedArray:
    """Of the shape (rows, digits, 2)."""
    return fastahe.concatenate([each.reshape(len(each), 1, 2) for each in digits], axis=1)


class TreeWork:
    """A host's work on one tree."""

    def __init__(
        self,
        party: Party,
        packing: Packing,
        partitions: Partitions,
        tree: int,
        sample: Sample,
        digits: int,
        columns: TreeColumns,
        state: HostState,
        told: SidesAtGuest,
    ) -> None:
        self._guest, self._engine, self._packing = party.guest, party.engine, packing
        candidates = columns.candidates(tree)
        self._tree, self._sample, self._candidates = tree, sample, candidates
        self._state, self._told, self._digits, self._terms = state, told, digits, party.terms
        self._directions = columns.directions(candidates)
        params = party.params(TreeParams)
        # With all rows and columns in every tree, the root's sums of the nonces are taken once.
        self._is_root_fixed = params.colsample_bytree == 1 and bool(sample.sampled.all())
        # The order is new for every tree.
        self._root = HostNode(np.arange(len(sample)), sample.others, secret_order(len(candidates)))
        self._nodes = partitions.host_nodes(party.guest, self._root, sample, digits)
        # [[g]] and [[h]], by shard.
        self._pairs: list[Held[EncryptedArray]] = []
        self._owed: dict[int, _OwedSums] = {}

    def receive_gradients_and_send_root(self, key: RoundKey) -> None:
        sums = self._candidates.left_sums(self._receive_and_sum_chunks(key))
        if self._is_root_fixed and self._digits == 1:
            sums = key.complete(ROOT, sums)
        elif self._is_root_fixed and not key.is_bare:
            # A later tree of one digit will need these sums of the kept nonces.
            key.complete(ROOT, sums[:, 0])
        self._send_sums(ROOT, self._root, sums)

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
                if self._digits > 1:
                    summed = received[-1] = self._receive_further_digits(key, chunk, received[-1])
                yield self._candidates.histograms([Part(shard, rows, summed)])
            if len(received) > 1:
                received = [engine.submit(fastahe.concatenate, received)]
            self._pairs += received

    def _receive_further_digits(
        self, key: RoundKey, chunk: slice, first: Held[EncryptedArray]
    ) -> Held[EncryptedArray]:
        unkept = RoundKey(self._engine, key.public, is_renewed=False)
        further = [
            encrypted.receive_shard(self._guest, messages.GRADIENTS, unkept, [chunk], 2)
            for _ in range(1, self._digits)
        ]
        return self._engine.submit(_side_by_side, [first, *further])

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
                case Build() as order:
                    self._owe(order.ticket, self._nodes.receive_node(order))
                case Divide() as order:
                    self._split_and_send_sides(order, self._nodes.receive_node(order))

    def _owe(self, ticket: int, node: HostNode) -> None:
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

    def _send_sums(self, ticket: int, node: HostNode, sums: EncryptedArray) -> None:
        engine, bound = self._engine, len(node.rows) * SCALE
        reply = Built(
            ticket=ticket, candidates=len(sums), has_directions=self._directions is not None
        )
        self._guest.send(messages.REPLY, reply)
        if self._directions is not None:
            self._guest.send(messages.DIRECTIONS, self._directions[node.order])
        exports = (
            engine.submit(
                encrypted.export_sums, sums[node.order[piece]], bound, self._packing.compact
            )
            for piece in candidate_pieces(len(sums))
        )
        encrypted.send_shards(engine, [self._guest], messages.CANDIDATES, exports)

    def _split_and_send_sides(self, order: Divide, node: HostNode) -> None:
        guest = self._guest
        guest.require(max(order.tied) < len(node.order), messages.ORDER)
        # It takes the lowest of the tied candidates, so the secret order has no effect.
        chosen = node.order[order.tied].min()
        rule, sides = self._candidates.split(chosen)
        told = np.concatenate([self._sample.rows[node.rows], node.others])
        direction = 0 if self._directions is None else self._directions[chosen].item()
        gaps, number = sides.take(node.others).gaps, len(self._state.rules)
        reply = Divided(
            ticket=order.ticket, split=number, direction=direction, has_gaps=gaps is not None
        )
        self._terms.admit_telling(self._told.sets, partial(turns_of, told, sides.left))
        guest.send(messages.REPLY, reply)
        left = sides.left[told]
        guest.send(messages.SIDES, left if gaps is None else np.concatenate([left, gaps]))
        self._told.note(told, sides.left)
        self._state.rules.append(rule)
        if node.path is not None:
            self._state.places.append((self._tree, node.path))

        children = [self._part(node, way) for way in sides.ways()]
        children = self._nodes.go_on_in(node, children)
        if order.then_build and children:
            self._owe(order.ticket, min(children, key=lambda each: len(each.rows)))

    def _part(self, node: HostNode, members: Bits) -> HostNode:
        rows = node.rows.compress(members[self._sample.rows[node.rows]])
        return HostNode(rows, node.others.compress(members[node.others]), node.order)
