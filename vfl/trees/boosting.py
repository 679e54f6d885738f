"""The guest's role in both tree protocols: in each round, a tree for each output."""

from collections import Counter
from typing import Any

import numpy as np

from fastahe import SecretKey
from vfl.errors import InputError
from vfl.party import keys
from vfl.party.context import Party
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Floats
from vfl.party.target import Target
from vfl.transport.peer import Peer
from vfl.trees import objectives, secureboost
from vfl.trees.candidates import ONE, Sample, TreeColumns, params_of
from vfl.trees.gradients import Gradients, sample_rows
from vfl.trees.growth import Growth
from vfl.trees.hosts import Hosts, as_bits
from vfl.trees.schedule import Schedule, check
from vfl.trees.scoring import Tree, splits_of

_ROWS = 3


def guest(schedule: Schedule, party: Party, split: Split, target: Target) -> Outcome:
    params, rows = params_of(party), len(split.train)
    check(party, split.train)
    if params.early_stopping_rounds and not len(split.validation):
        raise InputError(
            "`params.early_stopping_rounds` needs validation rows. Bring some, or remove it."
        )
    secret = keys.generate_key(party)
    for host in party.hosts:
        host.send("outputs", objectives.outputs(target))
    booster = _Booster(party, split, target, schedule, secret)
    sums = 2 * sum(host.receive("size") for host in party.hosts)
    nodes = 2 ** (params.max_depth - 1) * objectives.outputs(target) * params.rounds
    keys.prepare(
        party, secret.public_key, encryptions=rows, decryptions=sums * nodes, bound=rows * ONE // 4
    )
    return booster.run()


def alone(party: Party, split: Split, target: Target) -> Floats:
    scores = _Booster(party, split, target, secureboost.SCHEDULE, None).run().validation
    assert scores is not None
    return scores


class _Booster:
    def __init__(
        self,
        party: Party,
        split: Split,
        target: Target,
        schedule: Schedule,
        secret: SecretKey | None,
    ) -> None:
        self._party, self._split, self._target = party, split, target
        self._schedule, self._secret, self._params = schedule, secret, params_of(party)
        self._columns, self._labels = TreeColumns(party, split), split.train.labels
        self._weights = (
            np.ones(len(split.train)) if split.train.weights is None else split.train.weights
        )
        self._base = objectives.base_margins(target, self._labels, self._weights)
        # Margins are those of the training rows, then those of the validation rows.
        margins = np.tile(self._base, (len(split.train) + len(split.validation), 1))
        start: dict[str, Any] = {
            "margins": margins,
            "trees": [],
            "train": [],
            "validation": [],
            "counts": {},
        }
        self._state: dict[str, Any] = party.restored or start
        self._state["counts"] = Counter(self._state["counts"])

    def run(self) -> Outcome:
        party, state, rows = self._party, self._state, len(self._labels)
        for number in party.rounds():
            federated = number >= self._params.guest_only_trees
            g, h = objectives.gradients(self._target, state["margins"][:rows], self._labels)
            for output in range(g.shape[1]):
                state["trees"].append(
                    self._grow(party.hosts if federated else [], g[:, output], h[:, output], output)
                )
            stop = self._judge()
            for host in party.hosts:
                if not federated:
                    host.receive("idle")
                host.send("stop", stop)
            party.end_round(state, stop)
            if stop:
                break
        party.enter("score")
        return self._conclude()

    def _grow(self, peers: list[Peer], g: Floats, h: Floats, output: int) -> Tree:
        party, tree = self._party, len(self._state["trees"])
        rows, factors = sample_rows(self._params, party.random(_ROWS, tree), g * self._weights)
        gradients = Gradients(self._params, g[rows], h[rows], self._weights[rows] * factors)
        sample = Sample(self._columns.table, as_bits(rows, len(g)), len(self._split.validation))
        hosts = Hosts(party, peers, self._secret, sample)
        hosts.begin(self._schedule, gradients.pairs)
        own, depth = self._columns.candidates(tree), self._params.max_depth
        growth = Growth(sample, gradients, own, hosts, depth, self._state["counts"])
        self._schedule.grow(growth)
        hosts.end()
        return growth.finish(self._state["margins"][:, output])

    def _judge(self) -> bool:
        """Records the round's losses, and tells whether to stop early."""
        state, rows, patience = self._state, len(self._labels), self._params.early_stopping_rounds
        state["train"].append(objectives.loss(self._target, state["margins"][:rows], self._labels))
        if len(self._split.validation):
            labels = self._split.validation.labels
            state["validation"].append(
                objectives.loss(self._target, state["margins"][rows:], labels)
            )
        if patience is None:
            return False
        since_best = len(state["validation"]) - 1 - int(np.argmin(state["validation"]))
        if since_best == 0:
            state["best_margins"] = state["margins"].copy()
        return since_best >= patience

    def _conclude(self) -> Outcome:
        state, party = self._state, self._party
        kept = (
            int(np.argmin(state["validation"])) + 1
            if "best_margins" in state
            else party.rounds_done
        )
        trees = state["trees"][: kept * len(self._base)]
        splits = [split for tree in trees for split in splits_of(tree)]
        total = sum(split["gain"] for split in splits)
        importance: dict[str, float] = {}
        for split in (split for split in splits if "rule" in split):
            column = split["rule"]["column"]
            importance[column] = importance.get(column, 0) + split["gain"] / total
        by_party = {party.name: sum(importance.values())}
        for host in party.hosts:
            own = sorted(
                (split["split"], split["gain"] / total)
                for split in splits
                if split.get("party") == host.name
            )
            host.send("importance", [round(share, 6) for _, share in own])
            by_party[host.name] = sum(share for _, share in own)

        scores = objectives.scores(self._target, state.get("best_margins", state["margins"]))
        details = {
            "history": {"train": state["train"], "validation": state["validation"]},
            "rounds_kept": kept,
            "importance_by_party": by_party,
        }
        if self._schedule is not secureboost.SCHEDULE:
            details["optimistic_splits"] = {
                name: state["counts"][name] for name in ("kept", "rolled_back")
            }
        model = {"base_margins": self._base.tolist(), "trees": trees}
        return Outcome(
            model, importance, scores[: len(self._labels)], scores[len(self._labels) :], details
        )
