"""A party's columns as standardised fixed-point features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats
from vfl.data.rows import Column, Columns, Kind, Rows, is_category
from vfl.errors import InputError
from vfl.role.opening import MAX_OPENINGS
from vfl_datasets.categories import Categories

# Features and scores have 8 fractional bits.
SCALE = 256
CLIP = 8 * SCALE
# On one row's residual, as an integer. Their root mean square is limited, and one row of n can
# have only √n times that. HeteroLR's residuals with row weights have no such bound.
RESIDUAL_BOUND = 2**26
# The guest also opens its intercept and the loss.
MAX_FEATURES = MAX_OPENINGS - 2
Matrix = NDArray[np.int16]


@dataclass(frozen=True)
class Feature:
    column: str
    # For one-hot features. The empty text stands for a missing value, in a column of numbers too.
    category: str | None
    mean: float
    deviation: float

    def encode(self, column: Column) -> Matrix:
        """A missing number becomes the mean, and an unknown category is none of the known ones."""
        return self._standardise(_values(column, self.category))

    def _standardise(self, values: Floats) -> Matrix:
        with np.errstate(over="ignore"):
            standard = (values - self.mean) / self.deviation * SCALE
        return np.rint(np.clip(np.nan_to_num(standard), -CLIP, CLIP)).astype(np.int16)

    @property
    def penalty_factor(self) -> float:
        """`l2` acts on what a category adds to a score, as it does on a plain 0 or 1.

        On the standardised weight alone, it would hardly restrain a rare category.
        """
        if self.category is None:
            return 1.0
        absent, present = self._standardise(np.array([0.0, 1.0])).tolist()
        return float(((present - absent) / SCALE) ** 2)

    def marks_gaps_in_numbers(self, kinds: Mapping[str, Kind]) -> bool:
        return self.category == "" and not is_category(kinds[self.column])


def _values(column: Column, category: str | None) -> Floats:
    if not isinstance(column, Categories):
        return column if category is None else np.isnan(column).astype(np.float64)
    codes = column.recode([category or ""], other=-1, missing=-1 if category else 0)
    return np.asarray(codes == 0, np.float64)


def _categories(column: Column) -> list[str | None]:
    if not isinstance(column, Categories):
        # Filled with its mean, a column of one value would be constant. Only its gaps can tell.
        known = column[~np.isnan(column)]
        return [""] if len(known) and known.min() == known.max() else [None]
    return [*(name for name, count in zip(column.names, column.counts(), strict=True) if count), ""]


def fit_features(columns: Columns) -> list[Feature]:
    """Those that vary."""
    features = []
    for name, column in columns.items():
        for category in _categories(column):
            values = _values(column, category)
            known = values[~np.isnan(values)]
            if len(known) and known.min() < known.max():
                deviation = float(known.std() * (len(known) / len(values)) ** 0.5)
                feature = Feature(name, category, float(known.mean()), deviation)
                if deviation > 0:
                    features.append(feature)
    return features


def require_few(features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(f"The columns make over {MAX_FEATURES} features. List some under `drop`.")


def guest_features(rows: Rows) -> list[Feature]:
    features: list[Feature] = []
    for more in rows.survey(fit_features):
        features += more
        require_few(len(features))
    return features


def encode(columns: Columns, features: Sequence[Feature]) -> Matrix:
    """Of the shape (features, rows)."""
    return np.stack([feature.encode(columns[feature.column]) for feature in features])


def gradient_bound(rows: int, residual: float) -> int:
    """Bounds Xᵀd by Cauchy–Schwarz, given a bound on the root mean square of d.

    That of a standardised feature is at most 1, plus its rounding.
    """
    return int(rows * (SCALE + 1) * residual) + 1
