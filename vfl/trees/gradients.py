"""One tree's (g, h) in fixed point, and the gains that follow from sums of them."""

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data.histograms import Sums
from vfl.role import keys
from vfl.role.context import Site
from vfl.trees.monotone import Bounds, Directions
from vfl.trees.params import TreeParams

# (g, h) have 16 fractional bits, and are at most 1 in size.
SCALE = 2**16


def require_room(site: Site, rows: int) -> None:
    """Refuses a job whose key has no room for the sums of so many rows."""
    keys.require_room(site.job.backend, rows * SCALE, "use fewer rows")


def _largest(values: Floats) -> float:
    largest = float(np.abs(values).max())
    return largest if largest > 1e-150 else 1.0


class Gradients:
    """The scales that bring g and h within the public bound are the guest's secret."""

    def __init__(
        self, params: TreeParams, g: Floats, h: Floats, weights: Floats, bounded: bool
    ) -> None:
        """`bounded` says that g and h are at most 1 in size, before the weights."""
        self._params = params
        g_scale = _largest(weights if bounded else g * weights)
        h_scale = _largest(weights if bounded else h * weights)
        self._units = np.array([g_scale, h_scale]) / SCALE
        weighted = np.stack([g * weights, h * weights], axis=1)
        self.pairs: Sums = np.rint(weighted / self._units).astype(np.int64)
        # XGBoost's least gain, scaled down with small targets.
        self._least_gain = 1e-6 * min(1.0, g_scale**2)

    def total(self, rows: Positions) -> Sums:
        # numpy sums a long axis beside a short one slowly.
        return np.array([lane.sum() for lane in self.pairs.take(rows, axis=0).T])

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
        return float(self._fit(total, bounds)[0])

    def leaf(self, total: Sums, bounds: Bounds) -> float:
        return 0.0 + self._params.learning_rate * self.weight(total, bounds)

    def best(
        self, left: Sums, total: Sums, bounds: Bounds, directions: Directions | None
    ) -> tuple[float, Positions]:
        """The highest gain and the candidates that have it, or 0 if no split is worth it."""
        right = total - left
        left_weights, on_left = self._fit(left, bounds)
        right_weights, on_right = self._fit(right, bounds)
        gains = on_left + on_right - self._fit(total, bounds)[1]
        allowed = self._heavy_enough(left[:, 1]) & self._heavy_enough(right[:, 1])
        allowed &= (gains > self._least_gain) & (gains >= self._params.gamma)
        if directions is not None:
            allowed &= directions * (right_weights - left_weights) >= 0
        gain = float(gains.max(initial=0, where=allowed))
        return gain, np.flatnonzero(allowed & (gains == gain))
