"""How a party's columns, and the guest's scores, were distributed in training.

A profile holds counts in a few bins. No edge is a row's value, and no category of a single row is
named. The last count is that of the gaps.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from math import ceil, floor, log10, sqrt
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, NonNegativeInt, model_validator

from vfl.arrays import Floats
from vfl.data.bins import bins_of, edges_among
from vfl.data.headcount import Headcount
from vfl.data.rows import Column, Columns, Rows
from vfl.data.target import Target
from vfl_datasets.categories import Categories
from vfl_datasets.table import fold

_BINS = 10
# A category with this share of the rows, and at least this many customers, has a bin of its own.
_COMMON_SHARE, _COMMON_CUSTOMERS = 0.02, 10
# One with fewer is not named at all.
_KNOWN_CUSTOMERS = 2
# It leaves only a mark, which is so short that one of this many other names fits some mark too.
_NAMES_FOR_A_MARK = 50
# Dates that are written as numbers: years, years with months, those with days, and the Unix time
# of this century in seconds and in milliseconds.
_CALENDARS = (
    *((1900, 2100), (1900_01, 2100_12), (1900_01_01, 2100_12_31)),
    *((946_684_800 * unit, 4_102_444_800 * unit) for unit in (1, 1000)),
)


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _between(low: float, high: float) -> float:
    """A round number in the middle half of a gap, where storing as float32 moves no row past it."""
    middle, leeway = (low + high) / 2, (high - low) / 4
    if not leeway > 0:
        return high
    return round(middle, -floor(log10(2 * leeway))) + 0.0


def _edges(distinct: Floats, counts: NDArray[np.intp]) -> list[float]:
    """The deciles, within a fence on either side of all the values."""
    if not len(distinct):
        return []
    starts = distinct.searchsorted(edges_among(distinct, counts, _BINS))
    least, most = float(distinct[0]), float(distinct[-1])
    margin = max((most - least) / 10, abs(most) / 10**5) or 1
    # A fence stays on its side of 0, so that it also sees values that have shrunk.
    below, above = (min(margin, abs(end) / 2) or margin for end in (least, most))
    return [
        _between(least - below, least),
        *(_between(float(distinct[at - 1]), float(distinct[at])) for at in starts),
        _between(most, most + above),
    ]


def _count_numbers(edges: list[float], column: Floats) -> list[int]:
    """Between the edges, and last the gaps."""
    found = bins_of(column, np.array(edges, np.float64))
    gaps, *counts = np.bincount(found, minlength=len(edges) + 2).tolist()
    return [*counts, gaps]


class NumberProfile(_Part):
    edges: list[float]
    counts: list[NonNegativeInt]

    @model_validator(mode="after")
    def _has_all_counts(self) -> NumberProfile:
        if len(self.counts) != len(self.edges) + 2:
            raise ValueError("Each bin needs a count.")
        return self

    @classmethod
    def fit(cls, column: Floats) -> NumberProfile:
        # One copy is sorted, with the gaps last, as further copies would take most of the time.
        numbers = (ordered := np.sort(column))[: ordered.searchsorted(np.nan)]
        starts = np.flatnonzero(np.r_[len(numbers) > 0, numbers[1:] != numbers[:-1]])
        edges = _edges(numbers[starts], np.diff(starts, append=len(numbers)))
        bounds = [0, *numbers.searchsorted(edges), len(numbers), len(column)]
        return cls(edges=edges, counts=np.diff(bounds).tolist())

    def count(self, column: Floats) -> list[int]:
        return _count_numbers(self.edges, column)

    def end_of_calendar(self) -> int | None:
        """The last of their kind, if the numbers look like dates, such as 202501."""
        low, high = (self.edges[0], self.edges[-1]) if self.edges else (0, 0)
        return next((last for first, last in _CALENDARS if first <= low and high <= last), None)


def tally(column: Categories) -> tuple[dict[str, int], int]:
    """The rows of each category that occurs, and the gaps."""
    counts = zip(column.names, column.counts().tolist(), strict=True)
    return {name: rows for name, rows in counts if rows}, int((column.codes < 0).sum())


def _count_categories(common: list[str], found: Mapping[str, int], gaps: int) -> list[int]:
    """All but the common ones share bins by a hash, which is the same whatever the sample."""
    places = {name: at for at, name in enumerate(common)}
    counts = [0] * (len(common) + _BINS)
    for name, rows in found.items():
        counts[places.get(name, len(common) + zlib.crc32(name.encode()) % _BINS)] += rows
    return [*counts, gaps]


def _mark(name: str, marks: int) -> int:
    return zlib.crc32(fold(name).encode()) % (_NAMES_FOR_A_MARK * marks)


class CategoryProfile(_Part):
    common: list[str]
    # The other known categories.
    rare: list[str]
    counts: list[NonNegativeInt]
    # The rows whose category would be unknown had their customer been left out. As large a share of
    # new rows is expected to be unknown (Good and Turing's estimate).
    scarce: NonNegativeInt
    # One for each category that is not named.
    marks: list[NonNegativeInt] = []

    @model_validator(mode="after")
    def _has_all_counts(self) -> CategoryProfile:
        if len(self.counts) != len(self.common) + _BINS + 1:
            raise ValueError("Each bin needs a count.")
        return self

    @classmethod
    def fit(
        cls, found: Mapping[str, int], gaps: int, customers: Mapping[str, int] | None = None
    ) -> CategoryProfile:
        """Each category's rows, and its `customers` if they are fewer."""
        customers, common_from = customers or found, _COMMON_SHARE * (sum(found.values()) + gaps)
        named = [name for name in found if customers[name] >= _KNOWN_CUSTOMERS]
        unnamed = [name for name in found if customers[name] < _KNOWN_CUSTOMERS]
        common = [
            name
            for name in named
            if found[name] >= common_from and customers[name] >= _COMMON_CUSTOMERS
        ]
        return cls(
            common=common,
            rare=[name for name in named if name not in common],
            counts=_count_categories(common, found, gaps),
            scarce=sum(rows for name, rows in found.items() if customers[name] <= _KNOWN_CUSTOMERS),
            marks=sorted(_mark(name, len(unnamed)) for name in unnamed),
        )

    @property
    def names(self) -> set[str]:
        return {*self.common, *self.rare}

    def strangers(self, names: list[str]) -> set[str]:
        """Those that surely did not occur, not even once."""
        others, marks = set(names) - self.names, set(self.marks)
        return {name for name in others if not marks or _mark(name, len(self.marks)) not in marks}

    @property
    def most_scarce(self) -> int:
        """Scarce rows come in pairs too, so their number varies more than that of others."""
        return ceil(self.scarce + 2 * sqrt(self.scarce))

    def count(self, found: Mapping[str, int], gaps: int) -> list[int]:
        return _count_categories(self.common, found, gaps)


