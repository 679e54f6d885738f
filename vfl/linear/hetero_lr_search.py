"""HeteroLR's `search` for the optimum, in hidden rounds and then in rough ones.

Hidden rounds solve least squares, d = c·(z − y), wholly under encryption. Each party's part is the
change of its scores since the last round, in a unit that shrinks with the steps. Each party adds
up its gradients. So the precision grows as it is needed. That is all that a regression takes.

For two classes, that solution is only a start, since no quadratic loss gives each group its rate.
In rough rounds the guest sees the hosts' summed scores on a coarse grid, and takes the true
residual there. A host's encrypted part makes up for most of what the grid has taken.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from vfl.arrays import Floats, Integers
from vfl.linear import messages
from vfl.linear.batches import Batch
from vfl.linear.bfgs import Span, Walk, Walker
from vfl.linear.convergence import power_of_two_above
from vfl.linear.features import SCALE
from vfl.linear.hetero_lr_steps import PART_BOUND, GuestSteps, HostSteps, Scales
from vfl.linear.losses import Loss, Quadratic, whole_weights
from vfl.linear.matrix import BatchMatrix, blocks_of
from vfl.linear.pilot import Course, nearest_power_of_two, usual_curvature
from vfl.linear.search import (
    ROUGH_GRID,
    GuestSearch,
    GuestSearchState,
    HostSearch,
    HostSearchState,
    Length,
    grid_scores,
)
from vfl.linear.side import GuestSide, HostSide
from vfl.model.state import State
from vfl.role import masks
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.protocol import GuestOutcome, Outcome

# In log-odds. Its noise is far below that of the sample, and it hides most of what a step changes.
_FIRST_GRID = 1 / 4
# For two classes, hidden rounds end when a step promises less than this share, or after so many.
_GOOD_START, _MOST_HIDDEN = 1e-4, 8
# A hidden part is exact over the rounds, so it can give some of its bits to the row weights.
_WEIGHT_SCALE = 8 * Quadratic.WEIGHT_SCALE
# On that scale, these quantiles of the weights must be at least so large.
_QUANTILES, _LEAST_FACTORS = (0.05, 0.5), (4, 16)


class Units(NamedTuple):
    # What 1 stands for in a party's part, and in the residuals.
    part: PositiveFloat
    residual: PositiveFloat
    curvature: PositiveFloat


class Secant(NamedTuple):
    """A party's terms of the objective along the step."""

    slope: float
    bend: float
    # Half its trial weights times their gradient, and their penalty.
    at_trial: float


SIZE = Message[float](
    "size",
    TO_GUEST,
    Json(NonNegativeFloat),
    "In a hidden round, the largest change of its scores.",
    reveals="To a power of two, the most that a host's score of any row changes in a hidden round.",
    is_optional=True,
)
UNITS = Message[Units](
    "units",
    TO_HOST,
    Json(Units),
    "In a hidden round, the unit of the parts and of the residuals, and the curvature.",
    reveals="To a power of two, the largest change of any party's scores, which at first is the "
    "farthest standardised target, and the curvature. Both hint at the rate of positives, and the "
    "curvature at the row weights.",
    is_optional=True,
)
SECANT = Message[Secant](
    "secant",
    TO_GUEST,
    Json(Secant),
    "In a hidden round, its terms of the objective along the step.",
    reveals="The loss in each hidden round, and from each host three dot products of its weights, "
    "step and gradient.",
    is_optional=True,
)
LENGTH = Message[float](
    "length",
    TO_HOST,
    Json(Length),
    "In a hidden round, the length of the step.",
    reveals="How long each hidden step is.",
    is_optional=True,
)
GRID_SCORES = grid_scores(
    "In a rough round, its score for each row on a grid. With several hosts, under masks that "
    "cancel in the sum.",
    reveals="The hosts' summed score of each row in the last rounds, which are already near the "
    "final one. They are rounded to 1/4 of the log-odds, or finer where heavy row weights or a "
    "weak `l2` need that. Each is a new but rough linear mix of the hosts' columns.",
)
MESSAGES = (SIZE, UNITS, SECANT, LENGTH, GRID_SCORES)


@dataclass
class GuestRounds(State):
    search: GuestSearchState
    # While the rounds are hidden, Xᵀd and yᵀd at the trial. `shown` then has the sum of its parts.
    sums: Floats | None


@dataclass
class HostRounds(State):
    search: HostSearchState
    # While the rounds are hidden, Xᵀd at the trial. `shown` then has the sum of its parts.
    sums: Floats | None


