"""One party's weights under fixed steps, as the papers have them. It sends nothing.

Features and scores are integers. With several classes, a vector has the part of the first class,
then that of the second, and so on.
"""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Integers
from vfl.errors import RunError
from vfl.exposure.evidence import Transcript
from vfl.linear import diagnosis
from vfl.linear.convergence import Directive, LossMonitor, MonitorState, Secants
from vfl.linear.features import ROUNDED, SCALE, Precision
from vfl.linear.losses import Step, Taylor
from vfl.linear.matrix import BatchMatrix
from vfl.linear.optimizers import OptimizerState, make_optimizer, with_l1
from vfl.linear.params import LinearParams
from vfl.linear.side import GuestSide, Side
from vfl.model.state import State
from vfl.role.protocol import GuestOutcome

AnySide = TypeVar("AnySide", bound=Side)
# A score travels as an integer of 32 bits, and goes into a residual of 26.
LARGEST_SCORE = 2**20


@dataclass
class WeightState(State):
    optimizer: OptimizerState
    # Whether the weights take in the features that only mark the gaps in a column of one number.
    has_gap_features: bool = True
    # The deviations at which the features have been cut off, if they have.
    clip: float | None = None


@dataclass
class HostState(State):
    weights: WeightState
    sent: Transcript


@dataclass
class GuestState(State):
    weights: WeightState
    monitor: MonitorState
    secants: Secants


def precision_of(restored: HostState | GuestState | None) -> Precision:
    return replace(ROUNDED, clip=restored.weights.clip if restored else None)