ColumnProfile: TypeAlias = NumberProfile | CategoryProfile


class ScoreProfile(_Part):
    """Both in the same bins. A model is surer of the rows that trained it, so the two differ."""

    train: NumberProfile
    validation: NumberProfile


class Profile(_Part):
    columns: dict[str, ColumnProfile]
    # The guest's alone: one for each column of scores.
    scores: list[ScoreProfile]


class FileProfile(_Part):
    """Of all the rows of a party's file, whether or not they matched and trained."""

    columns: dict[str, ColumnProfile]
    # The guest's alone. Classes need none.
    label: NumberProfile | None = None
    offset: NumberProfile | None = None


def count_column(known: ColumnProfile, column: Column) -> list[int]:
    if isinstance(known, CategoryProfile):
        assert isinstance(column, Categories)
        return known.count(*tally(column))
    assert not isinstance(column, Categories)
    return known.count(column)


def _fit_column(column: Column, customers: Headcount) -> ColumnProfile:
    if not isinstance(column, Categories):
        return NumberProfile.fit(column)
    if customers.numbers is None:
        return CategoryProfile.fit(*tally(column))
    return CategoryProfile.fit(
        *tally(column), tally(column[customers.once_for_each(column.codes)])[0]
    )


def _fit_columns(columns: Columns, customers: Headcount) -> dict[str, ColumnProfile]:
    return {name: _fit_column(column, customers) for name, column in columns.items()}


def profile_columns(rows: Rows, customers: Headcount | None = None) -> dict[str, ColumnProfile]:
    parts = rows.survey(_fit_columns, (customers or rows.headcount).for_tasks(rows.engine))
    return {name: each for part in parts for name, each in part.items()}


def profile_file(rows: Rows, target: Target | None, rest: Rows | None = None) -> FileProfile:
    """Of the file that the rows are from. The `rest` may be from it too."""
    whole = rows.whole_file()
    return FileProfile(
        columns=profile_columns(whole, rows.headcount_of_file(rest)),
        label=NumberProfile.fit(whole.labels) if target and not target.classes else None,
        offset=NumberProfile.fit(whole.offsets[:, 0]) if target and target.offset else None,
    )


def score_columns(scores: Floats) -> list[Floats]:
    return list(scores.T) if scores.ndim == 2 else [scores]


def profile_scores(train: Floats, validation: Floats) -> list[ScoreProfile]:
    profiles = []
    for parts in zip(score_columns(train), score_columns(validation), strict=True):
        edges = _edges(*np.unique(np.concatenate(parts), return_counts=True))
        seen, unseen = (NumberProfile(edges=edges, counts=_count_numbers(edges, x)) for x in parts)
        profiles.append(ScoreProfile(train=seen, validation=unseen))
    return profiles
