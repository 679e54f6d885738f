"""Pairs such as (g, h) in fixed point, with as many digits of 16 bits as their rows need.

The scale follows the largest value, and stays with the guest. One digit does for most data. Beside
an outlier or a heavy weight it would round the usual rows away, so those get a second or a third.
Each digit travels and is summed apart, which keeps every sum short enough to decrypt.
"""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from vfl.arrays import Floats, Integers, Positions
from vfl.data.rows import Rows
from vfl.errors import InputError
from vfl.metrics import or_ones
from vfl.objectives import Objective

_BITS, _MOST_DIGITS = 16, 3
# No digit is larger in size.
SCALE = 2**_BITS
Digits = Annotated[int, Field(ge=1, le=_MOST_DIGITS)]
# Floats hold sums of so many bits exactly.
_SUM_BITS = 52
# Rounding may move a leaf by the first share of a small residual, or of 1 if margins are
# logarithms. It should not move one by the second, which already tips close choices of a split.
_MOST_ERROR, _FINE_ERROR = 2**-7, 2**-9
_WEIGHT_ERROR = 2**-12


class Fixed(NamedTuple):
    # Of the shape (rows, 2).
    pairs: Integers
    # What one step of the integers is worth, in each lane.
    units: Floats
    digits: int

    def total(self, rows: Positions | None = None) -> Integers:
        """Of these rows, or of all."""
        pairs = self.pairs if rows is None else self.pairs.take(rows, axis=0)
        # numpy sums a long axis beside a short one slowly.
        return np.array([lane.sum() for lane in pairs.T])

    def digit(self, place: int, rows: slice) -> Integers:
        """Counted from the lowest. Only the highest has a sign."""
        shifted = self.pairs[rows] >> _BITS * place
        return shifted if place == self.digits - 1 else shifted % SCALE


def join(sums: Integers) -> Integers:
    """From sums of the shape (count, digits, 2)."""
    return np.asarray((sums << _BITS * np.arange(sums.shape[1])[:, None]).sum(axis=1))


def _largest(values: Floats) -> float:
    largest = float(max(values.max(), -values.min()))
    return largest if largest > 1e-150 else 1.0


def _round(lanes: Floats, largest: Floats, digits: int) -> tuple[Fixed, Floats]:
    """Also the size of each value's error."""
    # One array serves all steps, since fresh memory costs more than the arithmetic.
    work = np.abs(lanes)
    room = _SUM_BITS - np.ceil(np.log2(np.maximum(work.sum(axis=1) / largest, 1)))
    units = largest / 2 ** np.minimum(_BITS * digits, room)
    np.rint(np.divide(lanes, units[:, None], out=work), out=work)
    pairs = np.empty(lanes.shape[::-1], np.int64)
    pairs[:, 0], pairs[:, 1] = work
    work *= units[:, None]
    work -= lanes
    return Fixed(pairs, units, digits), np.abs(work, out=work)


def _excess(errors: Floats, residual: float, allowed: Floats) -> float:
    """Of the worst set of rows, in g or in h."""
    excess = errors / np.array([[residual], [1]])
    excess -= allowed
    return max(float(lane.sum()) for lane in np.maximum(excess, 0, out=excess))


class Rounding:
    """For the gradients of these rows, whose sums of h will have `ridge` added."""

    def __init__(self, objective: Objective, rows: Rows, weights: Floats, ridge: float) -> None:
        self._objective, self._spread = objective, 1.0
        usual = self._usual_weight = float(np.median(weights[weights > 0]))
        # Where h is next to nothing, all errors together may come to a quarter of a row.
        self._slack = float(np.clip(ridge, usual / 1000, usual)) / 4
        if not objective.has_log_margins:
            labels = (rows.labels - rows.offsets[:, 0])[weights > 0]
            distances = np.abs(labels - np.median(labels))
            self._spread = float(np.median(distances[distances > 0])) if distances.any() else 1.0

    def _small_residual(self, g: Floats, weights: Floats) -> float:
        """It is small even if only a tenth of the rows that have weight have such."""
        if self._objective.has_log_margins or not len(g := g[weights > 0]):
            return 1.0
        tenth = np.partition(np.abs(g), len(g) // 10)[len(g) // 10]
        return float(np.clip(4 * tenth, self._spread / 10_000, self._spread))

    def gradients(self, g: Floats, h: Floats, weights: Floats, digits: int | None = None) -> Fixed:
        """With these `digits`, or else with as few as will do.

        A leaf is a sum of g over one of h, so each row's errors are held against its h.
        """
        lanes, bounded = np.stack([g, h]) * weights, self._objective.bounded
        largest = np.array([_largest(weights if bounded else lane) for lane in lanes])
        if not self._objective.has_log_margins:
            # Whole weights then stay whole, so that none falls just short of `min_child_weight`.
            largest[1] = 2 ** np.ceil(np.log2(largest[1]))
        if digits is not None:
            return _round(lanes, largest, digits)[0]
        residual, step = self._small_residual(g, weights), self._usual_weight / SCALE
        most = _MOST_ERROR * lanes[1]
        fine = np.minimum(most, _FINE_ERROR * lanes[1] + 4 * step)
        for count in range(1, _MOST_DIGITS + 1):
            fixed, errors = _round(lanes, largest, count)
            if _excess(errors, residual, fine) <= min(self._slack, len(g) * step):
                return fixed
        if _excess(errors, self._spread, most) > self._slack:
            raise _too_uneven()
        return fixed


def weights_by_class(rows: Rows) -> Fixed:
    """A negative row has its weight in the first lane, and a positive one in the second."""
    lanes = np.stack([1 - rows.labels, rows.labels]) * or_ones(rows.weights, len(rows))
    usual = np.array([np.median(lane[lane > 0]) for lane in lanes])[:, None]
    for digits in range(1, _MOST_DIGITS + 1):
        fixed, errors = _round(lanes, lanes.max(axis=1), digits)
        if np.all(errors <= _WEIGHT_ERROR * usual):
            return fixed
    raise _too_uneven()


def _too_uneven() -> InputError:
    return InputError(
        f"Some rows' labels, weights or offsets are so large that {_BITS * _MOST_DIGITS} bits "
        "cannot hold them beside those of the usual rows. Look for a stand-in such as "
        "999999999999999 in those columns, and mend or remove its rows, or cap the weights."
    )
