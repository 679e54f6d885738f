"""A party's columns as standardised features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from vfl.arrays import Floats
from vfl.data.rows import Column, Columns, Kind, Rows, is_category
from vfl.errors import InputError
from vfl.role.opening import MAX_OPENINGS
from vfl_datasets.categories import Categories

# A feature counts in these parts of its deviation.
BITS = 8
SCALE = 1 << BITS
MOST_SCORE_BITS = 28
# On one row's residual, as an integer. Their root mean square is limited, and one row of n can
# have only √n times that. HeteroLR's residuals with row weights have no such bound.
RESIDUAL_BOUND = 2**26
# The guest also opens its intercept and the loss.
MAX_FEATURES = MAX_OPENINGS - 2
# So many rows settle how narrow a column is.
_SAMPLE = 4096
# Keeps sums finite. No score holds a value that is so far out.
_FARTHEST = 2.0**100
# Integers if the features are rounded, and otherwise 32-bit floats.
Matrix = NDArray[Any]


@dataclass(frozen=True)
class Precision:
    """How features and scores are rounded."""

    # A finer score would show more of a host's columns, so a model has only the bits that it needs.
    score_bits: Annotated[int, Field(ge=BITS, le=MOST_SCORE_BITS)] = BITS
    rounds_features: bool = False
    # The deviations at which features are cut off, in a model that was fitted so.
    clip: PositiveFloat | None = None

    @property
    def limit(self) -> float:
        """On the size of a feature, in its unit."""
        return _FARTHEST if self.clip is None else self.clip * SCALE


EXACT, ROUNDED = Precision(), Precision(rounds_features=True)


@dataclass(frozen=True)
class Feature:
    column: str
    # For one-hot features. The empty text stands for a missing value, in a column of numbers too.
    category: str | None
    mean: float
    deviation: float
    # Of a category: whether training saw gaps in its column, and so learnt what they mean.
    knows_gaps: bool = True

    def values(self, column: Column) -> Floats:
        """A gap that tells nothing is the mean. An unknown category is none of the known ones."""
        values = _values(column, self.category)
        if isinstance(column, Categories) and not self.knows_gaps:
            return np.where(column.codes < 0, self.mean, values)
        return np.where(np.isnan(values), self.mean, values) if self.category is None else values

    def encode(self, column: Column, precision: Precision) -> Floats:
        return self._standardise(self.values(column), precision)

    def _standardise(self, values: Floats, precision: Precision) -> Floats:
        with np.errstate(over="ignore"):
            standard = (values - self.mean) / self.deviation * SCALE
        np.clip(standard, -precision.limit, precision.limit, out=standard)
        return np.asarray(np.rint(standard) if precision.rounds_features else standard)

    def penalty_factor(self, precision: Precision) -> float:
        """`l2` acts on what a category adds to a score, as it does on a plain 0 or 1.

        On the standardised weight alone, it would hardly restrain a rare category.
        """
        if self.category is None:
            return 1.0
        absent, present = self._standardise(np.array([0.0, 1.0]), precision).tolist()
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
        knows_gaps = not isinstance(column, Categories) or bool((column.codes < 0).any())
        for category in _categories(column):
            values = _values(column, category)
            known = values[~np.isnan(values)]
            if len(known) and known.min() < known.max():
                deviation = float(known.std() * (len(known) / len(values)) ** 0.5)
                feature = Feature(name, category, float(known.mean()), deviation, knows_gaps)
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


def encode(columns: Columns, features: Sequence[Feature], precision: Precision) -> Matrix:
    """Of the shape (features, rows), for the rows that the features were fitted to."""

    def narrowed(values: Floats) -> Matrix:
        if not precision.rounds_features:
            return values.astype(np.float32)
        return values.astype(np.int16 if np.abs(values).max() < 2**15 else np.int32)

    return np.stack([narrowed(each.encode(columns[each.column], precision)) for each in features])


def usual_spread(values: Floats) -> float:
    """How far a value usually lies from the median, if at all. Outliers do not move it.

    It is the upper quartile, or a column with two modes would seem as narrow as one of them.
    """
    some = values[:: -(-len(values) // _SAMPLE)]
    some = some[~np.isnan(some)]
    distances = np.abs(some - np.median(some)) if len(some) else some
    return float(np.quantile(distances[distances > 0], 0.75)) if distances.any() else np.inf


def _usual_spreads(columns: Columns) -> dict[str, float]:
    numbers = {name: each for name, each in columns.items() if not isinstance(each, Categories)}
    return {name: usual_spread(column) for name, column in numbers.items()}


def narrowness(rows: Rows, features: Sequence[Feature]) -> Floats:
    """By what factor a few far values have widened each feature's deviation."""
    spreads = {name: size for some in rows.survey(_usual_spreads) for name, size in some.items()}
    factors = [
        each.deviation / spreads[each.column] if each.category is None else 1 for each in features
    ]
    return np.maximum(np.array(factors, np.float64), 1)


def gradient_bound(rows: int, residual: float) -> int:
    """Bounds Xᵀd by Cauchy–Schwarz, given a bound on the root mean square of d.

    That of a standardised feature is at most 1, plus its rounding.
    """
    return int(rows * (SCALE + 1) * residual) + 1
