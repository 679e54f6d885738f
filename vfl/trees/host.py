"""A host's role in both tree protocols: it sums what it is told to, and keeps its own splits."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import fastahe
from fastahe import EncryptedArray, PublicKey
from vfl.engine.seam import Held
from vfl.party import encrypted, keys, shards
from vfl.party.context import Party
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Positions
from vfl.trees.candidates import ONE, Candidates, Sample, TreeColumns, params_of
from vfl.trees.hosts import CANDIDATES_AT_ONCE, ROOT
from vfl.trees.rules import Rule
from vfl.trees.schedule import Schedule, check


def host(schedule: Schedule, party: Party, split: Split) -> Outcome:
    check(party, split.train)
    guest, columns = party.guest, TreeColumns(party, split)
    key, outputs = keys.receive_key(party, guest), guest.receive("outputs")
    guest.send("size", len(columns.all))
    rules = [Rule(*rule) for rule in party.restored["rules"]] if party.restored else []
    keys.prepare(party, key)

    for number in party.rounds():
        if number < params_of(party).guest_only_trees:
            guest.send("idle", None)
        else:
            for tree in range(number * outputs, (number + 1) * outputs):
                _Tree(party, schedule, split, columns.candidates(tree), rules).serve(key)
        stop = guest.receive("stop")
        party.end_round({"rules": rules}, stop)
        if stop:
            break

    party.enter("score")
    # Early stopping keeps the first splits only.
    importance: dict[str, float] = {}
    shares = guest.receive("importance")
    for rule, share in zip(rules, shares, strict=False):
        importance[rule.column] = importance.get(rule.column, 0) + share
    return Outcome({"splits": [rule._asdict() for rule in rules[: len(shares)]]}, importance)


def _export(sums: EncryptedArray, bound: int, compact: bool) -> bytes:
    return (sums.compact(bound) if compact else sums).to_bytes(bound)


class _Build(NamedTuple):
    """A node whose sums are owed."""

    rows: int
    shards: Iterator[Held[EncryptedArray]]
    done: list[Held[EncryptedArray]]


class _Tree:
    def __init__(
        self,
        party: Party,
        schedule: Schedule,
        split: Split,
        candidates: Candidates,
        rules: list[Rule],
    ) -> None:
        self._guest, self._engine, self._schedule = party.guest, party.engine, schedule
        self._candidates, self._rules = candidates, rules
        sampled = self._guest.receive_bits("sample", len(split.train))
        self._sample = Sample(candidates.table, sampled, len(split.validation))
        # The candidate behind each opaque id. The order is secret, and new for every tree.
        self._hidden = np.argsort(np.frombuffer(secrets.token_bytes(16 * len(candidates)), "S16"))

    def serve(self, key: PublicKey) -> None:
        guest, pairs = self._guest, self._build_root(key)
        waiting: dict[int, _Build] = {}

        def build(rows: Positions) -> _Build:
            return _Build(len(rows), self._sample.histograms(self._candidates, pairs, rows), [])

        while True:
            # Before each shard, all orders that have come are read, since they may drop the node.
            if waiting and not guest.has_message:
                node = waiting[version := next(iter(waiting))]
                if (histogram := next(node.shards, None)) is not None:
                    node.done.append(histogram)
                else:
                    self._send(version, self._candidates.left_sums(node.done), node.rows)
                    del waiting[version]
                continue
            order = guest.receive("order")
            if "end" in order:
                return
            if "drop" in order:
                if waiting.pop(order["drop"], None) is not None:
                    guest.send("reply", {"dropped": order["drop"]})
                continue
            rows = np.flatnonzero(guest.receive_bits("rows", len(self._sample)))
            if "build" in order:
                waiting[order["build"]] = build(rows)
            else:
                smaller = self._divide(order["split"], order["tied"], rows)
                if order["then"]:
                    waiting[order["split"]] = build(smaller)

    def _build_root(self, key: PublicKey) -> list[Held[EncryptedArray]]:
        """Sums each chunk as it comes, and returns them all by shard."""
        engine, pairs = self._engine, []

        def histograms() -> Iterator[Held[EncryptedArray]]:
            for shard, chunks in enumerate(self._schedule.chunks(self._sample)):
                held = []
                for rows in (self._sample.rows[chunk] for chunk in chunks):
                    held.append(
                        encrypted.receive_shard(engine, self._guest, "gradients", key, len(rows), 2)
                    )
                    yield self._candidates.histograms(shard, rows, held[-1])
                pairs.append(engine.submit(fastahe.concatenate, held) if held[1:] else held[0])

        self._send(ROOT, self._candidates.left_sums(histograms()), len(self._sample))
        return pairs

    def _send(self, version: int, sums: EncryptedArray, rows: int) -> None:
        self._guest.send("reply", {"built": version, "candidates": len(sums)})
        exports = (
            self._engine.submit(
                _export, sums[self._hidden[run]], rows * ONE, self._schedule.compact
            )
            for run in shards.cut(len(sums), CANDIDATES_AT_ONCE)
        )
        encrypted.send_each(self._engine, [self._guest], "candidates", exports)

    def _divide(self, ticket: int, tied: list[int], rows: Positions) -> Positions:
        """Takes the lowest of the tied candidates, so the secret order has no effect."""
        rule, sides = self._candidates.split(self._hidden[tied].min())
        left = sides[self._sample.rows[rows]]
        self._guest.send("reply", {"ticket": ticket, "split": len(self._rules)})
        self._guest.send_bits("sides", np.concatenate([left, sides[self._sample.others]]))
        self._rules.append(rule)
        return np.compress(left if 2 * left.sum() <= len(rows) else ~left, rows)
