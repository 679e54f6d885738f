"""The guest's side of the losses, on fixed-point integers.

Row weights s are scaled to a root mean square of 1, which keeps the public bound on a gradient.
Numeric targets are standardised, and only the guest knows by what. With several classes, a vector
has all rows for the first class, then all for the second, and so on.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.data.rows import Rows
from vfl.linear.batches import Batch
from vfl.linear.calibration import fit_line
from vfl.linear.convergence import power_of_two_above
from vfl.linear.features import BITS, MOST_SCORE_BITS, SCALE, usual_spread
from vfl.linear.model import GuestWeights
from vfl.linear.params import LinearParams
from vfl.metrics import or_ones
from vfl.model.parts import ModelPart
from vfl.objectives import Objective

# By this factor, light rows may widen the targets' unit without a warning.
_COARSE = 16
_LEEWAY = 8
MOST_FEATURE_BITS = 16
# Rounding the final scores may add this share to the loss.
_ROUNDING_SHARE = 4e-5


def _roughly(number: float) -> float:
    """To eight bits. From all its digits, a host could tell the sum of whole counts."""
    fraction, exponent = math.frexp(number)
    return math.ldexp(round(fraction * 256) / 256, exponent)


def effective_curvature(h: Floats, counts: Floats | float = 1.0) -> float:
    """Σh²/Σh, rounded up to a power of two so that it tells the hosts little."""
    mean = float(np.sum(counts * h * h) / max(np.sum(counts * h), 1e-300))
    return power_of_two_above(max(mean, 2**-10))


class Step(NamedTuple):
    # The weighted residuals, in the loss's `unit` times `scale`.
    residuals: Integers
    curvature: float
    # Summed over the batch, with the weights.
    loss: float
    scale: float = 1.0


class Loss(ABC):
    unit: int
    # They turn the parties' summed score into the margin.
    slope, shift = 1.0, 0.0
    # Whether rows of little weight have set a unit that is too wide for the others.
    is_coarse = False
    # Whether the model's slope is other than 1, which only the guest knows.
    is_rescaled = False
    # What the report calls it, unless it is the objective's own.
    name: str | None = None

    def __init__(self, objective: Objective, rows: Rows, params: LinearParams) -> None:
        self.objective, self.outputs = objective, objective.outputs
        self.labels, given = rows.labels, rows.weights
        if params.scale_pos_weight != 1:
            given = np.where(self.labels, params.scale_pos_weight, 1) * or_ones(given, len(rows))
            self.shift = -math.log(params.scale_pos_weight)
        scale = 1.0 if given is None else float(np.sqrt(np.mean(given**2)))
        if params.scale_pos_weight != 1:
            # Hosts learn the scale, and from all its digits they could tell the rate of positives.
            scale = power_of_two_above(scale)
        self._least_bits, self._fixes_steps = BITS, bool(params.keys_of_fixed_steps)
        self.weights = np.ones(len(rows)) if given is None else given / scale
        # A loss may round `weights`, but not these.
        self.given_weights = self.weights
        # As scikit-learn has it: Σ s·loss + l2·|w|²/2 + l1·|w|₁.
        self.l2, self.l1 = params.l2 / (len(rows) * scale), params.l1 / (len(rows) * scale)
        self.first_intercepts = np.zeros(self.outputs)
        # The mean weight, to a power of two, unless the weights are all alike.
        self.mean_weight: float | None = None
        if np.ptp(self.weights) > 0:
            self.mean_weight = 2.0 ** round(math.log2(self.weights.mean()))

    def _standardise(self, rows: Rows, earlier: ModelPart | None) -> None:
        """For the squared error, whose offsets can as well be taken off the targets."""
        targets, counts = rows.labels - rows.offsets[:, 0], self.weights > 0
        self.shift, centred = float(targets[counts][0]), np.zeros(len(targets))
        if np.ptp(targets[counts]) > 0:
            self.shift = float(np.average(targets, weights=self.weights))
            centred[counts] = targets[counts] - self.shift
            largest = np.abs(centred).max()
            squares = (centred / largest) ** 2
            variance = max(squares.mean(), np.mean(self.weights**2 * squares))
            self.slope = float(largest * variance**0.5)
            self.is_coarse = np.average(squares, weights=self.weights) < variance / _COARSE**2
        # The earlier weights are in the earlier unit, which the bounds have room for.
        model = None if earlier is None else earlier.model
        if isinstance(model, GuestWeights) and 1 / _LEEWAY <= model.slope / self.slope <= _LEEWAY:
            self.slope = model.slope
        # On a grid, so that the same targets in another unit give the hosts the same numbers.
        grid = 2**20 if self._fixes_steps else 2**32
        self.labels = np.rint(centred / self.slope * grid) / grid
        self.l1, self.is_rescaled = _roughly(self.l1 / self.slope), True
        # Far targets widen the unit, and the scores of all the other rows must not get coarse.
        self._least_bits += max(0, -2 - math.floor(math.log2(min(usual_spread(self.labels), 1))))

    def is_blurred(self, mean_loss: float) -> bool:
        """Whether far targets have made the rounding of fixed steps a good part of this loss."""
        return self._least_bits > BITS and self.as_reported(mean_loss) < 2 * self.slope / SCALE

    def feature_bits(self) -> int:
        """The further bits with which a feature must go into a gradient.

        A heavy row multiplies its features' rounding, which must stay small beside what the usual
        rows or the penalty settle.
        """
        usual = max(self.l2 * len(self.weights), float(np.median(self.weights[self.weights > 0])))
        return min(max(0, math.ceil(math.log2(self._heavy() / usual) / 2) - 1), MOST_FEATURE_BITS)

    def _heavy(self) -> float:
        """The weight of the rows that hold most of the squared residuals."""
        return float(self.weights @ self.weights / self.weights.sum())

    def score_bits(self, mean_loss: float) -> int:
        """The fractional bits that the scores of a model of amounts or counts need."""
        grid = math.sqrt(12 * _ROUNDING_SHARE * max(mean_loss, 1e-30))
        # The errors of a few heavy rows do not average out.
        bits = math.ceil(-math.log2(grid)) + min(self.feature_bits(), 3)
        return min(max(self._least_bits, bits), MOST_SCORE_BITS)

    def _curvature(self, h: Floats, batch: Batch) -> float:
        """As if each row were repeated by its weight. `LossMonitor` adds the caution."""
        if self.mean_weight is None:
            return effective_curvature(self.weights[batch] * h)
        # Smaller steps for the batches with heavy rows would undo those rows' weights.
        counts = self.weights if isinstance(batch, slice) else 1.0
        return effective_curvature(h, counts) * self.mean_weight

    @abstractmethod
    def second_derivatives(self, z: Integers) -> Floats:
        """Of each row's loss, without its weight, in the shape (outputs, rows)."""

    def best_constants(self) -> Floats:
        """The scores that are best if all rows get the same."""
        return self.first_intercepts

    @abstractmethod
    def evaluate(self, z: Integers, batch: Batch) -> Step: ...

    def calibrate(self, z: Integers) -> tuple[float, float]:
        """The slope and the shift of the model that has these summed scores."""
        return self.slope, self.shift

    def as_reported(self, mean_loss: float) -> float:
        return mean_loss


