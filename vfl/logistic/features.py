"""A party's columns as standardised fixed-point features."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.errors import InputError
from vfl.party.keys import MAX_OPENINGS
from vfl.party.rows import Column, Floats, Rows
from vfl_datasets.categories import Categories

# Features and scores have 8 fractional bits.
ONE = 256
CLIP = 8 * ONE
# The guest also opens its intercept and the loss.
MAX_FEATURES = MAX_OPENINGS - 2
# Weights are rounded to this grid for scoring. Every sum is then of integers below 2⁵³, which is
# exact in any order, so a row's score does not depend on the rows around it.
_WEIGHT_GRID = 2.0**24
Integers = NDArray[np.int64]
Matrix = NDArray[np.int16]


class Feature(NamedTuple):
    column: str
    # For one-hot features. The empty text stands for a missing value.
    category: str | None
    mean: float
    deviation: float

    def encode(self, column: Column) -> Matrix:
        """A missing number becomes the mean, and an unknown category is none of the known ones."""
        with np.errstate(over="ignore"):
            standard = (_values(column, self.category) - self.mean) / self.deviation * ONE
        return np.rint(np.clip(np.nan_to_num(standard), -CLIP, CLIP)).astype(np.int16)


def _values(column: Column, category: str | None) -> Floats:
    if not isinstance(column, Categories):
        return column
    codes = column.recode([category or ""], other=-1, missing=-1 if category else 0)
    return np.asarray(codes == 0, np.float64)


def _categories(column: Column) -> list[str | None]:
    if not isinstance(column, Categories):
        return [None]
    return [*(name for name, count in zip(column.names, column.counts(), strict=True) if count), ""]


def fit_features(rows: Rows) -> list[Feature]:
    """Those that vary."""
    features = []
    for name in rows.names:
        column = rows.column(name)
        for category in _categories(column):
            values = _values(column, category)
            known = values[~np.isnan(values)]
            if len(known) and known.min() < known.max():
                deviation = float(known.std() * (len(known) / len(values)) ** 0.5)
                feature = Feature(name, category, float(known.mean()), deviation)
                if deviation > 0:
                    features.append(feature)
        if len(features) > MAX_FEATURES:
            raise InputError(
                f"The columns make over {MAX_FEATURES} features. List some under `drop`."
            )
    return features


def encode_rows(features: Sequence[Feature], rows: Rows, intercept: bool) -> Matrix:
    """A line for each feature, and with `intercept` a last line of ones."""
    matrix = np.full((len(features) + intercept, len(rows)), ONE, np.int16)
    for line, feature in zip(matrix, features, strict=False):
        line[:] = feature.encode(rows.column(feature.column))
    return matrix


def _blocks(matrix: Matrix) -> Iterator[tuple[slice, Floats]]:
    """Pieces that stay in the cache as floats."""
    step = max(256, (1 << 17) // max(1, len(matrix)))
    for start in range(0, matrix.shape[1], step):
        yield slice(start, start + step), matrix[:, start : start + step].astype(np.float64)


def partial_scores(matrix: Matrix, weights: Floats) -> Integers:
    grid, scores = np.rint(weights * _WEIGHT_GRID), np.empty(matrix.shape[1])
    for rows, block in _blocks(matrix):
        scores[rows] = grid @ block
    return np.rint(np.clip(scores / _WEIGHT_GRID, -(2.0**52), 2.0**52)).astype(np.int64)


def gram(matrix: Matrix) -> Floats:
    """XᵀX/n."""
    total = np.zeros((len(matrix), len(matrix)))
    for _, block in _blocks(matrix):
        total += block @ block.T
    return np.asarray(total / (ONE**2 * matrix.shape[1]))


def plain_product(matrix: Matrix, residuals: NDArray[Any]) -> Floats:
    """Xᵀd, exact for integer residuals."""
    total, floats = np.zeros(len(matrix)), residuals.astype(np.float64)
    for rows, block in _blocks(matrix):
        total += block @ floats[rows]
    return total
