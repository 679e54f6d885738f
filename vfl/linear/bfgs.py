"""Limited-memory BFGS across parties, which exchange only dot products (Chen et al., 2014).

Each party keeps its own part of the last steps s and of the changes y of the gradient g. Its
preconditioner M is the inverse of its own block of the Hessian, or of a guess at that. The next
step is a mix of the vectors s, My and Mg, and the mix follows from their dot products with y and g,
summed over the parties. So the steps soon allow for columns that correlate across parties.

With `l1`, only the weights that may move count, and a small lasso keeps each step's zeros exact.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

from vfl.arrays import Bits, Floats
from vfl.linear.matrix import blocks_of
from vfl.linear.optimizers import descend, with_l1
from vfl.linear.side import Side
from vfl.model.state import State

_MEMORY = 40
# Against the curvature, this keeps a step finite in flat directions when `l2` is 0.
_LEAST_PENALTY = 1e-7
# The bound on what is left to gain takes the penalty to be at least this part of one row's weight.
_LEAST_ROWS = 0.01
_MOST_TRIES = 60
# Along an axis of less variance, the features are constant but for their last bits.
_NO_VARIANCE = 1e-12


class Line(NamedTuple):
    """The objective between the weights and the trial, as far as one party knows it."""

    # Its slope at the weights, once there is a gradient.
    slope: float
    # The slope of the penalties there, and their second derivative.
    penalty_slope: float
    penalty_bend: NonNegativeFloat


class Products(NamedTuple):
    # A row for each s, each My and Mg, and a column for each y and g.
    matrix: Floats
    penalty: float
    # The penalty makes the objective strongly convex, so it can fall by no more than this.
    most_left: float


@dataclass
class Walk(State):
    # Each of the shape (outputs, width). The gradient is that at the weights, with `l2`.
    weights: Floats
    trial: Floats
    gradient: Floats | None
    # The vectors s and y.
    steps: Floats
    changes: Floats

    @classmethod
    def towards(cls, trial: Floats, weights: Floats) -> "Walk":
        return cls(weights, trial, None, np.empty((0, *trial.shape)), np.empty((0, *trial.shape)))


class Span:
    """The directions in which a party's features vary, from the blocks of their XᵀX/n.

    In others, such as the sum of a column's categories, an opened gradient holds nothing but the
    features' rounding, which the inverse of a weak penalty would magnify.
    """

    def __init__(self, grams: list[Floats]) -> None:
        self._flat = [axes[:, sizes < _NO_VARIANCE] for sizes, axes in map(np.linalg.eigh, grams)]

    def of(self, gradient: Floats) -> Floats:
        within = gradient.copy()
        for part, axes in zip(blocks_of(gradient.shape[1]), self._flat, strict=True):
            within[:, part] -= gradient[:, part] @ axes @ axes.T
        return within


class Walker:
    """One party's part of the method."""

    def __init__(self, side: Side, walk: Walk) -> None:
        self._side, self._l2, self._l1, self.walk = side, side.l2, side.penalties.l1, walk
        # The loss may be flat at a column's far values, and then only its usual ones bend it.
        power = -2.0 * side.site.job.params.objective_type.has_log_margins
        self._spreads = np.append(side.narrowness, 1)[: side.width] ** power
        self._blocks = blocks_of(side.width)
        # By output, the curvature and the blocks of the Hessian without the penalty.
        self._curvatures, self._hessians = np.ones(side.outputs), list[list[Floats]]()
        self._basis = np.empty(0)

    def penalty(self, weights: Floats) -> float:
        return float(np.sum(self._l2 * weights**2 / 2 + self._l1 * np.abs(weights)))

    def line(self) -> Line:
        walk, step = self.walk, self.walk.trial - self.walk.weights
        chord = np.sum(self._l1 * (np.abs(walk.trial) - np.abs(walk.weights)))
        slope = 0 if walk.gradient is None else np.sum(walk.gradient * step) + chord
        penalty_slope = np.sum(self._l2 * walk.weights * step) + chord
        return Line(float(slope), float(penalty_slope), float(np.sum(self._l2 * step**2)))

    def bend(self, at_trial: Floats) -> float:
        """The second derivative along the line of a quadratic loss with this gradient."""
        walk = self.walk
        if walk.gradient is None:
            return 0.0
        change = at_trial + self._l2 * walk.trial - walk.gradient
        return float(np.sum(change * (walk.trial - walk.weights)))

    def point(self, length: float) -> Floats:
        """At the length 1, the trial's zeros are exact."""
        return (1 - length) * self.walk.weights + length * self.walk.trial

    def between(self, length: float, at_trial: Floats) -> Floats:
        """The gradient of a quadratic loss at that point."""
        walk = self.walk
        if walk.gradient is None:
            return at_trial
        return (1 - length) * (walk.gradient - self._l2 * walk.weights) + length * at_trial

    def move(self, length: float, gradient: Floats, curvatures: Floats) -> None:
        """`gradient` is that of the mean loss there. An output without curvature stays as it is."""
        walk, weights, self._curvatures = self.walk, self.point(length), curvatures
        gradient = (gradient + self._l2 * weights) * (curvatures[:, None] > 0)
        if walk.gradient is not None:
            walk.steps = np.concatenate([walk.steps, [weights - walk.weights]])[-_MEMORY:]
            walk.changes = np.concatenate([walk.changes, [gradient - walk.gradient]])[-_MEMORY:]
        walk.weights, walk.gradient = weights, gradient

    def _pull(self) -> tuple[Floats, Bits]:
        """What is left of the gradient once `l1` has pulled, and the weights that may move."""
        weights, gradient, l1 = self.walk.weights, self.walk.gradient, self._l1
        assert gradient is not None
        pull = with_l1(gradient, weights, l1)
        is_free = ((weights != 0) | (pull != 0) | (l1 == 0)) & (self._curvatures[:, None] > 0)
        return pull * is_free, is_free

    def _own_hessians(self) -> Iterator[tuple[int, slice, Floats]]:
        for output in np.flatnonzero(self._curvatures).tolist():
            penalty = np.maximum(
                self._l2, _LEAST_PENALTY * self._spreads * self._curvatures[output]
            )
            for part, block in zip(self._blocks, self._hessians[output], strict=True):
                yield output, part, block + np.diag(penalty[part])

    def products(self, hessians: list[list[Floats]]) -> Products:
        walk, (pull, is_free), self._hessians = self.walk, self._pull(), hessians
        vectors = np.concatenate([walk.changes * is_free, [pull]])
        solved = np.zeros_like(vectors)
        for output, part, hessian in self._own_hessians():
            free = np.flatnonzero(is_free[output, part])
            own = vectors[:, output, part.start + free]
            solved[:, output, part.start + free] = np.linalg.solve(
                hessian[np.ix_(free, free)], own.T
            ).T
        self._basis = np.concatenate([walk.steps * is_free, solved / len(self._blocks)])
        matrix = np.tensordot(self._basis, vectors, ((1, 2), (1, 2)))
        least = np.where(
            self._side.is_penalised, _LEAST_ROWS * self._spreads / len(self._side.split.train), 1
        )
        convexity = np.maximum(self._l2, least * self._curvatures[:, None])
        left = np.sum(pull[is_free] ** 2 / convexity[is_free]) / 2
        return Products(matrix, self.penalty(walk.weights), float(left))

    def aim(self, mix: Floats) -> None:
        step = np.tensordot(mix, self._basis, 1)
        self.walk.trial = self._shrunk(step) if self._l1.any() else self.walk.weights + step

    def settle(self) -> None:
        """At the end, the weights that `l1` would take to 0 in one more step get there.

        An output that has stayed as it was follows the others' mean, which only the penalty moves.
        """
        if self._l1.any():
            self.walk.weights = self.walk.weights * (self._shrunk(-self._basis[-1]) != 0)
        is_learnt = self._curvatures > 0
        moved = (self.walk.weights - self._side.start)[is_learnt].mean(axis=0)
        self.walk.weights[~is_learnt] += moved

    def _shrunk(self, step: Floats) -> Floats:
        """The least of a lasso that leads along the step as long as no weight changes its sign."""
        weights, gradient, (pull, is_free) = self.walk.weights, self.walk.gradient, self._pull()
        assert gradient is not None
        trial = weights.copy()
        for output, part, hessian in self._own_hessians():
            own = output, part
            slopes = gradient[own] - is_free[own] * (pull[own] + hessian @ step[own])
            free = np.flatnonzero(is_free[own])
            trial[output, part.start + free] = descend(
                hessian[np.ix_(free, free)],
                (slopes + hessian @ step[own])[free],
                (weights[own] + step[own])[free],
                self._l1[part][free],
            )
        return trial


