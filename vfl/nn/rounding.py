"""Features and gradients as integers. Each column gets a finer unit where the usual one fails."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.errors import InputError

Floats = NDArray[np.float64]
# The largest integers that stand for a feature and for a gradient, unless there are outliers.
FEATURE_MAX, GRADIENT_MAX = 255, 2**13
# In usual units, the values that are too far below their column's largest to be kept.
_NEGLIGIBLE = FEATURE_MAX / 2**16
# A spread under this is noise to a network's input.
_SLIGHT = 2.0**-10
_TOLERATED_LOSS = 0.01
# The units in a typical value at which rounding cannot take more than that.
_ENOUGH_UNITS = 64


class Features(NamedTuple):
    """A row for each column, which is its centre plus its integers times its unit."""

    centres: Floats
    units: Floats
    integers: NDArray[np.int64]
    # The integers at the usual unit, on which only the values that stand out are not zero.
    coarse: NDArray[np.int64]
    # Each column's median distance from its centre.
    spreads: Floats


def round_features(batch: Floats) -> Features:
    centres = np.quantile(batch, 0.5, axis=0, method="lower")
    columns = (batch - centres).T
    usual = np.maximum(np.abs(columns).max(axis=1), 1e-300) / FEATURE_MAX
    scaled, spreads = columns / usual[:, None], np.median(np.abs(columns), axis=1)
    if len(lost := np.flatnonzero((spreads > _SLIGHT) & (spreads < _NEGLIGIBLE * usual))):
        raise InputError(
            f"In a batch, some values of column {lost[0]} are over 65,000 times its usual spread, "
            "so that rounding would take the others. Take its logarithm, or clip it."
        )
    halvings = np.array([_halvings_for_most(np.abs(column)) for column in scaled])
    integers = np.rint(np.ldexp(scaled, halvings[:, None])).astype(np.int64)
    coarse = np.rint(scaled).astype(np.int64)
    return Features(centres, np.ldexp(usual, -halvings), integers, coarse, spreads)


def _halvings_for_most(sizes: Floats) -> int:
    """Outliers may get no gradient, as behind a ReLU, so the other rows must hold by themselves."""
    sizes, halvings = sizes[sizes >= _NEGLIGIBLE], 0
    while len(sizes) and np.median(np.abs(np.rint(sizes) - sizes) / sizes) > _TOLERATED_LOSS:
        sizes, halvings = 2 * sizes, halvings + 1
    return halvings


def halvings_for_sums(gradient: Floats) -> NDArray[np.int64]:
    """How often to halve each output's unit, given the gradient in that unit.

    The mean integer stays far under `GRADIENT_MAX`, so a sum over rows needs no more range.
    """
    sizes, losses = np.abs(gradient).mean(axis=0), np.abs(np.rint(gradient) - gradient).mean(axis=0)
    needed = [math.frexp(_ENOUGH_UNITS)[1] - math.frexp(size)[1] for size in sizes]
    return np.where(losses > _TOLERATED_LOSS * sizes, np.minimum(needed, 255), 0)