def scales_of(loss: Loss, has_earlier: bool) -> Scales:
    """Least squares has no room for very uneven weights, and would spoil an earlier classifier."""
    if loss.objective.has_odds:
        return Scales(loss.l2, is_weighted=False, starts_hidden=not has_earlier)
    weights = loss.weights[loss.weights > 0]
    fits = bool(np.all(np.quantile(weights, _QUANTILES) * _WEIGHT_SCALE >= _LEAST_FACTORS))
    return Scales(loss.l2, is_weighted=fits and bool(np.ptp(loss.weights)), starts_hidden=fits)


def _size(change: Floats) -> float:
    return power_of_two_above(largest) if (largest := float(np.abs(change).max())) else 0.0


def _secant(walker: Walker, at_trial: Floats) -> Secant:
    trial = walker.walk.trial
    value = float(np.vdot(trial, at_trial)) / 2 + walker.penalty(trial)
    return Secant(walker.line().slope, walker.bend(at_trial), value)


class SearchingGuestSteps(GuestSteps):
    def __init__(
        self,
        party: Party,
        side: GuestSide,
        scales: Scales,
        hosts_weights: int,
        restored: GuestRounds | None,
    ) -> None:
        loss, self._is_start = side.loss, side.loss.objective.has_odds
        factors = whole_weights(loss.weights, _WEIGHT_SCALE) if scales.is_weighted else None
        # The least squares of the hidden rounds have the targets y, and the curvature c.
        self._y, self._c = loss.labels, 1.0 if factors is None else 1 / _WEIGHT_SCALE
        if self._is_start:
            # This is Newton's first step. Row weights wait for the rough rounds.
            counts = loss.weights > 0
            rate = float(np.clip(loss.labels[counts].mean(), 1e-12, 1 - 1e-12))
            self._y = counts * (loss.labels - rate) / (rate * (1 - rate))
            self._c = nearest_power_of_two(loss.weights.mean() * rate * (1 - rate))
        self._y_unit = (float(np.sqrt(np.mean(self._y**2))) or 1) / SCALE
        super().__init__(party, side, factors, np.rint(self._y / self._y_unit).astype(np.int64))

        state = restored.search if restored else None
        self._search = GuestSearch(party, side, _FIRST_GRID, hosts_weights, state)
        self._sums = restored.sums if restored else None
        if restored is None and scales.starts_hidden:
            self._sums = np.zeros(self.openings)
            if self._is_start:
                zeros = np.zeros_like(side.blank)
                self._search.pilot.walker.walk = Walk.towards(zeros, zeros)
        self._unit = 1.0
        self._span = Span([side.matrix.whole.gram(part) for part in blocks_of(side.width)])

    def begin(self) -> None:
        masks.relay_keys(self._party)

    def own_part(self, batch: Batch, x: BatchMatrix) -> Integers:
        hosts, search = self._party.hosts, self._search
        if self._sums is None:
            cells = sum(
                (host.receive(GRID_SCORES, x.rows) for host in hosts), np.zeros(x.rows, np.int64)
            )
            [d], self._unit = search.direct(search.scores_of(cells, len(hosts)), makes_up=True)
            return np.asarray(d)
        pilot, state = search.pilot, search.state
        change = x.margins(pilot.walker.walk.trial) - self._y - state.shown
        size = max(_size(change), *(host.receive(SIZE) for host in hosts), 1e-30)
        part = size / PART_BOUND * (1 if self.factors is None else 8)
        pilot.h = np.full(change.shape, self._c) * (1 if self.factors is None else self.factors)
        pilot.curvatures, self._unit = np.array([usual_curvature(pilot.h)]), part * self._c
        for host in hosts:
            host.send(UNITS, Units(part, self._unit, float(pilot.curvatures[0])))
        cells = np.rint(change / part).astype(np.int64)
        state.shown = state.shown + cells * part
        return np.asarray(cells.ravel())

    def direct_and_step(self, batch: Batch, x: BatchMatrix, opened: Integers) -> bool:
        gradient = self._span.of(self.side.opened_product(opened[:-1])) * self._unit / x.rows
        if self._sums is None:
            return self._search.step(gradient, makes_up=True)
        y_dot_d = opened[-1] * self._y_unit * self._unit / x.rows
        self._sums = self._sums + np.append(gradient, y_dot_d)
        objective = self._hidden_step(self._sums[None, :-1], self._sums[-1])
        return self._search.send_course(self._hidden_course(objective))

    def _hidden_step(self, at_trial: Floats, y_dot_d: float) -> float:
        """To the least of the parabola. Returns the objective there."""
        hosts, pilot = self._party.hosts, self._search.pilot
        secants = [_secant(pilot.walker, at_trial), *(host.receive(SECANT) for host in hosts)]
        slope, bend, value = np.sum(secants, axis=0).tolist()
        length = min(max(-slope / bend, 0.0), pilot.longest) if bend > 0 else 1.0
        for host in hosts:
            host.send(LENGTH, length)
        pilot.remembers = length > 0
        pilot.walker.move(length, pilot.walker.between(length, at_trial), pilot.curvatures)
        return float(value - y_dot_d / 2 + slope * (length - 1) + bend * (length**2 - 1) / 2)

    def _hidden_course(self, objective: float) -> Course:
        search, pilot, progress = self._search, self._search.pilot, self._search.state.progress
        mix, promised, penalty, left = pilot.survey(search.receive_products())
        course, mean_loss = Course(mix.tolist(), progress.grid, "go on"), abs(objective - penalty)
        if not self._is_start:
            pilot.record(mean_loss)
            is_settled = pilot.is_settled(mean_loss, penalty, promised, left, search.weights)
            return pilot.ending(is_settled, mix, mean_loss, left) or course
        # The log loss falls by about the same share as the squares do.
        first = self._c * float(np.mean(self._y**2)) / 2
        pilot.record(pilot.first_loss * mean_loss / (first or 1))
        if ending := pilot.ending(False, mix, mean_loss, left):
            return ending
        if promised > _GOOD_START * objective and progress.rounds < _MOST_HIDDEN:
            return course
        self._sums, progress.rounds, search.state.shown = None, 0, np.zeros_like(search.state.shown)
        return course._replace(verdict="start anew")

    def state(self) -> State:
        return GuestRounds(self._search.state, self._sums)

    @property
    def _losses(self) -> list[float]:
        return self._search.state.progress.losses

    def _outcome(self, summed: Integers) -> GuestOutcome:
        return self.side.outcome(self._search.state.walk.weights, self._losses, summed)[0]