def mix_of(matrix: Floats, remembers: bool = True) -> Floats:
    """The two loops of L-BFGS, on the parties' summed `Products`."""
    count = matrix.shape[1] - 1
    of_steps, of_solved = matrix[:count], matrix[count:]
    # Rounding can make the loss seem concave along a short step.
    sound = [at for at in range(count) if remembers and of_steps[at, at] > 0]
    solved, steps = np.append(np.zeros(count), 1), np.zeros(count)
    for at in reversed(sound):
        solved[at] = -of_steps[at] @ solved / of_steps[at, at]
    for at in sound:
        steps[at] = (
            -solved[at] - (of_solved[at] @ solved + steps @ of_steps[:, at]) / of_steps[at, at]
        )
    return -np.concatenate([steps, solved])


def length_of(
    slope_at: Callable[[float], float], first: float, loss: float, longest: float
) -> float:
    """Where a convex function is nearly flat. At 0 it has the slope `first`, and the value `loss`.

    It cannot fall below 0, so a step that promises far more than `loss` is cut short at once.
    """
    low, high, length = 0.0, np.inf, min(1.0, 4 * loss / -first)
    for _ in range(_MOST_TRIES):
        slope = slope_at(length)
        if abs(slope) <= -first / 20 or (slope < 0 and length >= longest):
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length = min(2 * low, longest) if high == np.inf else (low + high) / 2 if low else high / 4
    return length