class Learner(Generic[AnySide]):
    def __init__(
        self,
        side: AnySide,
        restored: WeightState | None,
        parties: int,
        row_weights: Floats | None = None,
    ) -> None:
        self.side, self.steps, site, train = side, len(side.batches), side.site, side.split.train
        self._l2 = np.tile(side.l2, side.outputs)
        self._optimizer = make_optimizer(
            site.params(LinearParams),
            side.start.ravel(),
            side.matrix,
            side.penalties,
            parties,
            row_weights,
        )
        if restored is None and parties > 1:
            diagnosis.require_even_columns(site, side.features, side.narrowness)
        if restored is not None:
            is_kept = np.ones(side.width, bool)
            if not restored.has_gap_features:
                marks = [each.marks_gaps_in_numbers(train.kinds) for each in side.features]
                is_kept[np.flatnonzero(marks)] = False
            self._optimizer.restore(restored.optimizer.widened(np.tile(is_kept, side.outputs)))

    def weight_state(self) -> WeightState:
        return WeightState(self._optimizer.state(), clip=self.side.precision.clip)

    @property
    def weights(self) -> Floats:
        """Those at which scores and gradients are taken."""
        return self._optimizer.point

    @property
    def final_weights(self) -> Floats:
        return self._by_output(self._optimizer.weights)

    def _by_output(self, vector: NDArray[Any]) -> NDArray[Any]:
        return vector.reshape(self.side.outputs, len(vector) // self.side.outputs)

    def scores(self, x: BatchMatrix, bound: int) -> Integers:
        """Xw, which is never clipped. The `bound` is on its root mean square over all rows."""
        scores = np.concatenate([x.scores(own) for own in self._by_output(self.weights)])
        squares = np.sum(scores.astype(np.float64) ** 2) / len(self.side.split.train)
        if squares > bound**2 or np.abs(scores).max() > LARGEST_SCORE:
            site = self.side.site
            raise RunError(
                f"The scores of {site.name} have grown too large, so training diverges. "
                f"{diagnosis.cure_of(site.params(LinearParams))}, or raise `params.l2`.",
                public=True,
            )
        return scores

    def step(self, gradient: Floats, directive: Directive) -> None:
        """`gradient` is that of the mean loss, without the penalty."""
        self._optimizer.step(gradient + self._l2 * self.weights, directive)


class GuestLearner(Learner[GuestSide]):
    """It also watches the loss."""

    def __init__(self, side: GuestSide, hosts: int, restored: GuestState | None = None) -> None:
        self._loss, self._alone = side.loss, hosts == 0
        loss, params = side.loss, side.site.params(LinearParams)
        if restored is None and hosts:
            diagnosis.require_even_rows(side.site, loss)
        row_weights = None if loss.mean_weight is None else loss.weights / loss.mean_weight
        super().__init__(side, restored.weights if restored else None, 1 + hosts, row_weights)
        self.monitor = LossMonitor(
            params,
            self.steps,
            loss.weights.sum(),
            restored.monitor if restored else None,
            loss.mean_weight,
        )
        self._secants = restored.secants if restored else Secants()

    def state(self) -> GuestState:
        return GuestState(self.weight_state(), self.monitor.state(), self._secants)

    def directive(self, z: Integers, step: Step) -> Directive:
        """Where the guest has the summed scores in the clear."""
        curvature = step.curvature
        if self._loss.objective.is_unevenly_curved and self.steps == 1:
            d = step.residuals.astype(np.float64) * (step.scale / self._loss.unit)
            curvature = self._secants.curvature(curvature, z / SCALE, d)
        return self.monitor.directive(step.loss, curvature)

    def step(self, gradient: Floats, directive: Directive) -> None:
        """The guest's XᵀSX shows where the heavy rows are, though not in which mini-batch."""
        if self.steps == 1:
            directive = directive._replace(curvature=directive.curvature / self.monitor.caution)
        super().step(gradient, directive)

    def _plain_product(self, x: BatchMatrix, residuals: Integers) -> Floats:
        return np.concatenate([x.plain_product(own) for own in self._by_output(residuals)])

    def step_on(self, x: BatchMatrix, step: Step, directive: Directive) -> None:
        """Where the guest has the residuals in the clear."""
        product = self._plain_product(x, step.residuals) * step.scale
        self.step(product / (SCALE * self._loss.unit * x.rows), directive)

    def outcome(self, hosts_scores: Integers | int) -> GuestOutcome:
        """Takes the sum of the hosts' final scores, and judges whether training has worked."""
        site, loss, losses = self.side.site, self._loss, self.monitor.losses
        outcome, z = self.side.outcome(self.final_weights, losses, hosts_scores)
        progress = diagnosis.measure(loss, losses, self.steps, z, self._own_gain(z))
        if not self._alone:
            diagnosis.flag_heavy_rows(site, progress, loss)
            if isinstance(loss, Taylor):
                diagnosis.flag_wrong_rates(site, self.side.split.train, outcome.train)
            if self.side.precision.clip is None:
                diagnosis.require_sharp_fit(site, loss, losses[-1])
        diagnosis.judge(site, progress, alone=self._alone)
        return outcome

    def _own_gain(self, z: Integers) -> float:
        """What the best step down the guest's own gradient would take off the mean loss."""
        loss, weights, rows = self._loss, self._optimizer.weights, len(self.side.split.train)
        step = loss.evaluate(z, slice(None))
        d = self._by_output(step.residuals)
        parts = [self._plain_product(x, d[:, batch].ravel()) for batch, x in self.side.batches]
        gradient = np.sum(parts, axis=0) * step.scale / (SCALE * loss.unit)
        gradient += rows * self._l2 * weights
        l1 = rows * np.tile(self.side.penalties.l1, loss.outputs)
        gradient = with_l1(gradient, weights, l1)
        slope = float(np.linalg.norm(gradient))
        if slope == 0:
            return 0.0
        direction = gradient / slope
        moves = (
            np.array([self.side.training_scores(own) for own in self._by_output(direction)]) / SCALE
        )
        curvature = np.sum(loss.weights * loss.second_derivatives(z) * moves**2)
        curvature += rows * (self._l2 @ direction**2)
        return float(slope**2 / (2 * max(curvature, 1e-12)) / loss.weights.sum())
