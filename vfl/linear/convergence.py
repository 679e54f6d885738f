"""The guest watches the loss, and decides how large each step is and when to stop."""

from itertools import pairwise
from typing import NamedTuple

from pydantic import PositiveFloat

from vfl.model.checkpoints import State


class Directive(NamedTuple):
    """How every party takes a step."""

    curvature: PositiveFloat
    # The loss has jumped, so momentum is dropped.
    restart: bool
    stop: bool


class LossMonitor:
    def __init__(
        self, tol: float, batches: int, total_weight: float, restored: State | None
    ) -> None:
        self._tol, self._batches, self._total_weight = tol, batches, total_weight
        self._batch_losses: list[float] = []
        # The mean loss of each epoch.
        self.losses: list[float] = restored["losses"] if restored else []
        self._damping: float = restored["damping"] if restored else 1.0
        self._best: float | None = restored["best"] if restored else None

    def state(self) -> State:
        return {"losses": self.losses, "damping": self._damping, "best": self._best}

    def directive(self, batch_loss: float, curvature: float) -> Directive:
        """Takes a batch's summed loss. Only an epoch's last batch can restart or stop."""
        self._batch_losses.append(batch_loss)
        restart = stop = False
        if len(self._batch_losses) == self._batches:
            self.losses.append(float(sum(self._batch_losses) / self._total_weight))
            self._batch_losses.clear()
            restart, stop = self._note_jump(self.losses[-1]), self._has_converged()
        return Directive(curvature * self._damping, restart, stop)

    def _note_jump(self, loss: float) -> bool:
        """The curvature is an estimate, which heavy weights on outlying rows can defeat."""
        if self._best is not None and loss > 1.2 * self._best + 0.01:
            self._damping *= 2
            self._best = loss
            return True
        self._best = loss if self._best is None else min(loss, self._best)
        return False

    def _has_converged(self) -> bool:
        """Momentum makes the loss turn, so one small change alone proves nothing."""
        changes = [abs(new - old) for old, new in pairwise(self.losses[-3:])]
        return len(changes) == 2 and max(changes) < self._tol
