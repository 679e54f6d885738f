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
    columns, middle = np.ascontiguousarray(batch.T), (len(batch) - 1) // 2
    centres = np.sort(columns)[:, middle]
    columns = columns - centres[:, None]
    sizes = np.sort(np.abs(columns))
    usual, spreads = np.maximum(sizes[:, -1], 1e-300) / FEATURE_MAX, sizes[:, middle]
    if len(lost := np.flatnonzero((spreads > _SLIGHT) & (spreads < _NEGLIGIBLE * usual))):
        raise InputError(
            f"In a batch, some values of column {lost[0]} are over 65,000 times its usual spread, "
            "so that rounding would take the others. Take its logarithm, or clip it."
        )
    units = np.array([_unit_for(*column) for column in zip(sizes, usual, strict=True)])
    integers, coarse = (
        np.rint(columns / each[:, None]).astype(np.int64) for each in (units, usual)
    )
    return Features(centres, units, integers, coarse, spreads)


def _unit_for(sorted_sizes: Floats, usual: float) -> float:
    """Outliers may get no gradient, as behind a ReLU, so the other rows must hold by themselves.

    Where they are over a quarter of the rows, the others get what a standardised column would.
    """
    sizes = sorted_sizes[np.searchsorted(sorted_sizes, _NEGLIGIBLE * usual) :]
    if not len(sizes):
        return usual
    quartile, upper = (sizes[len(sizes) * each // 4] / _ENOUGH_UNITS for each in (1, 3))
    return float(min(usual, upper, max(quartile, 1 / _ENOUGH_UNITS)))


def halvings_for_sums(gradient: Floats) -> NDArray[np.int64]:
    """How often to halve each output's unit, given the gradient in that unit.

    A few heavy rows may be zero in a column, so the others must hold by themselves. The mean
    integer stays under `GRADIENT_MAX` all the same.
    """
    sizes = np.sort(np.abs(gradient), axis=0)
    light = sizes[: len(sizes) - len(sizes) // 50]
    typical, losses = light.mean(axis=0), np.abs(np.rint(light) - light).mean(axis=0)
    needed = _ENOUGH_UNITS.bit_length() - np.frexp(typical)[1]
    room = GRADIENT_MAX.bit_length() - 2 - np.frexp(sizes.mean(axis=0))[1]
    halvings = np.clip(np.minimum(needed, room), 0, np.iinfo(np.uint8).max)
    return np.where(losses > _TOLERATED_LOSS * typical, halvings, 0)


def bound_of_sums(integers: NDArray[np.int64], is_halved: bool) -> int:
    """On a row of these times an output's gradient, of which the largest or the mean is bounded.

    It sets the time that an opening takes, so it is the usual one times a power of two.
    """
    sizes = np.abs(integers) if is_halved else np.abs(integers).mean(axis=1)
    doublings = max(0, math.ceil(math.log2(sizes.max() / FEATURE_MAX)))
    return int(integers.shape[1]) * FEATURE_MAX * GRADIENT_MAX << doublings
