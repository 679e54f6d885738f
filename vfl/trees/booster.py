"""Boosting at the guest: each round's trees, from gradients to the model. It sends nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vfl.arrays import Floats, as_bits
from vfl.data.rows import Rows, Split
from vfl.errors import InputError
from vfl.metrics import or_ones
from vfl.model.parts import ModelPart
from vfl.model.state import History, State
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.digits import Rounding
from vfl.role.protocol import GuestOutcome
from vfl.trees.growth import GrowingTree
from vfl.trees.margins import Margins, MarginState
from vfl.trees.model import GuestTrees, Tree
from vfl.trees.params import BoostingParams
from vfl.trees.partitions import Partitions
from vfl.trees.sampling import Sample, TreeColumns, sample_rows
from vfl.trees.splits import Bounds


class TreeStore:
    """The trees so far, which begin with those of the model `first`."""

    def __init__(self, first: GuestTrees, trees: History[Tree]) -> None:
        self._first, self.trees = first, trees

    def model(self, new_trees: int | None = None) -> GuestTrees:
        """With so many trees on top of the first model, or with all."""
        end = None if new_trees is None else len(self._first.trees) + new_trees
        return GuestTrees(base_margins=self._first.base_margins, trees=self.trees[:end])


@dataclass
class BoosterState(State):
    margins: MarginState
    trees: History[Tree]


def _weights(site: Site, rows: Rows) -> Floats:
    """Those of the gradients."""
    weights, factor = or_ones(rows.weights, len(rows)), site.job.params.scale_pos_weight
    return weights if factor == 1 else weights * np.where(rows.labels == 1, factor, 1)


def _rounding(site: Site, rows: Rows, objective: Objective) -> Rounding:
    params = site.params(BoostingParams)
    ridge = max(params.reg_lambda, params.min_child_weight)
    return Rounding(objective, rows, _weights(site, rows), ridge)


def _base_margins(rows: Rows, objective: Objective) -> Floats:
    return objective.base_margins(rows.labels, or_ones(rows.weights, len(rows)), rows.offsets)


def require_learnable(site: Site, rows: Rows, objective: Objective) -> None:
    """With counts, the sum of h over any rows is about the sum of their counts."""
    weights, params = _weights(site, rows), site.params(BoostingParams)
    total = float(rows.labels @ weights)
    if objective.takes_counts and total < max(params.min_child_weight, params.reg_lambda):
        raise InputError(
            f"The counts of all training rows add up to {total:.3g}, which is under "
            "`params.min_child_weight` or `params.reg_lambda`, so no tree could learn. Write "
            "the counts in a smaller unit, or lower those keys."
        )
    g, h = objective.gradients(_base_margins(rows, objective) + rows.offsets, rows.labels)
    # It refuses what no digits can hold.
    _rounding(site, rows, objective).gradients(g[:, 0], h[:, 0], weights)


class Booster:
    def __init__(
        self,
        site: Site,
        split: Split,
        objective: Objective,
        partitions: Partitions,
        earlier: GuestTrees | None = None,
        state: BoosterState | None = None,
    ) -> None:
        """An `earlier` model needs a `state`, which has its margins."""
        self._site, self._split, self.objective = site, split, objective
        self._params, self._partitions = site.params(BoostingParams), partitions
        self._columns, self.weights = TreeColumns(site, split), _weights(site, split.train)
        self._true_weights = or_ones(split.train.weights, len(split.train))
        require_learnable(site, split.train, objective)
        self._rounding = _rounding(site, split.train, objective)
        if earlier is None:
            base = _base_margins(split.train, objective)
            earlier = GuestTrees(base_margins=base.tolist(), trees=[])
        parties = [site.job.guest, *sorted(site.job.hosts)]
        if state is None:
            margins = MarginState.constant(earlier.base_margins, split, len(parties))
            state = BoosterState(margins, History())
        self.state, patience = state, self._params.early_stopping_rounds
        factor = self._params.scale_pos_weight
        corrects = factor != 1 or earlier.correction != 0
        self.margins = Margins(split, objective, parties, patience, state.margins, factor, corrects)
        self.store = TreeStore(earlier, state.trees)

    def new_trees(
        self, hosts: list[str], gradients: tuple[Floats, Floats] | None = None
    ) -> Iterator[GrowingTree]:
        """The roots of a round's trees. Each must be grown and added before the next.

        By default their g and h are those of the margins.
        """
        g, h = gradients or self.margins.gradients()
        # As in XGBoost, h is that at the far end of the largest step.
        h = h * math.exp(self.objective.largest_step or 0)
        for output in range(self.objective.outputs):
            yield self._new_tree(g[:, output], h[:, output], hosts)

    def _new_tree(self, g: Floats, h: Floats, hosts: list[str]) -> GrowingTree:
        number, params, partitions = len(self.store.trees), self._params, self._partitions
        rows, factors = sample_rows(self._site, partitions, number, g * self.weights)
        # Hosts know each tree's sample, so digits that followed it would point at an outlier's row.
        rounded = self._rounding.gradients
        digits = rounded(g, h, self.weights).digits if params.subsample < 1 else None
        drawn = slice(None) if len(rows) == len(g) else rows
        gradients = rounded(g[drawn], h[drawn], self.weights[drawn] * factors, digits)
        weights = self._true_weights[drawn] * factors
        validation, customers = len(self._split.validation), self._split.train.headcount
        sample = Sample(self._columns.table, as_bits(rows, len(g)), validation, customers)
        own = self._columns.candidates(number)
        directions, step = self._columns.directions(own), self.objective.largest_step or math.inf
        return GrowingTree(
            sample,
            gradients,
            weights,
            own,
            directions,
            hosts,
            params,
            partitions,
            Bounds(-step, step),
        )

    def add(self, grown: GrowingTree) -> None:
        output, validation = len(self.store.trees) % self.objective.outputs, self._split.validation
        tree, leaves = grown.finish()
        self.store.trees.append(tree)
        parts = grown.parts().items() if len(validation) else ()
        by_party = {owner or self._site.name: part[-len(validation) :] for owner, part in parts}
        self.margins.add(output, leaves, by_party)

    def grow_round_alone(self) -> None:
        for tree in self.new_trees(hosts=[]):
            tree.sum_root()
            tree.grow_alone(tree.root)
            self.add(tree)

    def go_back_to_best(self) -> None:
        """Drops the rounds that early stopping takes back, so that others can follow."""
        del self.store.trees[len(self.model().trees) :]
        self.margins.go_back_to_best()

    def model(self) -> GuestTrees:
        """Without the rounds that early stopping takes back."""
        model = self.store.model(self.margins.rounds_kept * self.objective.outputs)
        return model.model_copy(update={"correction": self.margins.kept.correction})

    def outcome(self, hosts: list[str]) -> GuestOutcome:
        model = self.model()
        own, theirs = model.gain_shares(hosts)
        by_party = {self._site.name: sum(own.values())}
        by_party |= {host: sum(shares) for host, shares in theirs.items()}
        return self.margins.outcome(model, own, by_party)


def train_guest_only(
    partitions: Partitions,
    site: Site,
    split: Split,
    objective: Objective,
    earlier: ModelPart | None,
) -> GuestOutcome:
    """The same model on the guest's columns alone, with the `earlier` model's rounds on top."""
    booster = Booster(site, split, objective, partitions)
    before = 0 if earlier is None else earlier.model_as(GuestTrees).rounds
    for _ in range(before + site.params(BoostingParams).n_estimators):
        booster.grow_round_alone()
        if booster.margins.end_round():
            break
    return booster.outcome(hosts=[])
