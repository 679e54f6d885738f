"""Finding a node's split from the sums of (g, h) in fixed point, whoever has summed them.

Monotone constraints are XGBoost's. A split on a constrained column must leave its children's
weights in the column's direction. The midpoint of those two weights then bounds all weights beneath
them, so no later split can undo it.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data.histograms import Sums
from vfl.data.names import by_column
from vfl.data.rows import Rows
from vfl.data.rules import Rule
from vfl.role import keys
from vfl.role.context import Site
from vfl.role.digits import SCALE, Fixed
from vfl.trees.params import BoostingParams

# For each candidate: 1 if its right side must not score lower, −1 if not higher, or else 0.
Directions: TypeAlias = NDArray[np.int8]


class Bounds(NamedTuple):
    """On the weights of a node and of all beneath it, before the learning rate."""

    low: float = -math.inf
    high: float = math.inf

    def of_children(self, direction: int, left: float, right: float) -> tuple["Bounds", "Bounds"]:
        """`left` and `right` are the children's weights."""
        if direction == 0:
            return self, self
        middle = (left + right) / 2
        below, above = Bounds(self.low, middle), Bounds(middle, self.high)
        return (below, above) if direction > 0 else (above, below)


def constraints_of(site: Site, rows: Rows) -> dict[str, int]:
    return by_column(site.job.parties[site.name].monotone, rows.kinds)


def directions_of(rules: list[Rule], constraints: dict[str, int]) -> Directions:
    """A split of the gaps from all numbers has no direction."""
    found = [0 if rule.threshold is None else constraints.get(rule.column, 0) for rule in rules]
    return np.array(found, np.int8)


def require_room(site: Site, rows: int) -> None:
    """Refuses a job whose key has no room for the sums of so many rows."""
    keys.require_few_rows(site.job.backend, rows)
    keys.require_room(site.job.backend, rows * SCALE, "use fewer rows")


class SplitFinder:
    """The gains and the leaves that follow from sums (G, H) of these gradients."""

    def __init__(self, params: BoostingParams, gradients: Fixed) -> None:
        self._params, self._units = params, gradients.units
        # XGBoost's least gain, scaled down with small targets.
        self._least_gain = 1e-6 * min(1.0, float(self._units[0] * SCALE) ** 2)

    def _fit(self, sums: Sums, bounds: Bounds) -> tuple[Floats, Floats]:
        """The best weight within the bounds, and twice what it takes off the loss.

        Without bounds, those are −G/(H + λ) and G²/(H + λ).
        """
        g, h = sums[..., 0] * self._units[0], sums[..., 1] * self._units[1]
        curvature = h + self._params.reg_lambda
        free = np.divide(-g, curvature, out=np.zeros(np.shape(g)), where=h > 0)
        if bounds == Bounds():
            return free, -g * free
        weight = np.clip(free, *bounds)
        return weight, -g * free - curvature * (weight - free) ** 2

    def _heavy_enough(self, h: Sums) -> NDArray[np.bool_]:
        return np.asarray((h > 0) & (h * self._units[1] >= self._params.min_child_weight))

    def may_split(self, total: Sums) -> bool:
        return bool(self._heavy_enough(total[1] // 2))

    def cover(self, total: Sums) -> float:
        """H, as XGBoost has it."""
        return float(total[1] * self._units[1])

    def weight(self, total: Sums, bounds: Bounds) -> float:
        """That of `_fit`, without the cost of arrays."""
        (g, h), (g_unit, h_unit) = total.tolist(), self._units.tolist()
        g, h = g * g_unit, h * h_unit
        free = -g / (h + self._params.reg_lambda) if h > 0 else 0.0
        return float(min(max(free, bounds.low), bounds.high))

    def leaf(self, total: Sums, bounds: Bounds) -> float:
        return 0.0 + self._params.learning_rate * self.weight(total, bounds)

    def best(
        self, left: Sums, total: Sums, bounds: Bounds, directions: Directions | None
    ) -> tuple[float, Positions]:
        """The highest gain and the candidates that have it, or 0 if no split is worth it."""
        sides = np.array([left, total - left])
        (left_weights, right_weights), (on_left, on_right) = self._fit(sides, bounds)
        gains = on_left + on_right - self._fit(total, bounds)[1]
        allowed = np.logical_and(*self._heavy_enough(sides[..., 1]))
        allowed &= (gains > self._least_gain) & (gains >= self._params.gamma)
        if directions is not None:
            allowed &= directions * (right_weights - left_weights) >= 0
        gain = float(gains.max(initial=0, where=allowed))
        return gain, np.flatnonzero(allowed & (gains == gain))
