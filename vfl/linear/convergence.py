"""With fixed steps, the guest watches the loss, and decides their size and when to stop."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from vfl.arrays import Floats
from vfl.linear.params import LinearParams
from vfl.model.state import History, State

_LEAST = 2**-14
# The fall of the loss is taken to go on for at most this many more spans.
_HORIZON = 10
_SHORT_SPAN = 15
# Without `epochs`, training ends when no more than this share of the loss is still to go.
_SHARE_LEFT = 0.002
_SWING = 0.05


def power_of_two_above(number: float) -> float:
    return float(2.0 ** math.ceil(math.log2(number) - 1e-9))


def has_stalled(losses: list[float], tol: float) -> bool:
    """The loss may turn, so one small change alone proves nothing."""
    changes = [abs(new - old) for old, new in pairwise(losses[-3:])]
    return len(changes) == 2 and max(changes) < tol


def fall_to_come(course: list[float]) -> float:
    """An estimate of what further epochs would take off this course of the loss."""
    if len(course) < 3:
        return course[0] - course[-1]
    third = max(1, (len(course) - 1) // 3)
    # In a long run, a quick early fall would hide a slow one that goes on.
    return max(_continue_fall(course, span) for span in (third, min(third, _SHORT_SPAN)))


def _continue_fall(course: list[float], span: int) -> float:
    """Continues the falls in the last two spans of epochs as a geometric series."""
    earlier, later = course[-1 - 2 * span] - course[-1 - span], course[-1 - span] - course[-1]
    travelled = np.abs(np.diff(course[-1 - 2 * span :])).sum()
    if min(earlier, later) <= 0 or travelled > 1.2 * (earlier + later):
        # The loss swings, so only a new low counts.
        return min(course[:-span]) - min(course)
    return later * later / max(earlier - later, later / _HORIZON)


class Directive(NamedTuple):
    """How every party takes a step."""

    curvature: PositiveFloat
    # The loss has jumped, so momentum is dropped.
    restart: bool
    stop: bool


@dataclass
class MonitorState(State):
    # The mean loss of each epoch.
    losses: History[float]
    damping: float
    floor: float
    best: float | None


class LossMonitor:
    """The guest announces the loss's curvature times a damping, which is a power of two.

    With row weights of mean m, the curvature lies between about m and 1/m times that of plain rows,
    depending on how far the hosts' columns single out the heavy rows. Nobody sees both. So the
    damping starts at 1/m², and is halved in each epoch down to a floor, which a rising loss lifts.
    """

    def __init__(
        self,
        params: LinearParams,
        batches: int,
        total_weight: float,
        restored: MonitorState | None,
        mean_weight: float | None = None,
    ) -> None:
        self._params, self._batches, self._total_weight = params, batches, total_weight
        self._weighted, self._cautious = mean_weight is not None, (mean_weight or 1.0) ** -2
        self._batch_losses: list[float] = []
        state = restored or MonitorState(History(), damping=self._cautious, floor=1.0, best=None)
        self.losses, self._best = state.losses, state.best
        self._damping, self._floor = state.damping, state.floor

    def state(self) -> MonitorState:
        return MonitorState(self.losses, self._damping, self._floor, self._best)

    @property
    def caution(self) -> float:
        """The part of the damping that no rise of the loss has called for."""
        return self._damping / self._floor

    def directive(self, batch_loss: float, curvature: float) -> Directive:
        """Takes a batch's summed loss. Only an epoch's last batch can restart or stop."""
        self._batch_losses.append(batch_loss)
        restart = stop = False
        if len(self._batch_losses) == self._batches:
            self.losses.append(float(sum(self._batch_losses) / self._total_weight))
            self._batch_losses.clear()
            restart = self._note_jump(self.losses[-1])
            stop = self._has_converged() and self._damping == self._floor
            self._damping = max(self._damping / 2, self._floor)
        return Directive(curvature * self._damping, restart, stop)

    def _note_jump(self, loss: float) -> bool:
        """The curvature is an estimate, which heavy weights on outlying rows can defeat."""
        best = loss if self._best is None else self._best
        jumped = loss > 1.2 * best + 0.01
        # Steps that are slightly too large for a few heavy rows raise the loss only slowly.
        crept = self._weighted and loss > best + 0.005 * self.losses[0]
        if not (jumped or crept):
            self._best = min(loss, best)
            return False
        # While it is being halved, the damping may have gone too far by more than one step.
        self._floor = self._damping * (4 if self._damping > self._floor else 2)
        self._damping = max(self._floor, self._cautious) if jumped else self._floor
        self._best = loss
        return True

    def _has_converged(self) -> bool:
        params, losses = self._params, self.losses
        may_end = params.is_open_ended and len(losses) >= params.usual_epochs
        # A loss that swings has no fall to continue, and yet may be far from its least.
        is_steady = np.ptp(losses[-_SHORT_SPAN:]) <= _SWING * losses[-1]
        return has_stalled(losses, params.tol) or (
            may_end and bool(is_steady) and fall_to_come(losses) <= _SHARE_LEFT * losses[-1]
        )


@dataclass
class Secants(State):
    """Lengthens the steps where the loss bends far less than its curvature allows for.

    That happens where a few rows hold most of the curvature: the doubtful ones among several
    classes, or those with high counts. The last step shows how much the loss really bends. The
    curvature follows that, but falls by at most half in a step.
    """

    # The scores and the residuals.
    last_step: Floats | None = None
    last_curvature: float = math.inf

    def curvature(self, bound: float, z: Floats, d: Floats) -> float:
        now = np.stack([z, d])
        if self.last_step is not None and (change := now - self.last_step)[0].any():
            secant = float(np.sum(change[0] * change[1]) / np.sum(change[0] ** 2))
            bound = min(bound, power_of_two_above(max(secant, self.last_curvature / 2, _LEAST)))
        self.last_step, self.last_curvature = now, bound
        return bound
