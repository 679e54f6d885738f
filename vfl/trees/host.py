"""A host's role in both tree protocols: it sums what it is told to, and keeps its own splits."""

import secrets
from collections.abc import Iterator
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

import fastahe
from fastahe import EncryptedArray, PublicKey
from vfl.data.histograms import Candidates
from vfl.data.rows import Positions, Split
from vfl.data.rules import Rule
from vfl.engine.base import Held
from vfl.model.checkpoints import History
from vfl.role import encrypted, keys
from vfl.role.context import Party
from vfl.role.outcome import Outcome
from vfl.role.rounds import Rounds
from vfl.trees import messages
from vfl.trees.gradients import SCALE, require_room
from vfl.trees.messages import ROOT, Build, Built, Divide, Divided, Drop, Dropped, End
from vfl.trees.model import HostSplits
from vfl.trees.packing import Packing, candidate_pieces
from vfl.trees.params import TreeParams
from vfl.trees.sampling import Sample, TreeColumns


def host(packing: Packing, party: Party, split: Split, rounds: Rounds) -> Outcome:
    require_room(party, len(split.train))
    guest, columns = party.guest, TreeColumns(party, split)
    key = keys.receive_key(guest, messages.KEY, party.job.backend)
    outputs = guest.receive(messages.OUTPUTS)
    guest.send(messages.SIZE, len(columns.all))
    stored = History(rounds.restored["rules"] if rounds.restored else [])
    rules = [Rule(*rule) for rule in stored]
    keys.prepare(party, key)
    rounds.exchange_start_signal()

    for number in rounds:
        if number < party.params(TreeParams).guest_only_trees:
            guest.send(messages.IDLE, None)
        else:
            for tree in range(number * outputs, (number + 1) * outputs):
                sampled = guest.receive(messages.SAMPLE, len(split.train))
                sample = Sample(columns.table, sampled, len(split.validation))
                work = TreeWork(party, packing, sample, columns.candidates(tree), rules)
                work.receive_gradients_and_send_root(key)
                work.answer_orders()
        stored += [astuple(rule) for rule in rules[len(stored) :]]
        rounds.end({"rules": stored}, stop=guest.receive(messages.STOP))

    party.enter("score")
    # Early stopping keeps the first splits only.
    shares = guest.receive(messages.IMPORTANCE)
    guest.require(len(shares) <= len(rules), messages.IMPORTANCE)
    model = HostSplits(splits=rules[: len(shares)])
    importance: dict[str, float] = {}
    for rule, share in zip(model.splits, shares, strict=True):
        importance[rule.column] = importance.get(rule.column, 0) + share
    return Outcome(model, importance)


class _OwedNode(NamedTuple):
    """A node whose sums are owed."""

    rows: int
    # The histograms of the shards that are left, and of those that are done.
    left: Iterator[Held[EncryptedArray]]
    done: list[Held[EncryptedArray]]


class TreeWork:
    """A host's work on one tree. It adds the rules of its splits to `rules`."""

    def __init__(
        self,
        party: Party,
        packing: Packing,
        sample: Sample,
        candidates: Candidates,
        rules: list[Rule],
    ) -> None:
        self._guest, self._engine, self._packing = party.guest, party.engine, packing
        self._sample, self._candidates, self._rules = sample, candidates, rules
        # The candidate behind each opaque id. It is new for every tree.
        self._order = _secret_order(len(candidates))
        # [[g]] and [[h]], by shard.
        self._pairs: list[Held[EncryptedArray]] = []
        self._owed: dict[int, _OwedNode] = {}

    def receive_gradients_and_send_root(self, key: PublicKey) -> None:
        sums = self._candidates.left_sums(self._receive_and_sum_chunks(key))
        self._send_sums(ROOT, sums, len(self._sample))

    def _receive_and_sum_chunks(self, key: PublicKey) -> Iterator[Held[EncryptedArray]]:
        """The histograms of each chunk, as it comes."""
        engine = self._engine
        for shard, chunks in enumerate(self._packing.chunks(self._sample)):
            received = []
            for chunk in chunks:
                rows = self._sample.rows[chunk]
                pairs = encrypted.receive_shard(
                    engine, self._guest, messages.GRADIENTS, key, len(rows), 2
                )
                received.append(pairs)
                yield self._candidates.histograms(shard, rows, pairs)
            whole = (
                received[0] if len(received) == 1 else engine.submit(fastahe.concatenate, received)
            )
            self._pairs.append(whole)

    def answer_orders(self) -> None:
        """Returns when the guest ends the tree."""
        guest = self._guest
        while True:
            # Before each shard, all orders that have come are read, since they may drop the node.
            if self._owed and not guest.has_message:
                self._sum_a_shard_or_send()
                continue
            match guest.receive(messages.ORDER):
                case End():
                    return
                case Drop(ticket=ticket):
                    if self._owed.pop(ticket, None) is not None:
                        guest.send(messages.REPLY, Dropped(ticket=ticket))
                case Build(ticket=ticket):
                    self._owe(ticket, self._receive_rows())
                case Divide() as order:
                    self._split_and_send_sides(order, self._receive_rows())

    def _receive_rows(self) -> Positions:
        return np.flatnonzero(self._guest.receive(messages.ROWS, len(self._sample)))

    def _owe(self, ticket: int, rows: Positions) -> None:
        histograms = self._sample.histograms(self._candidates, self._pairs, rows)
        self._owed[ticket] = _OwedNode(len(rows), histograms, [])

    def _sum_a_shard_or_send(self) -> None:
        """Takes one step on the node that has waited longest."""
        ticket, node = next(iter(self._owed.items()))
        histogram = next(node.left, None)
        if histogram is not None:
            node.done.append(histogram)
        else:
            self._send_sums(ticket, self._candidates.left_sums(node.done), node.rows)
            del self._owed[ticket]

    def _send_sums(self, ticket: int, sums: EncryptedArray, rows: int) -> None:
        engine, compact = self._engine, self._packing.compact
        self._guest.send(messages.REPLY, Built(ticket=ticket, candidates=len(sums)))
        exports = (
            engine.submit(_export, sums[self._order[piece]], rows * SCALE, compact)
            for piece in candidate_pieces(len(sums))
        )
        encrypted.send_shards(engine, [self._guest], messages.CANDIDATES, exports)

    def _split_and_send_sides(self, order: Divide, rows: Positions) -> None:
        guest, sample = self._guest, self._sample
        guest.require(max(order.tied) < len(self._order), messages.ORDER)
        # It takes the lowest of the tied candidates, so the secret order has no effect.
        rule, sides = self._candidates.split(self._order[order.tied].min())
        left = sides[sample.rows[rows]]
        guest.send(messages.REPLY, Divided(ticket=order.ticket, split=len(self._rules)))
        guest.send(messages.SIDES, np.concatenate([left, sides[sample.others]]))
        self._rules.append(rule)
        if order.then_build:
            smaller = left if 2 * left.sum() <= len(rows) else ~left
            self._owe(order.ticket, rows.compress(smaller))


def _secret_order(count: int) -> Positions:
    return np.argsort(np.frombuffer(secrets.token_bytes(16 * count), "S16"))


def _export(sums: EncryptedArray, bound: int, compact: bool) -> bytes:
    return (sums.compact(bound) if compact else sums).to_bytes(bound)
