"""Holds the rows to score against what is known of training.

A change must be large enough to matter, and also too large for chance at `level`, which is the
greatest chance of a false alarm for one column.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, lcm, sqrt
from typing import NamedTuple, TypeAlias

import numpy as np

from vfl.arrays import Floats
from vfl.data.clues import Clue, Cuts, Frequencies, Moments
from vfl.data.profiles import (
    CategoryProfile,
    ColumnProfile,
    NumberProfile,
    ScoreProfile,
    score_columns,
    tally,
)
from vfl.data.rows import Column, Columns, Rows
from vfl.data.stability import LARGE_PSI, MODERATE_PSI, chance_of_rise, chance_of_shift, psi
from vfl_datasets.categories import Categories
from vfl_datasets.table import fold

# The chance that a party whose data has not changed gets any warning.
FALSE_ALARMS = 0.001
# Gaps, unknown categories and values out of range must double, and rise by this share of the rows.
_LEAST_RISE = 0.02
# A column is tested for gaps, for strange values, and for a shift.
_TESTS = 3
# A model without a profile does not tell how many rows trained it. These are assumed.
_FEWEST_ROWS, _ASSUMED_ROWS, _MOST_ROWS = 30, 100, 5 * 10**7
# Nor does it tell how many rows lay beyond a split.
_CUT_SHARE = 0.01

Known: TypeAlias = Mapping[str, ColumnProfile | Clue]


class Finding(NamedTuple):
    # What has changed, as a clause, or None.
    change: str | None
    # Shares of the rows, and the index. None where the model cannot tell.
    psi: float | None = None
    unknown: float | None = None
    new_gaps: float | None = None
    # The most frequent unknown category.
    example: str | None = None


@dataclass(frozen=True)
class _Share:
    """Some of a sample's rows."""

    rows: int
    of: int

    @property
    def value(self) -> float:
        return self.rows / self.of

    def __str__(self) -> str:
        return f"{self.value:.0%}"

    def exceeds(self, usual: "_Share", level: float) -> bool:
        return (
            self.value >= usual.value + _LEAST_RISE
            and chance_of_rise(usual.rows, usual.of, self.rows, self.of) < level
        )

    def doubles(self, usual: "_Share", level: float) -> bool:
        return self.value >= 2 * usual.value and self.exceeds(usual, level)


def _shifted(index: float) -> str:
    return f"shifted {'far' if index >= LARGE_PSI else 'moderately'} (PSI {index:.2f})"


def _compare(
    before: list[int], now: list[int], strange: str | None, ordered: bool, level: float
) -> Finding:
    """Names the most telling change. `strange` is one that the caller has found."""
    gaps, usual_gaps = _Share(now[-1], sum(now)), _Share(before[-1], sum(before))
    index, change = psi(before, now), strange
    if gaps.doubles(usual_gaps, level):
        change = f"{gaps} of the rows have no value, against {usual_gaps} in training"
    if not change and index >= MODERATE_PSI and chance_of_shift([before], now, ordered) < level:
        change = f"its values have {_shifted(index)}"
    return Finding(change, index, 0.0, max(0.0, gaps.value - usual_gaps.value))


def _judge_numbers(profile: NumberProfile, column: Floats, level: float) -> Finding:
    now, strange = profile.count(column), None
    outside = _Share(now[0] + now[-2], len(column))
    # One more row allows for the range having two ends.
    if profile.edges and outside.doubles(_Share(1, sum(profile.counts) + 1), level):
        strange = f"{outside} of the rows lie outside the range that it had in training"
    return _compare(profile.counts, now, strange, True, level)


def _respelt(others: Mapping[str, int], known: Iterable[str]) -> int:
    """The rows that differ from a known category only in case or spacing."""
    folded = set(map(fold, known))
    return sum(rows for name, rows in others.items() if fold(name) in folded)


def _judge_categories(profile: CategoryProfile, column: Categories, level: float) -> Finding:
    found, gaps = tally(column)
    known, trained = {*profile.common, *profile.rare}, sum(profile.counts)
    others = {name: rows for name, rows in found.items() if name not in known}
    unknown, strange, example = _Share(sum(others.values()), len(column)), None, None
    # Scarce rows come in pairs too, so their number varies more than that of independent rows.
    usual = _Share(min(trained, ceil(profile.scarce + 2 * sqrt(profile.scarce))), trained)
    # Where training had no stray spelling, one row is proof enough.
    respelt = not profile.scarce and _respelt(others, known) >= _LEAST_RISE * len(column)
    if respelt or unknown.exceeds(usual, level):
        strange = f"{unknown} of the rows have a category that is not known from training"
        example = max(others, key=others.__getitem__)
    finding = _compare(profile.counts, profile.count(found, gaps), strange, False, level)
    return finding._replace(unknown=unknown.value, example=example)