class Exact(Loss):
    """d = link(z) − y. With fewer than 12 fractional bits, rare positives are scored too high."""

    unit = 2**12

    def __init__(self, objective: Objective, rows: Rows, params: LinearParams) -> None:
        super().__init__(objective, rows, params)
        self._offsets = rows.offsets
        self.first_intercepts = objective.base_margins(self.labels, self.weights, rows.offsets)
        # By output. A class that no row has is left as it is, since it has no optimum.
        self.is_learnt = np.ones(self.outputs, bool)
        if self.outputs > 1:
            rows_of = np.bincount(self.labels.astype(np.intp), self.weights, self.outputs)
            self.is_learnt = rows_of > 0

    def _margins_at(self, z: Floats) -> Floats:
        return np.where(self.is_learnt, z.T + self._offsets, -np.inf)

    def derivatives(self, z: Floats) -> tuple[Floats, Floats]:
        """The weighted d and h of all rows. They and z have the shape (outputs, rows)."""
        g, h = self.objective.gradients(self._margins_at(z), self.labels)
        # XGBoost doubles the h of several classes.
        return self._weighted(g.T), self._weighted(h.T / min(2, self.outputs))

    def mean_at(self, z: Floats) -> float:
        return float(
            self._weighted(self.objective.row_losses(self._margins_at(z), self.labels)).mean()
        )

    def _weighted(self, values: Floats) -> Floats:
        return np.ascontiguousarray(self.weights * values)

    def _margins(self, z: Integers, batch: Batch) -> Floats:
        return np.asarray(z.reshape(self.outputs, -1).T / SCALE + self._offsets[batch])

    def evaluate(self, z: Integers, batch: Batch) -> Step:
        y, s, margins = self.labels[batch], self.weights[batch], self._margins(z, batch)
        g, h = self.objective.gradients(margins, y)
        d = s * g.T
        # The bound on a gradient is for residuals whose root mean square is at most 1.
        scale = power_of_two_above(max(1, np.sqrt(np.sum(d**2, axis=1).max() / len(self.labels))))
        residuals = np.rint(d.ravel() * (self.unit / scale)).astype(np.int64)
        loss = np.sum(s * self.objective.row_losses(margins, y))
        return Step(residuals, self._curvature(h.T, batch), float(loss), scale)

    def second_derivatives(self, z: Integers) -> Floats:
        return self.objective.gradients(self._margins(z, slice(None)), self.labels)[1].T


