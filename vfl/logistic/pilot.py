"""The guest watches the loss, and steers all parties by it."""

from itertools import pairwise
from typing import Any

from vfl.logistic.learner import params_of
from vfl.logistic.optimizers import Directive
from vfl.party.context import Party


class Pilot:
    def __init__(self, party: Party, batches: int, total_weight: float) -> None:
        self._party, self._batches, self._total_weight = party, batches, total_weight
        self._pending: list[float] = []
        self.state: dict[str, Any] = {"losses": [], "damping": 1.0, "best": None}
        if party.restored is not None:
            self.state = {name: party.restored[name] for name in self.state}

    def direct(self, loss: float, curvature: float) -> Directive:
        """Takes a batch's summed loss, and announces the directive for its step."""
        self._pending.append(loss)
        restart = stop = False
        if len(self._pending) == self._batches:
            restart, stop = self._judge(float(sum(self._pending) / self._total_weight))
            self._pending.clear()
        directive = Directive(curvature * self.state["damping"], restart, stop)
        for host in self._party.hosts:
            host.send("directive", directive)
        return directive

    def _judge(self, loss: float) -> tuple[bool, bool]:
        """Whether to restart with half the step, and whether to stop."""
        state = self.state
        state["losses"].append(loss)
        # The curvature is an estimate, which heavy weights on outlying rows can defeat.
        jumped = state["best"] is not None and loss > 1.2 * state["best"] + 0.01
        state["damping"] *= 2 if jumped else 1
        state["best"] = loss if jumped or state["best"] is None else min(loss, state["best"])
        # Momentum makes the loss turn, so one small change alone proves nothing.
        changes = [abs(new - old) for old, new in pairwise(state["losses"][-3:])]
        return jumped, len(changes) == 2 and max(changes) < params_of(self._party).tol