class SearchingHostSteps(HostSteps):
    def __init__(
        self, party: Party, side: HostSide, scales: Scales, restored: HostRounds | None
    ) -> None:
        super().__init__(party, side, scales.is_weighted)
        self._search = HostSearch(party, side, _FIRST_GRID, restored.search if restored else None)
        self._sums = restored.sums if restored else None
        if restored is None and scales.starts_hidden:
            self._sums = np.zeros_like(side.blank)
        self._units, self._is_seen = Units(1, 1, 1), False

    def begin(self) -> None:
        self._masks = masks.exchange_keys(self._party)

    def _own_part(self, batch: Batch, x: BatchMatrix) -> Integers:
        guest, search, state = self._party.guest, self._search, self._search.state
        self._is_seen = self._shows_scores or self._sums is None
        if self._sums is None:
            [mask] = self._masks.of([str(self._party.meter.round).encode()], x.rows)
            search.send_scores(GRID_SCORES, mask)
            search.receive_stride()
            part = search.remainder(scores := search.exact_scores())
        else:
            change = (scores := x.margins(search.walker.walk.trial)) - state.shown
            guest.send(SIZE, size := _size(change))
            self._units = guest.receive(UNITS)
            guest.require(size <= self._units.part * PART_BOUND, UNITS)
            cells = np.rint(change / self._units.part)
            state.shown, part = (
                state.shown + cells * self._units.part,
                cells.astype(np.int64).ravel(),
            )
        if self._shows_scores:
            messages.admit_scores(self._party, self.side, batch, scores)
            search.sent.note(batch, scores * SCALE)
        return part

    def report_and_step(self, x: BatchMatrix, opened: Integers) -> bool:
        guest, search = self._party.guest, self._search
        if self._sums is None:
            return search.step(opened).verdict == "stop"
        self._sums = self._sums + search.gradient_from(opened, self._units.residual)
        guest.send(SECANT, _secant(search.walker, self._sums))
        length, curvatures = guest.receive(LENGTH), np.array([self._units.curvature])
        gradient = search.walker.between(length, self._sums)
        course = search.move(length, gradient, curvatures, is_hidden=True)
        if course.verdict == "start anew":
            self._sums, search.state.shown = None, np.zeros_like(search.state.shown)
        return course.verdict == "stop"

    def end_round(self) -> State:
        if self._is_seen:
            self._search.sent.end_round()
        return HostRounds(self._search.state, self._sums)

    def send_final_scores(self) -> Outcome:
        party, search = self._party, self._search
        if search.state.grid < ROUGH_GRID:
            party.log.flag(
                f"To converge, {party.job.guest} needed the scores of {party.name} almost exactly, "
                "so it may have learnt the columns up to a linear map. That comes of very uneven "
                "row weights or a weak `params.l2`."
            )
        weights = search.state.walk.weights
        return messages.send_final_scores(
            party, self.side, weights, search.sent, seen_in_rounds=True
        )
