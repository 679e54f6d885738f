"""Holds the rows to score against what is known of training.

A change must be large enough to matter, and also too large for chance at `level`, which is the
greatest chance of a false alarm for one column.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import exp, lgamma
from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Column, Columns, Rows
from vfl.drift.profiles import (
    CategoryProfile,
    ColumnProfile,
    NumberProfile,
    ScoreProfile,
    score_columns,
    tally,
)
from vfl_datasets.categories import Categories
from vfl_datasets.table import fold

# The chance that a party whose data has not changed gets any warning.
FALSE_ALARMS = 0.001
# Gaps, unknown categories and values out of range must double, and rise by this share of the rows.
_LEAST_RISE = 0.02
# A column is tested for gaps, for strange values, and for a shift.
_TESTS = 3
# From here a shift is usually called moderate, and from the second figure large.
MODERATE_PSI = 0.1
LARGE_PSI = 0.25


def psi(before: Sequence[int], now: Sequence[int]) -> float:
    """The population stability index of two samples' counts in the same bins.

    Each sample gets one more row, spread as both together are, so that an empty bin is finite.
    """
    counts = np.array([before, now], np.float64)
    counts = counts[:, counts.any(axis=0)]
    counts += counts.sum(axis=0) / counts.sum()
    p, q = counts / counts.sum(axis=1, keepdims=True)
    return float(np.sum((q - p) * np.log(q / p)))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def chance_of_rise(a: int, m: int, b: int, n: int) -> float:
    """The chance that one population gives a of m rows, and then as many as b of n.

    It bounds Fisher's one-sided test from above, so it holds for a single row too. The terms of
    that test's tail fall ever faster, which puts their sum below a geometric series.
    """
    if b * m <= a * n:
        return 1.0
    first = exp(_log_choose(m, a) + _log_choose(n, b) - _log_choose(m + n, a + b))
    ratio = a * (n - b) / ((b + 1) * (m - a + 1))
    return min(1.0, first / (1 - ratio))


def _chance_of_difference(samples: Sequence[Sequence[int]], now: Sequence[int], at: slice) -> float:
    b, n = sum(now[at]), sum(now)
    earlier = [(sum(counts[at]), sum(counts)) for counts in samples]
    rise = max(chance_of_rise(a, m, b, n) for a, m in earlier)
    fall = max(chance_of_rise(b, n, a, m) for a, m in earlier)
    return 2 * min(rise, fall)


def chance_of_shift(samples: Sequence[Sequence[int]], now: Sequence[int], ordered: bool) -> float:
    """The chance that some bin, or some run of ordered bins, gains or loses this much.

    It must gain against all the earlier samples, or lose against all, so no mixture of them is a
    shift. Bonferroni's factor pays for the many tries.
    """
    runs = [
        slice(start, stop)
        for start in range(len(now))
        for stop in (range(start + 1, len(now) + 1) if ordered else [start + 1])
    ]
    return min(1.0, len(runs) * min(_chance_of_difference(samples, now, run) for run in runs))


class Finding(NamedTuple):
    # What has changed, as a clause, or None.
    change: str | None
    psi: float
    # Shares of the rows.
    unknown: float = 0.0
    new_gaps: float = 0.0
    # The most frequent unknown category.
    example: str | None = None


@dataclass(frozen=True)
class _Proportion:
    """Some of a sample's rows."""

    rows: int
    of: int

    @property
    def value(self) -> float:
        return self.rows / self.of

    def __str__(self) -> str:
        return f"{self.value:.0%}"

    def exceeds(self, usual: "_Proportion", level: float) -> bool:
        return (
            self.value >= usual.value + _LEAST_RISE
            and chance_of_rise(usual.rows, usual.of, self.rows, self.of) < level
        )

    def doubles(self, usual: "_Proportion", level: float) -> bool:
        return self.value >= 2 * usual.value and self.exceeds(usual, level)


def _shifted(index: float) -> str:
    return f"shifted {'far' if index >= LARGE_PSI else 'moderately'} (PSI {index:.2f})"


