"""The guest's side of the two losses, on fixed-point integers.

Row weights s are scaled to a root mean square of 1, which keeps the public bound on a gradient.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.data.rows import Floats, Rows
from vfl.linear.batches import Batch
from vfl.linear.calibration import fit_line
from vfl.linear.features import SCALE, Integers
from vfl.model.objectives import Objective


def effective_curvature(h: Floats, counts: Floats | float = 1.0) -> float:
    """Σh²/Σh, rounded up to a power of two so that it tells the hosts little."""
    mean = float(np.sum(counts * h * h) / max(np.sum(counts * h), 1e-300))
    return float(2.0 ** math.ceil(math.log2(max(mean, 2**-10)) - 1e-9))


class Step(NamedTuple):
    # The weighted residuals, in the loss's `unit`.
    residuals: Integers
    curvature: float
    # Summed over the batch, with the weights.
    loss: float


class Loss(ABC):
    unit: int
    first_intercept = 0.0

    def __init__(self, objective: Objective, rows: Rows, l2: float) -> None:
        self.objective = objective
        self.labels, given = rows.labels, rows.weights
        scale = 1.0 if given is None else float(np.sqrt(np.mean(given**2)))
        self.weights = np.ones(len(rows)) if given is None else given / scale
        # A loss may round `weights`, but not these.
        self.given_weights = self.weights
        # As scikit-learn has it: Σ s·loss + l2·|w|²/2.
        self.penalty = l2 / (len(rows) * scale)
        # The mean weight, to a power of two, unless the weights are all alike.
        self.mean_weight: float | None = None
        if np.ptp(self.weights) > 0:
            self.mean_weight = 2.0 ** round(math.log2(self.weights.mean()))

    def assume_the_worst_of_weights(self) -> None:
        """Takes every curvature as if some column singled out the heaviest rows."""
        self.mean_weight = None

    def _curvature(self, h: Floats, batch: Batch) -> float:
        """As if each row were repeated by its weight. `LossMonitor` adds the caution."""
        if self.mean_weight is None:
            return effective_curvature(self.weights[batch] * h)
        # Smaller steps for the batches with heavy rows would undo those rows' weights.
        counts = self.weights if isinstance(batch, slice) else 1.0
        return effective_curvature(h, counts) * self.mean_weight

    @abstractmethod
    def second_derivatives(self, z: Integers) -> Floats:
        """Of each row's loss, without its weight."""

    @abstractmethod
    def best_constant(self) -> float:
        """The score that is best if all rows get the same."""

    @abstractmethod
    def evaluate(self, z: Integers, batch: Batch) -> Step: ...

    def calibrate(self, z: Integers) -> tuple[float, float]:
        """The slope and the intercept that turn summed scores into log-odds."""
        return 1.0, 0.0


class Exact(Loss):
    """d = σ(z) − y. With fewer than 12 fractional bits, rare positives are scored too high."""

    unit = 2**12

    def __init__(self, objective: Objective, rows: Rows, l2: float) -> None:
        super().__init__(objective, rows, l2)
        [self.first_intercept] = objective.base_margins(self.labels, self.weights).tolist()

    def evaluate(self, z: Integers, batch: Batch) -> Step:
        y, s, margins = self.labels[batch], self.weights[batch], (z / SCALE)[:, None]
        g, h = self.objective.gradients(margins, y)
        residuals = np.rint(s * g[:, 0] * self.unit).astype(np.int64)
        loss = np.sum(s * self.objective.row_losses(margins, y))
        return Step(residuals, self._curvature(h[:, 0], batch), float(loss))

    def second_derivatives(self, z: Integers) -> Floats:
        return self.objective.gradients((z / SCALE)[:, None], self.labels)[1][:, 0]

    def best_constant(self) -> float:
        return self.first_intercept


class Taylor(Loss):
    """d = z/4 − y/2 for y = ±1, which is linear in z and so can be computed under encryption."""

    WEIGHT_SCALE = 64
    PLAIN_UNIT = 4 * SCALE
    WEIGHTED_UNIT = PLAIN_UNIT * WEIGHT_SCALE

    def __init__(self, objective: Objective, rows: Rows, l2: float) -> None:
        super().__init__(objective, rows, l2)
        self.signs = (2 * self.labels - 1).astype(np.int64)
        # The row weights as integers, unless they are all alike.
        self.factors: Integers | None = None
        self.unit = self.PLAIN_UNIT
        if rows.weights is not None and np.ptp(self.weights) > 0:
            self.factors = _round_keeping_sums(self.weights * self.WEIGHT_SCALE)
            self.weights, self.unit = self.factors / self.WEIGHT_SCALE, self.WEIGHTED_UNIT

    def curvature(self, batch: Batch) -> float:
        return self._curvature(np.full(len(self.signs[batch]), 1 / 4), batch)

    def second_derivatives(self, z: Integers) -> Floats:
        return np.full(len(z), 1 / 4)

    def best_constant(self) -> float:
        return 2 * float(np.average(self.signs, weights=self.weights))

    def loss(self, batch: Batch, w_dot_gradient: float, y_dot_d: float) -> float:
        """From Σ w·Xᵀd over the parties and yᵀd, so that no square is ever encrypted."""
        return float((math.log(2) - 0.5) * self.weights[batch].sum() + w_dot_gradient / 2 - y_dot_d)

    def evaluate(self, z: Integers, batch: Batch) -> Step:
        y = self.signs[batch]
        d = self.weights[batch] * (z / SCALE / 4 - y / 2)
        loss = self.loss(batch, float(z @ d) / SCALE, float(y @ d))
        return Step(np.rint(d * self.unit).astype(np.int64), self.curvature(batch), loss)

    def calibrate(self, z: Integers) -> tuple[float, float]:
        """The Taylor model ranks well, but alone it would score a rate of 2% as 13%."""
        spread = max(float(z.std()), 1.0)
        # Ten times the weight is a tenth of the default penalty.
        slope, intercept = fit_line(
            z / spread, self.labels, 10 * self.weights / self.weights.mean()
        )
        # Rounded, since the last bits depend on the linear algebra library.
        return round(slope * SCALE / spread, 6), round(intercept, 6)


def _round_keeping_sums(values: Floats) -> NDArray[np.int64]:
    """Carries each rounding error to the next larger value, so that light rows still count."""
    order = np.argsort(values, kind="stable")
    rounded = np.empty(len(values), np.int64)
    rounded[order] = np.diff(np.rint(np.cumsum(values[order])), prepend=0)
    return rounded
