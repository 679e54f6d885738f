"""The guest's margins, trees and losses from round to round. It sends nothing."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from vfl.arrays import Floats, as_bits
from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.model.checkpoints import History, State
from vfl.model.credit import shares_of
from vfl.model.parts import ModelPart
from vfl.objectives import Objective
from vfl.results import ModelDetails
from vfl.role.context import Site
from vfl.role.outcome import GuestOutcome
from vfl.trees.earlier import Earlier, rounds_of
from vfl.trees.gradients import Gradients
from vfl.trees.growth import GrowingTree
from vfl.trees.model import GuestTrees, Tree, splits_of
from vfl.trees.monotone import Bounds
from vfl.trees.params import TreeParams
from vfl.trees.sampling import Sample, TreeColumns, sample_rows


class Booster:
    def __init__(
        self,
        site: Site,
        split: Split,
        objective: Objective,
        restored: State | None,
        earlier: Earlier | None = None,
    ) -> None:
        self._site, self._split, self._objective = site, split, objective
        self._params, self._columns = site.params(TreeParams), TreeColumns(site, split)
        self._labels, weights = split.train.labels, split.train.weights
        self._weights = np.ones(len(split.train)) if weights is None else weights
        self._offsets = np.concatenate([split.train.offsets, split.validation.offsets])
        self._require_enough_counts()
        if earlier is None:
            base = objective.base_margins(self._labels, self._weights, split.train.offsets)
            model = GuestTrees(base_margins=base.tolist(), trees=[])
            earlier = Earlier(model, np.tile(base, (len(split), 1)))
        self._base, self._trees_before = earlier.model.base_margins, len(earlier.model.trees)

        state = restored or {}
        # Of the training rows, and then of the validation rows, without their offsets.
        self._margins: Floats = state.get("margins", earlier.margins)
        # Those of the best round, if training may stop early.
        self._best_margins: Floats | None = state.get("best_margins")
        self._losses: dict[str, list[float]] = {
            part: History(state.get(part, [])) for part in ("train", "validation")
        }
        # The trees as a checkpoint holds them, and as they are.
        self._stored_trees = History(state.get("trees", earlier.model.model_dump()["trees"]))
        self._trees = GuestTrees.model_validate(
            {"base_margins": self._base, "trees": self._stored_trees}
        ).trees
        # Each party's part in the validation margins, now and in the best round. A run that an
        # older version began has none, and neither has one that goes on from a model.
        self._parties = [site.job.guest, *sorted(site.job.hosts)]
        shape = len(self._parties), len(split.validation), objective.outputs
        self._parts: Floats | None = (
            state.get("parts") if state or self._trees_before else np.zeros(shape)
        )
        self._best_parts: Floats | None = state.get("best_parts")
        # What a protocol counts for the report.
        self.counts = Counter[str](state.get("counts", {}))

    def _require_enough_counts(self) -> None:
        """With counts, the sum of h over any rows is about the sum of their counts."""
        total, params = float(self._labels @ self._weights), self._params
        if self._objective.takes_counts and total < max(params.min_child_weight, params.reg_lambda):
            raise InputError(
                f"The counts of all training rows add up to {total:.3g}, which is under "
                "`params.min_child_weight` or `params.reg_lambda`, so no tree could learn. Write "
                "the counts in a smaller unit, or lower those keys."
            )

    def state(self) -> State:
        optional = {
            "best_margins": self._best_margins,
            "parts": self._parts,
            "best_parts": self._best_parts,
        }
        return {
            "margins": self._margins,
            "trees": self._stored_trees,
            "counts": self.counts,
            **self._losses,
            **{name: value for name, value in optional.items() if value is not None},
        }

    def new_trees(self, hosts: list[str]) -> Iterator[GrowingTree]:
        """The roots of a round's trees. Each must be grown and added before the next."""
        margins = (self._margins + self._offsets)[: len(self._labels)]
        g, h = self._objective.gradients(margins, self._labels)
        # As in XGBoost, h is that at the far end of the largest step.
        h = h * math.exp(self._objective.largest_step or 0)
        for output in range(self._objective.outputs):
            yield self._new_tree(g[:, output], h[:, output], hosts)

    def _new_tree(self, g: Floats, h: Floats, hosts: list[str]) -> GrowingTree:
        number, params = len(self._trees), self._params
        rows, factors = sample_rows(self._site, number, g * self._weights)
        weights = self._weights[rows] * factors
        gradients = Gradients(params, g[rows], h[rows], weights, self._objective.bounded)
        sample = Sample(self._columns.table, as_bits(rows, len(g)), len(self._split.validation))
        own = self._columns.candidates(number)
        directions, step = self._columns.directions(own), self._objective.largest_step or math.inf
        return GrowingTree(sample, gradients, own, directions, hosts, params, Bounds(-step, step))

    def add(self, grown: GrowingTree) -> None:
        output = len(self._trees) % self._objective.outputs
        tree: Tree = grown.finish(self._margins[:, output])
        self._trees.append(tree)
        self._stored_trees.append(tree.model_dump())
        if self._parts is not None and (rows := len(self._split.validation)):
            for owner, part in grown.parts().items():
                at = self._parties.index(owner or self._site.name)
                self._parts[at, :, output] += part[-rows:]

    def count_splits_of(self, host: str) -> int:
        return len(GuestTrees(base_margins=self._base, trees=self._trees).host_splits(host))

    def grow_round_alone(self) -> None:
        for tree in self.new_trees(hosts=[]):
            tree.sum_root()
            tree.grow_alone(tree.root)
            self.add(tree)

    def end_round(self) -> bool:
        """Records the round's losses, and tells whether to stop early."""
        train, validation = np.split(self._margins + self._offsets, [len(self._labels)])
        self._losses["train"].append(self._objective.loss(train, self._labels))
        if len(validation):
            labels = self._split.validation.labels
            self._losses["validation"].append(self._objective.loss(validation, labels))
        patience = self._params.early_stopping_rounds
        if patience is None:
            return False
        since_best = len(self._losses["validation"]) - self._best_round()
        if since_best == 0:
            self._best_margins = self._margins.copy()
            self._best_parts = None if self._parts is None else self._parts.copy()
        return since_best >= patience

    def _best_round(self) -> int:
        """Counted from 1."""
        return int(np.argmin(self._losses["validation"])) + 1

    def _rounds_kept(self) -> int:
        return len(self._losses["train"]) if self._best_margins is None else self._best_round()

    def model(self) -> GuestTrees:
        kept = self._trees[: self._trees_before + self._rounds_kept() * self._objective.outputs]
        return GuestTrees(base_margins=self._base, trees=kept)

    def gain_shares(self, hosts: list[str]) -> tuple[dict[str, float], dict[str, list[float]]]:
        """The shares of all gain: of each of the guest's columns, and of each host's splits."""
        model = self.model()
        total = sum(split.gain for tree in model.trees for split in splits_of(tree))
        own: dict[str, float] = {}
        for split in model.own_splits():
            own[split.rule.column] = own.get(split.rule.column, 0) + split.gain / total
        return own, {
            host: [split.gain / total for split in model.host_splits(host)] for host in hosts
        }

    def outcome(self, hosts: list[str]) -> GuestOutcome:
        own, theirs = self.gain_shares(hosts)
        by_party = {self._site.name: sum(own.values())}
        by_party |= {host: sum(shares) for host, shares in theirs.items()}
        margins, parts = self._margins, self._parts
        if self._best_margins is not None:
            margins, parts = self._best_margins, self._best_parts
        margins = margins + self._offsets
        measured_on, labels = "train", self._split.validation.labels
        if parts is not None and len(labels):
            before = margins[len(self._labels) :] - parts.sum(axis=0)
            named = dict(zip(self._parties, parts, strict=True))
            by_party, measured_on = shares_of(self._objective, labels, before, named), "validation"
        train, validation = np.split(self._objective.scores(margins), [len(self._labels)])
        details = ModelDetails(
            history=self._losses,
            rounds_kept=self._rounds_kept(),
            importance_by_party=by_party,
            importance_by_party_on="validation" if measured_on == "validation" else "train",
        )
        return GuestOutcome(
            self.model(), own, train, validation, margins[len(train) :], details=details
        )


def train_guest_only(
    site: Site, split: Split, objective: Objective, earlier: ModelPart | None
) -> GuestOutcome:
    """The same model on the guest's columns alone, with the `earlier` model's rounds on top."""
    booster = Booster(site, split, objective, restored=None)
    for _ in range(rounds_of(earlier) + site.params(TreeParams).n_estimators):
        booster.grow_round_alone()
        if booster.end_round():
            break
    return booster.outcome(hosts=[])