def _compare(
    before: list[int], now: list[int], strange: str | None, ordered: bool, level: float
) -> Finding:
    """Names the most telling change. `strange` is one that the caller has found."""
    gaps, usual_gaps = _Proportion(now[-1], sum(now)), _Proportion(before[-1], sum(before))
    index, change = psi(before, now), strange
    if gaps.doubles(usual_gaps, level):
        change = f"{gaps} of the rows have no value, against {usual_gaps} in training"
    if not change and index >= MODERATE_PSI and chance_of_shift([before], now, ordered) < level:
        change = f"its values have {_shifted(index)}"
    return Finding(change, index, 0.0, max(0.0, gaps.value - usual_gaps.value))


def _judge_numbers(profile: NumberProfile, column: Floats, level: float) -> Finding:
    now, strange = profile.count(column), None
    outside = _Proportion(now[0] + now[-2], len(column))
    # One more row allows for the range having two ends.
    if profile.edges and outside.doubles(_Proportion(1, sum(profile.counts) + 1), level):
        strange = f"{outside} of the rows lie outside the range that it had in training"
    return _compare(profile.counts, now, strange, True, level)


def _respelt(others: Mapping[str, int], known: Iterable[str]) -> int:
    """The rows that differ from a known category only in case or spacing."""
    folded = set(map(fold, known))
    return sum(rows for name, rows in others.items() if fold(name) in folded)


def _judge_categories(profile: CategoryProfile, column: Categories, level: float) -> Finding:
    found, gaps = tally(column)
    known, trained = profile.names, sum(profile.counts)
    others = {name: rows for name, rows in found.items() if name not in known}
    unknown, strange, example = _Proportion(sum(others.values()), len(column)), None, None
    usual = _Proportion(min(trained, profile.most_scarce), trained)
    # Where training had no stray spelling, one row is proof enough.
    respelt = not profile.scarce and _respelt(others, known) >= _LEAST_RISE * len(column)
    if respelt or unknown.exceeds(usual, level):
        strange = f"{unknown} of the rows have a category that is not known from training"
        example = max(others, key=others.__getitem__)
    finding = _compare(profile.counts, profile.count(found, gaps), strange, False, level)
    return finding._replace(unknown=unknown.value, example=example)


def judge_column(known: ColumnProfile, column: Column, level: float) -> Finding:
    if isinstance(known, CategoryProfile):
        assert isinstance(column, Categories)
        return _judge_categories(known, column, level / _TESTS)
    assert not isinstance(column, Categories)
    return _judge_numbers(known, column, level / _TESTS)


def _judge_bundle(
    columns: Columns, known: Mapping[str, ColumnProfile], level: float
) -> dict[str, Finding]:
    return {
        name: judge_column(known[name], column, level)
        for name, column in columns.items()
        if name in known
    }


def judge_columns(
    known: Mapping[str, ColumnProfile], rows: Rows, level: float
) -> dict[str, Finding]:
    parts = rows.survey(_judge_bundle, known, level)
    findings = {name: each for part in parts for name, each in part.items()}
    for name in rows.differ_by_percent:
        if name in findings and findings[name].change is None:
            findings[name] = findings[name]._replace(change="it has gained or lost its % sign")
    return findings


def judge_scores(profiles: list[ScoreProfile], scores: Floats, level: float) -> Finding:
    """The index is against the nearer of the two earlier samples, and that of the worst class.

    Without validation rows nothing tells how new rows should score, so no change is found.
    """
    indexes, shifts = [], []
    for profile, column in zip(profiles, score_columns(scores), strict=True):
        samples, now = (
            (profile.train.counts, profile.validation.counts),
            profile.train.count(column),
        )
        index = min(psi(counts, now) for counts in samples if any(counts))
        indexes.append(index)
        if index >= MODERATE_PSI and chance_of_shift(samples, now, True) < level / len(profiles):
            shifts.append(index)
    return Finding(_shifted(max(shifts)) if shifts else None, max(indexes))
