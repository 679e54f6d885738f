"""Finds features that together single out a few rows, such as two that differ in one row.

If a combination of the features is constant but for k rows, those rows' leverages add up to at
least 1. So the rows of high leverage are set aside. A feature that the earlier ones explain on all
other rows leaves a remainder on those rows alone, and no sum of remainders may cover only a few.
"""

import numpy as np

from vfl.arrays import Floats, Positions
from vfl.linear.matrix import BatchMatrix, blocks_of

# Below 1/9, since wide tables get only an estimate of the leverage, from so many axes.
_HIGH_LEVERAGE, _AXES = 0.06, 32
# A row that differs by little shows only once those that differ by much are set aside.
_PASSES = 4
_MOST_IN_A_PASS = 1000
# A remainder of this variance is lost in the rounding of a gradient's features.
_ROUNDING = 1e-5
# A difference of under so many deviations is not told from that rounding.
_VISIBLE = 0.03
# Where the other rows leave less, so many times their remainder shows, down to so many deviations.
_TIMES, _FAINTEST = 10, 2e-4
# Sums of squares are exact to this share.
_NONE = 1e-12


def _suspects(x: BatchMatrix, part: slice, gram: Floats) -> tuple[Floats, Floats]:
    """The rows of high leverage with a constant in front, and the `gram` of the other rows."""
    found: Positions = np.empty(0, np.int64)
    values = [np.empty((len(gram), 0))]
    for _ in range(_PASSES):
        centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
        sizes, axes = np.linalg.eigh(centred)
        is_real = sizes > _NONE * x.rows
        axes = (axes[:, is_real] / np.sqrt(sizes[is_real])).T
        if len(axes) > _AXES:
            mix = np.random.RandomState(0).normal(size=(_AXES, len(axes)))
            axes = mix @ axes / np.sqrt(_AXES)
        leverage = x.lengths(part, axes)
        leverage[found] = 0
        high = np.flatnonzero(leverage > _HIGH_LEVERAGE)
        most = min(x.rows // (3 * _PASSES), _MOST_IN_A_PASS)
        if not len(high := np.sort(high[np.argsort(-leverage[high], kind="stable")[:most]])):
            break
        values.append(np.vstack([np.ones(len(high)), x.pick(part, high)]))
        found, gram = np.append(found, high), gram - values[-1] @ values[-1].T
    return np.hstack(values), gram


def _remainders(values: Floats, gram: Floats, rows: int, few: int) -> dict[int, Floats]:
    """By feature, what is left on the suspects where nothing is left on the other rows.

    It is in a unit of which more than 1 would show in a gradient.
    """
    values, gram, remainders = values.copy(), gram.copy(), {}
    for at in range(len(gram)):
        if at == 1:
            variances, is_far = np.diag(gram).copy(), np.abs(values) > _VISIBLE
        left = gram[at, at]
        if at == 0 or left > max(min(_ROUNDING * rows, variances[at] / 1000), _NONE * rows):
            shares = gram[at + 1 :, at] / left
            gram[at + 1 :, at + 1 :] -= np.outer(shares, gram[at, at + 1 :])
            values[at + 1 :] -= np.outer(shares, values[at])
        # A column that its own outliers outweigh needs no other to do so, and the model needs it.
        elif variances[at] > _NONE * rows or is_far[at].sum() >= few:
            visible = np.clip(_TIMES * np.sqrt(max(left, 0) / rows), _FAINTEST, _VISIBLE)
            remainders[at - 1] = values[at] / visible
    return remainders


def _sparse(remainders: dict[int, Floats], few: int) -> list[int]:
    """By Gauss and Jordan's elimination, which leaves each vector on as few rows as it can."""
    basis: dict[int, Floats] = {}
    found = []
    for feature, vector in remainders.items():
        for row, other in basis.items():
            vector = vector - vector[row] / other[row] * other
        if abs(vector[row := int(np.abs(vector).argmax())]) <= 1:
            continue
        wider = {at: other - other[row] / vector[row] * vector for at, other in basis.items()}
        wider[row] = vector
        if any(np.count_nonzero(np.abs(each) > 1) < few for each in wider.values()):
            found.append(feature)
        else:
            basis = wider
    return found


def telling_features(x: BatchMatrix, width: int, few: int) -> set[int]:
    """The features to drop, so that no combination singles out under `few` of these rows."""
    found = set[int]()
    if width < 2 or x.rows < 4 * width:
        return found
    sums = x.product(np.ones(x.rows))
    for part in blocks_of(width):
        gram = np.block([[x.rows, sums[part]], [sums[part, None], x.gram(part) * x.rows]])
        values, rest = _suspects(x, part, gram)
        if values.size:
            found |= {
                part.start + at for at in _sparse(_remainders(values, rest, x.rows, few), few)
            }
    return found
