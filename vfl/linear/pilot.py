"""The guest's side of the search for the optimum: each step's length, and when it is reached.

The hosts' scores reach it on a grid. That is as coarse as the loss allows, since finer scores show
more of their columns. Losses here are means over the rows, with weights of a root mean square of 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from vfl.arrays import Floats
from vfl.errors import RunError
from vfl.linear import diagnosis
from vfl.linear.bfgs import Line, Products, Walk, Walker, length_of, mix_of
from vfl.linear.convergence import has_stalled
from vfl.linear.losses import Exact
from vfl.linear.matrix import blocks_of
from vfl.linear.params import LinearParams
from vfl.linear.side import GuestSide, Side
from vfl.model.state import History, State

# Training ends when the objective can provably fall by at most this share of the loss,
_MOST_LEFT = 0.003
# and the next step promises less than this share of one row's loss for each weight.
_MOST_PROMISED = 0.004
# In the first rounds only so many weights count, since what is left may lie in a few of them.
_FIRST_ROUNDS, _FIRST_WEIGHTS = 5, 16
# Under a very weak penalty, rounding can keep that proof out of reach. So many such steps do too.
_CALM = 40
# With more features than this, the proof would take several times as long as the fit.
_WIDE, _CALM_IF_WIDE = 256, 3
# In so many first rounds, a few calm steps may only precede the find of a narrow valley.
_EARLY = 20
# The remembered steps magnify what the grid's noise promises by up to this.
_NOISE_IF_WIDE = 20
# A step is cut short if it raises the objective by more than this share of the loss.
_MOST_RISE, _SHORTEST = 0.01, 1e-12
# Calm steps prove nothing while the objective is this many times its lowest so far.
_ASTRAY = 1.1
# A loss this far below the first is as good as none.
_NO_LOSS = 1e-12
# The noise of the grid may take up about this share of the loss in what is provably left.
_NOISE_SHARE = 0.01
FINEST_GRID = 2.0**-32
# Of a step, where 1 reaches the trial.
LONGEST = 8.0
# After so many rounds without a clear gain, the grid may be what holds training up.
_PATIENCE = 10
# With more features, the guest's Hessian is renewed only in these rounds.
_NARROW, _RENEWALS = 48, (1, 3, 9, 27, 81, 243)


class Course(NamedTuple):
    """How every party goes on."""

    mix: list[float]
    grid: Annotated[float, Field(ge=FINEST_GRID, le=1)]
    # To "start anew" is to keep the weights as the first trial for another loss.
    verdict: Literal["go on", "start anew", "stop"]


@dataclass
class Progress(State):
    grid: float
    # The weighted mean loss of each round.
    losses: History[float] = field(default_factory=History)
    # The rounds on the present loss, and since a step last promised clearly less than any before.
    rounds: int = 0
    stalled: int = 0
    # The last rounds whose steps all promised next to nothing.
    calm: int = 0
    least_promised: float | None = None
    # The lowest that the objective has been.
    lowest: float | None = None
    # Whether it has converged, and only waits for the last of the `epochs`.
    is_resting: bool = False
    # That of all parties' weights.
    penalty: float = 0.0
    # The variance that coarser grids have left in the hosts' scores at the weights.
    stale: float = 0.0
    # The h behind the guest's Hessian, if that is not renewed in each round.
    curvatures: Floats | None = None


def nearest_power_of_two(number: float) -> float:
    return float(2.0 ** round(math.log2(max(number, 1e-100))))


def usual_curvature(h: Floats, floor: float = 0) -> float:
    """For the hosts' preconditioners, to a power of two so that it tells them little.

    The few directions that the heaviest rows bend are soon learnt, so those rows count less.
    """
    top = np.quantile(h, 0.99) or h.max()
    return nearest_power_of_two(max(float(np.sqrt(np.mean(np.minimum(h, top) ** 2))), floor))


class Pilot:
    def __init__(self, side: GuestSide, walk: Walk, progress: Progress) -> None:
        assert isinstance(side.loss, Exact)
        self.side, self.loss, self.progress = side, side.loss, progress
        self.walker, self._x = Walker(side, walk), side.matrix.whole
        self._params, self._rows = side.site.params(LinearParams), len(side.split.train)
        constants = np.repeat(side.blank[:, -1:], self._rows, axis=1)
        # Targets that are all alike leave no loss to measure against.
        self.first_loss = max(self.loss.mean_at(constants), 1e-6)
        self._hessians: list[list[Floats]] = []
        # At the present weights: the mean loss, each row's d and h, and each output's usual h.
        self.mean_loss, self.curvatures = 0.0, np.empty(0)
        self.d: Floats = np.empty(0)
        self.h: Floats = np.empty(0)
        # Past the trial, `l1` would lose its zeros.
        self.longest = 1.0 if self._params.l1 else LONGEST
        # Whether the earlier steps count for the next, as they do unless they have led uphill.
        self.remembers = True

    def choose_length(self, shown: Floats, trial: Floats, lines: Sequence[Line]) -> float:
        """From the hosts' summed scores at the weights and at the trial, and their `Line`s."""
        walk, loss, grid = self.walker.walk, self.loss, self.progress.grid
        slope, penalty_slope, penalty_bend = np.sum([self.walker.line(), *lines], axis=0)
        own = self._x.margins(np.concatenate([walk.weights, walk.trial - walk.weights]))
        z, move = own[: len(shown)] + shown, own[len(shown) :] + (trial - shown)
        d, h = loss.derivatives(z)
        seen = np.vdot(d, move) / self._rows + penalty_slope
        # The parties' gradients know the slope better than rounded scores do.
        first = seen if walk.gradient is None else slope

        def slope_at(length: float) -> float:
            of_loss = np.vdot(loss.derivatives(z + length * move)[0], move) / self._rows
            return float(of_loss + penalty_slope + length * penalty_bend + first - seen)

        bend = np.vdot(h, move**2) / self._rows + penalty_bend
        noise = np.vdot(h, np.minimum(np.abs(trial - shown) * grid, len(lines) * grid**2 / 6))
        noise = (noise + h.sum() * self.progress.stale) / self._rows
        if walk.gradient is None and (first >= 0 or not loss.is_learnt.all()):
            # An earlier model is kept whole for a class's sake, and dropped if it misleads.
            length = float(not loss.is_learnt.all() or not move.any())
        elif noise > bend / 4:
            length = 1.0
        elif first >= 0:
            length = 0.0
        else:
            length = length_of(
                slope_at, first, loss.mean_at(z) + self.progress.penalty, self.longest
            )
            # A longer step would magnify the rounding.
            length = min(length, 1) if noise * length**2 > bend / 50 else length
        if walk.gradient is not None:
            # Where the loss is flat, the noise in the gradients can promise a fall without end.
            most = (1 + _MOST_RISE) * loss.mean_at(z) + 4 * noise
            while length and most < (
                loss.mean_at(z + length * move)
                + length * (penalty_slope + length * penalty_bend / 2)
            ):
                length = length / 4 if length > _SHORTEST else 0.0
        self.remembers = (first < 0 and length > 0) or walk.gradient is None
        self.progress.stale *= (1 - length) ** 2
        z += length * move
        (self.d, self.h), self.mean_loss = loss.derivatives(z), loss.mean_at(z)
        # Where the loss is nearly straight, its curvature alone would allow steps without end.
        floors = np.abs(self.d).mean(axis=1) / 64
        self.curvatures = np.array(list(map(usual_curvature, self.h, floors))) * loss.is_learnt
        return length

    def own_gradient(self) -> Floats:
        return np.asarray(self._x.product(self.d.T).T / self._rows)

    def own_products(self, makes_up: bool = False) -> Products:
        """The guest knows each row's h, and so its true block of the Hessian."""
        progress, h = self.progress, self.h
        if makes_up and self.loss.l2 * self._rows < self.curvatures[0]:
            # Where h is 0, what the hosts make up is mere noise, and no penalty holds the step.
            h = h + self.curvatures[0] / 16
        progress.rounds += 1
        is_narrow = self.side.width <= _NARROW
        is_due = is_narrow or progress.rounds in _RENEWALS
        if not is_narrow:
            if is_due or progress.curvatures is None:
                # A row that is flat now may not stay so, and the steps would go wild along it.
                progress.curvatures = h + self.curvatures[:, None] / 4
            h = progress.curvatures
        if is_due or not self._hessians:
            parts = blocks_of(self.side.width)
            self._hessians = [[self._x.gram(part, own) for part in parts] for own in h]
        return self.walker.products(self._hessians)

    def record(self, mean_loss: float) -> None:
        self.progress.losses.append(mean_loss / float(self.loss.weights.mean()))

    def survey(self, products: Sequence[Products]) -> tuple[Floats, float, float, float]:
        """The mix, the gain that its step promises, the penalty, and the most that is left."""
        matrix, penalty, left = (np.sum(each, axis=0) for each in zip(*products, strict=True))
        mix = mix_of(matrix, self.remembers)
        if not self.remembers:
            mix /= len(products)
        return mix, float(-mix @ matrix[:, -1] / 2), float(penalty), float(left)

    def is_settled(
        self,
        mean_loss: float,
        penalty: float,
        promised: float,
        left: float,
        weights: int,
        noise: float = 0,
    ) -> bool:
        """`noise` is what a step promises for each weight through rounding alone."""
        mean_loss = max(mean_loss, _NO_LOSS * self.first_loss)
        # Along the way the loss can be traded for the penalty, at the root of the gain.
        traded = (_MOST_LEFT * mean_loss) ** 2 / max(min(mean_loss, penalty), 1e-300)
        counted = weights if self.progress.rounds > _FIRST_ROUNDS else min(weights, _FIRST_WEIGHTS)
        enough = min(_MOST_PROMISED * counted * mean_loss / self._rows, traded)
        progress, objective = self.progress, mean_loss + penalty
        progress.lowest = min(objective, progress.lowest or objective)
        is_wide = weights > _WIDE * self.side.outputs
        is_calm = promised <= max(enough, is_wide * _NOISE_IF_WIDE * noise * weights)
        is_astray = objective > _ASTRAY * progress.lowest
        progress.calm = progress.calm + 1 if is_calm and not is_astray else 0
        is_small = promised <= max(enough, noise * weights)
        is_proven = is_small and left <= _MOST_LEFT * min(mean_loss, self.first_loss)
        calm_if_wide = _CALM_IF_WIDE if len(progress.losses) >= _EARLY else _PATIENCE
        is_reached = is_proven or progress.calm >= (calm_if_wide if is_wide else _CALM)
        return is_reached or (
            progress.rounds > 2 and has_stalled(progress.losses, self._params.tol)
        )

    def steer(self, products: Sequence[Products], weights: int, made_up: Floats | float) -> Course:
        """`weights` counts all parties'. Of each h, the part `made_up` meets no rounding."""
        progress, (mix, promised, penalty, left) = self.progress, self.survey(products)
        self.record(self.mean_loss)
        progress.penalty = penalty
        mean_loss = max(self.mean_loss, _NO_LOSS * self.first_loss)
        # The variance that rounding gives a residual, over the square of the grid.
        variance = (len(products) - 1) * float(np.mean((self.h - made_up) ** 2)) / 12
        noise = variance * progress.grid**2 / max(2 * float(self.h.sum(axis=1).mean()), 1e-300)
        usual = self.curvatures[self.loss.is_learnt].min()
        convexity = np.clip(self.loss.l2 * self._rows, usual / 10, usual * 100)
        fitting = math.sqrt(_NOISE_SHARE * mean_loss * convexity / max(variance, 1e-300))
        grid, hosts = progress.grid, len(products) - 1
        is_fine = max(grid, math.sqrt(3 * progress.stale)) <= max(2 * fitting, FINEST_GRID)
        is_settled = is_fine and self.is_settled(mean_loss, penalty, promised, left, weights, noise)
        if ending := self.ending(is_settled, mix, mean_loss, left):
            return ending
        progress.grid = min(progress.grid, nearest_power_of_two(fitting))
        progress.stalled += 1
        # Before calm steps are taken for the end, the grid must hide nothing.
        if progress.stalled > _PATIENCE or (progress.calm > _PATIENCE and progress.calm % 4 == 0):
            progress.grid, progress.least_promised = progress.grid / 4, None
        if progress.least_promised is None or promised < progress.least_promised / 1.5:
            progress.least_promised, progress.stalled = promised, 0
        progress.grid = max(progress.grid, FINEST_GRID)
        progress.stale += hosts * grid**2 / 12 * (progress.grid < grid)
        return Course(mix.tolist(), progress.grid, "go on")

    def ending(self, is_settled: bool, mix: Floats, mean_loss: float, left: float) -> Course | None:
        """None while the search goes on. Any `epochs` that it does not need change nothing."""
        params, progress = self._params, self.progress
        is_last = len(progress.losses) >= params.rounds
        progress.is_resting |= is_settled
        if progress.is_resting:
            waits = not (is_last or params.is_open_ended or params.tol)
            return Course([0.0] * len(mix), progress.grid, "go on" if waits else "stop")
        if not is_last:
            return None
        if params.is_open_ended:
            raise RunError(
                f"Training has not converged in {params.rounds} epochs, so there is no "
                "model. That comes of columns that nearly repeat each other or nearly settle the "
                "label, or of extreme values or row weights. Raise `params.l2`, list such columns "
                "under `drop`, or cap those values.",
                public=True,
            )
        # Under a weak penalty, the bound on what is left is far too wide.
        lately = float(np.ptp(progress.losses[-_PATIENCE:]) * self.loss.weights.mean())
        error = None if self.loss.objective.has_log_margins else mean_loss
        gained = self.first_loss - mean_loss
        reached = diagnosis.Progress(gained, min(left, lately), self._rows, False, error)
        diagnosis.judge(self.side.site, reached, alone=False)
        return Course([0.0] * len(mix), progress.grid, "stop")

    def follow(self, course: Course) -> None:
        follow(self.walker, self.side, course)


def follow(walker: Walker, side: Side, course: Course) -> None:
    """At any party."""
    if course.verdict == "go on":
        walker.aim(np.array(course.mix))
    elif course.verdict == "stop":
        walker.settle()
    else:
        walker.walk = Walk.towards(side.blank + walker.walk.weights, side.blank)
