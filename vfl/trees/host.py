"""A host's role in both tree protocols: it sums what it is told to, and keeps its own splits."""

import secrets

import numpy as np

import fastahe
from fastahe import EncryptedArray, PublicKey
from vfl.party import keys
from vfl.party.context import Party
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Positions
from vfl.trees.candidates import ONE, BinnedTable, Candidates, params_of
from vfl.trees.hosts import ROOT
from vfl.trees.rules import Rule
from vfl.trees.schedule import Schedule, check


def host(schedule: Schedule, party: Party, split: Split) -> Outcome:
    check(party, split.train)
    guest, table = party.guest, BinnedTable(party, split.train)
    key, outputs = keys.receive_key(party, guest), guest.receive("outputs")
    guest.send("size", len(table.all.rules))
    rules = [Rule(*rule) for rule in party.restored["rules"]] if party.restored else []
    keys.prepare(key)

    for number in party.rounds():
        if number < params_of(party).guest_only_trees:
            guest.send("idle", None)
        else:
            for tree in range(number * outputs, (number + 1) * outputs):
                _Tree(party, schedule, split, table.candidates(tree), rules).serve(key)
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


class _Tree:
    def __init__(
        self,
        party: Party,
        schedule: Schedule,
        split: Split,
        candidates: Candidates,
        rules: list[Rule],
    ) -> None:
        self._guest, self._schedule, self._split = party.guest, schedule, split
        self._candidates, self._rules = candidates, rules
        sampled = self._guest.receive_bits("sample", len(split.train))
        self._sample, self._unsampled = np.flatnonzero(sampled), np.flatnonzero(~sampled)
        # The candidate behind each opaque id. The order is secret, and new for every tree.
        self._hidden = np.argsort(
            np.frombuffer(secrets.token_bytes(16 * len(candidates.rules)), "S16")
        )

    def serve(self, key: PublicKey) -> None:
        guest, pairs = self._guest, self._build_root(key)
        waiting: dict[int, Positions] = {}
        while True:
            # All orders that have come are read first, since they may drop waiting work.
            if waiting and not guest.has_message:
                rows = waiting.pop(version := next(iter(waiting)))
                self._send(
                    version, self._candidates.left_sums(pairs[rows], self._sample[rows]), len(rows)
                )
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
                waiting[order["build"]] = rows
            else:
                smaller = self._divide(order["split"], order["tied"], rows)
                if order["then"]:
                    waiting[order["split"]] = smaller

    def _build_root(self, key: PublicKey) -> EncryptedArray:
        """Sums each chunk as it comes, and returns them all."""
        chunks, sums = [], []
        for chunk in self._schedule.chunks(len(self._sample)):
            rows = self._sample[chunk]
            chunks.append(self._guest.receive_encrypted("gradients", key, len(rows), 2))
            sums.append(self._candidates.left_sums(chunks[-1], rows))
        self._send(ROOT, sum(sums[1:], sums[0]), len(self._sample))
        return fastahe.concatenate(chunks) if len(chunks) > 1 else chunks[0]

    def _send(self, version: int, sums: EncryptedArray, rows: int) -> None:
        shuffled = sums[self._hidden]
        self._guest.send("reply", {"built": version, "candidates": len(shuffled)})
        packed = shuffled.compact(rows * ONE) if self._schedule.compact else shuffled
        self._guest.send_encrypted("candidates", packed, rows * ONE)

    def _divide(self, ticket: int, tied: list[int], rows: Positions) -> Positions:
        """Takes the lowest of the tied candidates, so the secret order has no effect."""
        rule, (train, validation) = (
            self._candidates.rules[self._hidden[tied].min()],
            (self._split.train, self._split.validation),
        )
        left = rule.goes_left(train, self._sample[rows])
        self._guest.send("reply", {"ticket": ticket, "split": len(self._rules)})
        self._guest.send_bits(
            "sides",
            np.concatenate(
                [left, rule.goes_left(train, self._unsampled), rule.goes_left(validation)]
            ),
        )
        self._rules.append(rule)
        return np.compress(left if 2 * left.sum() <= len(rows) else ~left, rows)
