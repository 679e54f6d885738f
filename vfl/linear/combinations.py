"""Finds features that together single out a few customers, such as two that differ in one row.

If a combination of the features is constant but for k rows, those rows' leverages add up to at
least 1. So the rows of high leverage are set aside. A feature that the earlier ones explain on all
other rows leaves a remainder on those rows alone, and no sum of remainders may cover only a few.
A customer's rows count as one, with the sum of their leverages.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.headcount import Headcount
from vfl.linear.matrix import BatchMatrix, blocks_of

# Below 1/9, since wide tables get only an estimate of the leverage, from so many axes.
_HIGH_LEVERAGE, _AXES = 0.06, 32
_FULL_LEVERAGE = 0.95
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


def _highest(leverage: Floats, most: int) -> Positions:
    high = np.flatnonzero(leverage > _HIGH_LEVERAGE)
    return np.sort(high[np.argsort(-leverage[high], kind="stable")[:most]])


def _grams(x: BatchMatrix, width: int) -> Iterator[tuple[slice, Floats]]:
    """For each block of features, with a constant before them."""
    sums = x.product(np.ones(x.rows))
    for part in blocks_of(width):
        yield part, np.block([[x.rows, sums[part]], [sums[part, None], x.gram(part) * x.rows]])


def _axes(gram: Floats, rows: int) -> Floats:
    """Along these, a row's squared length is its leverage."""
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    sizes, axes = np.linalg.eigh(centred)
    is_real = sizes > _NONE * rows
    return np.asarray((axes[:, is_real] / np.sqrt(sizes[is_real])).T)


def count_singled_out(x: BatchMatrix, customers: Headcount, width: int) -> int:
    """The customers for each of whom some combination is constant on nearly all other rows."""
    found = 0
    for part, gram in _grams(x, width):
        leverage = x.lengths(part, _axes(gram, x.rows))
        if customers.numbers is not None:
            leverage = np.asarray(np.bincount(customers.numbers, leverage), np.float64)
        found += int(np.count_nonzero(leverage > _FULL_LEVERAGE))
    return found


def _suspects(
    x: BatchMatrix, customers: Headcount, part: slice, gram: Floats
) -> tuple[Positions, Floats, Floats]:
    """The rows of high leverage, their values after a constant, and the others' `gram`."""
    found: Positions = np.empty(0, np.int64)
    values = [np.empty((len(gram), 0))]
    for _ in range(_PASSES):
        axes = _axes(gram, x.rows)
        if len(axes) > _AXES:
            mix = np.random.RandomState(0).normal(size=(_AXES, len(axes)))
            axes = mix @ axes / np.sqrt(_AXES)
        leverage = x.lengths(part, axes)
        most = min(customers.total // (3 * _PASSES), _MOST_IN_A_PASS)
        if (numbers := customers.numbers) is None:
            leverage[found] = 0
            high = _highest(leverage, most)
        else:
            # That of the constant counts too, since a few customers may have most of the rows.
            leverage = np.asarray(np.bincount(numbers, leverage + 1 / gram[0, 0]), np.float64)
            leverage[numbers[found]] = 0
            high = np.flatnonzero(np.isin(numbers, _highest(leverage, most)))
        if not len(high):
            break
        values.append(np.vstack([np.ones(len(high)), x.pick(part, high)]))
        found, gram = np.append(found, high), gram - values[-1] @ values[-1].T
    return found, np.hstack(values), gram


def _remainders(
    values: Floats, gram: Floats, rows: int, are_few: Callable[[Bits], bool]
) -> dict[int, Floats]:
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
        elif variances[at] > _NONE * rows or not are_few(is_far[at]):
            visible = np.clip(_TIMES * np.sqrt(max(left, 0) / rows), _FAINTEST, _VISIBLE)
            remainders[at - 1] = values[at] / visible
    return remainders


def _sparse(remainders: dict[int, Floats], are_few: Callable[[Bits], bool]) -> list[int]:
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
        if any(are_few(np.abs(each) > 1) for each in wider.values()):
            found.append(feature)
        else:
            basis = wider
    return found


def _are_under(few: int, customers: Headcount, rows: Bits) -> bool:
    return customers.among(rows) < few


def telling_features(x: BatchMatrix, customers: Headcount, width: int, few: int) -> set[int]:
    """The features to drop, so that no combination singles out under `few` of the customers."""
    found = set[int]()
    if width < 2 or customers.total < 4 * width:
        return found
    for part, gram in _grams(x, width):
        rows, values, rest = _suspects(x, customers, part, gram)
        if values.size:
            are_few = partial(_are_under, few, customers.take(rows))
            remainders = _remainders(values, rest, x.rows, are_few)
            found |= {part.start + at for at in _sparse(remainders, are_few)}
    return found
