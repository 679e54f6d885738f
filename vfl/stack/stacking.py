"""The guest's model while it grows: its margins, its own trees and the hosts' terms.

It sends nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Rows, Split
from vfl.model.parts import ModelPart
from vfl.model.state import History, State
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl.role.protocol import GuestOutcome
from vfl.stack.levels import Levels
from vfl.stack.model import Multiplier, StackedTrees, Term
from vfl.stack.multipliers import values_of
from vfl.stack.own_trees import ScoreColumns, grow_rounds
from vfl.stack.params import StackParams
from vfl.stack.prediction import StackScorer
from vfl.trees.booster import Booster, BoosterState
from vfl.trees.margins import MarginState, RoundMargins, chances_of_absent_classes
from vfl.trees.shown import Shown

# The line search looks for a factor up to this.
_LARGEST_FACTOR = 2.0
# It ends where the slope is down to this share of the first.
_MOST_STEPS, _LAST_SLOPE = 40, 0.002


@dataclass
class StackState(State):
    booster: BoosterState
    # All that the hosts have told, of which early stopping may drop the last stage's.
    terms: History[Term]
    # Of the shape (terms, rows), with the training rows first.
    levels: Levels
    first_rounds: int
    stages: int


def _uncorrected(model: StackedTrees, rows: Rows, levels: Levels) -> Floats:
    model, hosts = model.model_copy(update={"correction": 0.0}), {t.party: () for t in model.terms}
    return StackScorer(model, None, hosts).score_levels(rows, levels.T).margins


def state_after(
    earlier: StackedTrees, split: Split, objective: Objective, levels: Levels
) -> StackState:
    train, validation = np.split(levels, [len(split.train)], axis=1)
    margins = (
        _uncorrected(earlier, split.train, train),
        _uncorrected(earlier, split.validation, validation),
    )
    # The earlier margins are not known by party.
    now = RoundMargins(np.concatenate(margins), parts=None)
    absent = chances_of_absent_classes(objective, split.train, margins[0])
    booster = BoosterState(MarginState.new(now, absent), History(earlier.trees))
    return StackState(booster, History(earlier.terms), levels, earlier.first_rounds, earlier.stages)


class Stack:
    def __init__(
        self,
        site: Site,
        split: Split,
        objective: Objective,
        earlier: StackedTrees | None = None,
        state: StackState | None = None,
    ) -> None:
        """An `earlier` model needs a `state`."""
        self._site, self._split, self._params = site, split, site.params(StackParams)
        # The guest knows each row's side of every cut through a score.
        boosted = state.booster if state else None
        self._booster = Booster(site, split, objective, Shown(), earlier, boosted)
        no_levels = np.empty((0, len(split)), np.uint8)
        self.state = state or StackState(self._booster.state, History(), no_levels, 0, 0)

    def grow_first_trees(self, count: int) -> None:
        grow_rounds(self._booster, count, {})
        self._booster.go_back_to_best()
        self.state.first_rounds = self._booster.model().rounds

    def gradients(self, output: int, step: Floats | None = None) -> tuple[Floats, Floats]:
        """g and h of the training rows with their weights, as they would be after this step."""
        booster = self._booster
        steps = (
            0.0
            if step is None
            else step[:, None] * (np.arange(booster.objective.outputs) == output)
        )
        g, h = booster.margins.gradients(steps)
        return g[:, output] * booster.weights, h[:, output] * booster.weights

    def _line_search(self, output: int, step: Floats) -> tuple[float, float]:
        """The best factor and its gain. It takes Newton's steps, within a bracket that narrows.

        Where they do not shrink, as on the far side of an exponential, it halves the bracket.
        """
        g, _ = self.gradients(output)
        if (slope := float(np.sum(g * step))) >= 0:
            return 0.0, 0.0
        low, high, factor, last_move = 0.0, _LARGEST_FACTOR, 1.0, np.inf
        for _ in range(_MOST_STEPS):
            g, h = self.gradients(output, factor * step)
            rise = float(np.sum(g * step))
            low, high = (factor, high) if rise < 0 else (low, factor)
            if abs(rise) <= _LAST_SLOPE * -slope or low == high:
                return factor, -factor * slope
            new = min(factor - rise / max(float(np.sum(h * step**2)), 1e-300), _LARGEST_FACTOR)
            if not low < new <= high or factor - new > last_move / 2:
                new = (low + high) / 2
            factor, last_move = new, abs(new - factor)
        return low, -low * slope

    def values_of(self, multiplier: Multiplier | None) -> Floats:
        """For the training rows, and then the validation rows."""
        sets, model = (self._split.train, self._split.validation), self.model()
        return np.concatenate([values_of(multiplier, model, rows) for rows in sets])

    def add(self, term: Term, multipliers: Floats, levels: Levels) -> None:
        """A host's score, with the term's weight times the factor that is best."""
        rows, step = len(self._split.train), multipliers * (levels - float(term.centre))
        factor, gain = self._line_search(term.output, term.weight * step[:rows])
        after = self._booster.store.model().rounds
        term = term.model_copy(
            update={"weight": factor * term.weight, "gain": gain, "after": after}
        )
        step *= term.weight
        self._booster.margins.add(term.output, step, {term.party: step[rows:]})
        self.state.terms.append(term)
        self.state.levels = np.vstack([self.state.levels, levels])

    def end_stage(self, monotone: Iterable[str], is_last: bool) -> bool:
        """Grows the guest's trees, and tells whether to stop early.

        They may only rise with the scores of the `monotone` hosts. Stumps leave all scores out.
        """
        booster, state, scores = self._booster, self.state, {}
        for host in () if self._params.is_additive else self._site.job.hosts:
            if own := [at for at, term in enumerate(state.terms) if term.party == host]:
                scores[host] = ScoreColumns(state.levels[own].T.copy(), host in monotone)
        before = booster.margins.rounds_kept
        grow_rounds(booster, self._params.trees_of_a_stage, scores)
        if booster.margins.rounds_kept == before:
            return True
        state.stages += 1
        if not is_last:
            booster.go_back_to_best()
        return False

    def model(self) -> StackedTrees:
        """Without what early stopping takes back."""
        trees, state = self._booster.model(), self.state
        return StackedTrees(
            **dict(trees),
            terms=[term for term in state.terms if term.after < trees.rounds],
            stages=state.stages,
            first_rounds=state.first_rounds,
        )

    def outcome(self) -> GuestOutcome:
        model, split, margins = self.model(), self._split, self._booster.margins
        # Prediction adds in another order, and the last bits must be its.
        rows = slice(len(split.train), None)
        levels = self.state.levels[: len(model.terms), rows]
        margins.kept.margins[rows] = _uncorrected(model, split.validation, levels)
        return margins.outcome(model, *_gain_shares(self._site, model))


def _gain_shares(site: Site, model: StackedTrees) -> tuple[dict[str, float], dict[str, float]]:
    """Of each of the guest's columns, and of each party."""
    own = dict[str, float]()
    for split in model.own_splits():
        own[split.rule.column] = own.get(split.rule.column, 0) + split.gain
    by_party = {site.name: sum(own.values())}
    for host in site.job.hosts:
        gains = [each.gain for each in model.host_splits(host)]
        by_party[host] = sum(gains) + sum(term.gain for term in model.terms_of(host))
    total = sum(by_party.values()) or 1.0
    return {k: v / total for k, v in own.items()}, {k: v / total for k, v in by_party.items()}


def train_guest_only(
    site: Site, split: Split, objective: Objective, earlier: ModelPart | None
) -> GuestOutcome:
    """The same model without hosts, with the `earlier` model's rounds in place of the first."""
    params, stack = site.params(StackParams), Stack(site, split, objective)
    stack.grow_first_trees(earlier.model_as(StackedTrees).rounds if earlier else params.first_trees)
    for number in range(params.rounds):
        if stack.end_stage((), is_last=number + 1 == params.rounds):
            break
    return stack.outcome()
