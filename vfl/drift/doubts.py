"""Single values that are scored, but with a warning for their rows."""

from collections.abc import Callable
from math import sqrt
from typing import NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Column, Columns
from vfl.drift.baseline import Baseline
from vfl.drift.profiles import CategoryProfile, NumberProfile
from vfl.errors import listing
from vfl_datasets.categories import Categories
from vfl_datasets.errors import quote

# A number is far out at this many times the distance from training's middle to its end.
_FAR = 2
# Numbers kept well away from 0 if the least was this share of the middle.
_AWAY = 0.01
MOST_ROWS = 20


class Doubt(NamedTuple):
    column: str
    rows: Positions
    # About the first of the rows.
    problem: str

    def text(self, name_of: Callable[[int], str]) -> str:
        first, *others = self.rows.tolist()
        names = [*map(name_of, others[:MOST_ROWS]), *[""] * len(others[MOST_ROWS:])]
        more = f" The like holds for {listing(names, MOST_ROWS)}." if others else ""
        return f"{name_of(first)}, column {self.column!r}: {self.problem}{more}"


def unknown_categories(name: str, column: Categories, known: CategoryProfile) -> list[Doubt]:
    strangers = known.strangers(column.names)
    # The code of a missing value, −1, picks the last entry.
    is_unknown = np.array([each in strangers for each in column.names] + [False])
    if not len(rows := np.flatnonzero(is_unknown[column.codes])):
        return []
    category = quote(column.names[column.codes[rows[0]]])
    problem = f"the category {category} is not known from training. Check its spelling."
    return [Doubt(name, rows, problem)]


def other_sign(name: str, column: Floats, had_sign: bool) -> Doubt:
    """For a column that has gained or lost its % sign."""
    change = "lacks the % sign that it had" if had_sign else "has a % sign, which it lacked"
    problem = f"the value {change} in training, and 5% is read as 0.05. Write it as it was then."
    return Doubt(name, np.flatnonzero(np.abs(column) > 0), problem)


def _shrunk(end: float, middle: float) -> float:
    """Too far toward 0. The nearer the numbers came to it in training, the further they may go."""
    return end * min(1 / _FAR, sqrt(end / middle))


def _limits(known: NumberProfile, is_date: bool) -> tuple[float, float]:
    if not known.edges:
        return -np.inf, np.inf
    least, middle, most = known.edges[0], float(np.median(known.edges)), known.edges[-1]
    low, high = middle - _FAR * (middle - least), middle + _FAR * (most - middle)
    if least > _AWAY * middle > 0:
        low = max(low, _shrunk(least, middle))
    if most < _AWAY * middle < 0:
        high = min(high, _shrunk(most, middle))
    return low, np.inf if is_date else max(high, known.end_of_calendar() or high)


class Doubts:
    """About the columns that a model uses."""

    def __init__(self, baseline: Baseline) -> None:
        self._offset, self._limits = baseline.offset, dict[str, tuple[float, float]]()
        # The columns in which training saw no gap.
        self.complete: set[str] = set()
        for name, (trained, *others) in baseline.samples.items():
            if not trained.counts[-1]:
                self.complete.add(name)
            if isinstance(widest := [trained, *others][-1], NumberProfile):
                self._limits[name] = _limits(widest, name in baseline.dates)

    def first_gaps(self, columns: Columns) -> list[Doubt]:
        names = [name for name in columns if name in self.complete]
        problem = "the value is missing, as it never was in training, so it counts as neutral."
        found = _rows_of(_are_gaps(columns, names), names)
        return [Doubt(name, rows, problem) for name, rows in found.items()]

    def far_numbers(self, columns: Columns) -> list[Doubt]:
        if not (names := [name for name in columns if name in self._limits]):
            return []
        numbers = np.array([columns[name] for name in names])
        limits = np.array([self._limits[name] for name in names])
        found = _rows_of((numbers < limits[:, :1]) | (numbers > limits[:, 1:]), names)
        problem = "the value is far outside the range that it had in training. Check its unit."
        return [Doubt(name, rows, problem) for name, rows in found.items()]

    def odd_offsets(self, offsets: Floats) -> list[Doubt]:
        if (offset := self._offset) is None:
            return []
        (low, high), cure = _limits(offset.known, False), "Check its unit."
        if offset.is_logarithm:
            # Years of cover lie only a little above their logarithms.
            high, cure = offset.known.edges[-1], "Give the logarithm of the exposure."
        rows = np.flatnonzero((offsets < low) | (offsets > high))
        problem = f"the offset is outside the range that it had in training. {cure}"
        return [Doubt(offset.name, rows, problem)] if len(rows) else []


def _are_gaps(columns: Columns, names: list[str]) -> Bits:
    def values(column: Column) -> Floats:
        if isinstance(column, Categories):
            return np.where(column.codes < 0, np.nan, 0)
        return column

    return np.isnan([values(columns[name]) for name in names])


def _rows_of(is_odd: Bits, names: list[str]) -> dict[str, Positions]:
    """`is_odd` has the shape (columns, rows), so that a request costs few calls."""
    if not is_odd.any():
        return {}
    return {names[at]: np.flatnonzero(is_odd[at]) for at in np.flatnonzero(is_odd.any(axis=1))}