class _SquaredError(Exact):
    def __init__(
        self, objective: Objective, rows: Rows, params: LinearParams, earlier: ModelPart | None
    ) -> None:
        super().__init__(objective, rows, params)
        self._standardise(rows, earlier)
        self._offsets, self.first_intercepts = np.zeros((len(rows), 1)), np.zeros(1)

    def as_reported(self, mean_loss: float) -> float:
        return self.slope * math.sqrt(2 * mean_loss)


class _Deviance(Exact):
    """The counts are divided by their mean, so `l2` acts alike whatever their unit."""

    def __init__(self, objective: Objective, rows: Rows, params: LinearParams) -> None:
        super().__init__(objective, rows, params)
        self._mean = float(np.average(self.labels, weights=self.weights))
        [self.shift], self.first_intercepts = self.first_intercepts.tolist(), np.zeros(1)
        self._offsets = rows.offsets + (self.shift - math.log(self._mean))
        self.labels, self.l1 = self.labels / self._mean, _roughly(self.l1 / self._mean)

    def _heavy(self) -> float:
        """A far count has a residual that is out of all proportion to its loss."""
        d = self.derivatives(z := np.zeros((1, len(self.labels))))[0]
        return max(super()._heavy(), 2 * float(np.mean(d**2)) / max(self.mean_at(z), 1e-30))

    def as_reported(self, mean_loss: float) -> float:
        return 2 * self._mean * mean_loss


def exact_loss(
    objective: Objective, rows: Rows, params: LinearParams, earlier: ModelPart | None = None
) -> Exact:
    if not objective.has_log_margins:
        return _SquaredError(objective, rows, params, earlier)
    return (_Deviance if objective.takes_counts else Exact)(objective, rows, params)