def _profile_of(clue: Frequencies) -> CategoryProfile:
    """The shares are counts over the number of rows, so their denominators divide it."""
    fractions = (Fraction(share).limit_denominator(_MOST_ROWS) for share in clue.shares.values())
    trained = min(_MOST_ROWS, lcm(*(each.denominator for each in fractions)))
    trained *= ceil(_FEWEST_ROWS / trained)
    found = {name: round(share * trained) for name, share in clue.shares.items()}
    gaps = found.pop("", 0)
    return CategoryProfile.fit(found, gaps, known_from=1)


def _far_from_mean(clue: Moments, column: Floats, level: float) -> str | None:
    """By Cantelli's inequality, at most 1 / (1 + k²) of training lay k deviations to one side."""
    distances = (8, 4, 2, 1)
    for k in distances:
        usual = _Share(ceil(_ASSUMED_ROWS / (1 + k**2)), _ASSUMED_ROWS)
        for side, sign in (("above", 1), ("below", -1)):
            far = sign * (column - clue.mean) > k * clue.deviation
            share = _Share(int(far.sum()), len(column))
            if share.exceeds(usual, level / (2 * len(distances))):
                return f"{share} of the rows lie far {side} its mean in training"
    return None


def _lacks_all_categories(clue: Cuts, column: Categories, level: float) -> str | None:
    found, _ = tally(column)
    if not found or not clue.categories.isdisjoint(found):
        return None
    # Among many categories, each is rarer.
    missed = _chance_to_miss(len(clue.categories), min(_CUT_SHARE, 0.1 / len(found)))
    if _respelt(found, clue.categories) or missed ** sum(found.values()) < level:
        return "no row has any of the categories that the model asks for"
    return None


def _chance_to_miss(cuts: int, share: float) -> float:
    """That a row is in none of the parts that the cuts set apart, which add up to at most 10%."""
    return 1 - min(0.1, cuts * share)


def _past_all_thresholds(clue: Cuts, column: Floats, level: float) -> str | None:
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    # The commonest value counts once, since most rows of a column may well be 0.
    rows = counts.sum() - counts.max(initial=1) + 1
    if _chance_to_miss(len(clue.thresholds), _CUT_SHARE) ** rows >= level:
        return None
    if distinct[0] >= max(clue.thresholds):
        return "all its values lie above all the model's thresholds"
    if distinct[-1] < min(clue.thresholds):
        return "all its values lie below all the model's thresholds"
    # A change of unit leaves the zeros. Training had rows between any two thresholds.
    above_zero = sorted({each for each in clue.thresholds if each > 0})
    if len(above_zero) > 1 and np.all(distinct[distinct != 0] >= above_zero[-1]):
        return "all its values but 0 lie above all the model's thresholds"
    return None


def _emptied(clue: Moments | Cuts, column: Column, level: float) -> str | None:
    """A tenth of training is assumed to have had a value, or less where gaps are known of."""
    gaps = column.codes < 0 if isinstance(column, Categories) else np.isnan(column)
    filled = 0.02 if isinstance(clue, Cuts) and clue.had_gaps else 0.1
    return "no row has a value" if gaps.all() and (1 - filled) ** len(gaps) < level else None


def judge_column(known: ColumnProfile | Clue, column: Column, level: float) -> Finding:
    level /= _TESTS
    if isinstance(known, Frequencies):
        known = _profile_of(known)
    if isinstance(known, Cuts):
        if isinstance(column, Categories):
            change = _lacks_all_categories(known, column, level)
        else:
            change = _past_all_thresholds(known, column, level)
        return Finding(_emptied(known, column, level) or change)
    if isinstance(known, CategoryProfile):
        assert isinstance(column, Categories)
        return _judge_categories(known, column, level)
    assert not isinstance(column, Categories)
    if isinstance(known, Moments):
        change = _emptied(known, column, level) or _far_from_mean(known, column, level)
        return Finding(change, unknown=0.0)
    return _judge_numbers(known, column, level)


def _judge_bundle(columns: Columns, known: Known, level: float) -> dict[str, Finding]:
    return {
        name: judge_column(known[name], column, level)
        for name, column in columns.items()
        if name in known
    }


def judge_columns(known: Known, rows: Rows, level: float) -> dict[str, Finding]:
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