class Quadratic(Loss):
    """d = z/4 − `pulls`, which is linear in z and so can be computed under encryption."""

    WEIGHT_SCALE = 64
    PLAIN_UNIT = 4 * SCALE
    WEIGHTED_UNIT = PLAIN_UNIT * WEIGHT_SCALE
    pulls: Floats
    # The labels as integers, whose product with d gives the loss.
    targets: Integers

    def __init__(self, objective: Objective, rows: Rows, params: LinearParams) -> None:
        super().__init__(objective, rows, params)
        # The row weights as integers, unless they are all alike.
        self.factors: Integers | None = None
        self.unit = self.PLAIN_UNIT
        if np.ptp(self.weights) > 0:
            self.factors = whole_weights(self.weights, self.WEIGHT_SCALE)
            self.weights, self.unit = self.factors / self.WEIGHT_SCALE, self.WEIGHTED_UNIT

    def curvature(self, batch: Batch) -> float:
        return self._curvature(np.full(len(self.targets[batch]), 1 / 4), batch)

    def second_derivatives(self, z: Integers) -> Floats:
        return np.full((1, len(z)), 1 / 4)

    def best_constants(self) -> Floats:
        return np.array([4 * np.average(self.pulls, weights=self.weights)])

    @abstractmethod
    def loss(self, batch: Batch, w_dot_gradient: float, y_dot_d: float) -> float:
        """From Σ w·Xᵀd over the parties and yᵀd, so that no square is ever encrypted."""

    def evaluate(self, z: Integers, batch: Batch) -> Step:
        d = self.weights[batch] * (z / SCALE / 4 - self.pulls[batch])
        loss = self.loss(batch, float(z @ d) / SCALE, float(self.targets[batch] @ d))
        return Step(np.rint(d * self.unit).astype(np.int64), self.curvature(batch), loss)


class Taylor(Quadratic):
    """The logistic loss up to its second order: d = z/4 − y/2 for y = ±1."""

    is_rescaled, name = True, "Taylor loss"

    def __init__(self, objective: Objective, rows: Rows, params: LinearParams) -> None:
        super().__init__(objective, rows, params)
        self.targets = (2 * self.labels - 1).astype(np.int64)
        self.pulls = self.targets / 2

    def loss(self, batch: Batch, w_dot_gradient: float, y_dot_d: float) -> float:
        return float((math.log(2) - 0.5) * self.weights[batch].sum() + w_dot_gradient / 2 - y_dot_d)

    def calibrate(self, z: Integers) -> tuple[float, float]:
        """The Taylor model ranks well, but alone it would score a rate of 2% as 13%."""
        spread = max(float(z.std()), 1.0)
        # Ten times the weight is a tenth of the default penalty.
        slope, intercept = fit_line(
            z / spread, self.labels, 10 * self.weights / self.weights.mean()
        )
        # Rounded, since the last bits depend on the linear algebra library.
        return round(slope * SCALE / spread, 6), round(intercept, 6) + self.shift


class _QuarterSquaredError(Quadratic):
    """d = (z − y)/4, with no approximation. The penalties are a quarter too."""

    def __init__(
        self, objective: Objective, rows: Rows, params: LinearParams, earlier: ModelPart | None
    ) -> None:
        super().__init__(objective, rows, params)
        self._standardise(rows, earlier)
        self.targets = np.rint(self.labels * SCALE).astype(np.int64)
        self.pulls = self.targets / (4 * SCALE)
        self.l2, self.l1 = self.l2 / 4, self.l1 / 4

    def loss(self, batch: Batch, w_dot_gradient: float, y_dot_d: float) -> float:
        return (w_dot_gradient - y_dot_d / SCALE) / 2

    def score_bits(self, mean_loss: float) -> int:
        return super().score_bits(4 * mean_loss)

    def as_reported(self, mean_loss: float) -> float:
        return self.slope * math.sqrt(8 * max(mean_loss, 0))


def quadratic_loss(
    objective: Objective, rows: Rows, params: LinearParams, earlier: ModelPart | None = None
) -> Quadratic:
    if objective.has_odds:
        return Taylor(objective, rows, params)
    return _QuarterSquaredError(objective, rows, params, earlier)


def whole_weights(weights: Floats, scale: int) -> Integers:
    """Carries each rounding error to the next larger weight, so that light rows still count."""
    values = weights * scale
    order = np.argsort(values, kind="stable")
    rounded = np.empty(len(values), np.int64)
    rounded[order] = np.diff(np.rint(np.cumsum(values[order])), prepend=0)
    return rounded
