"""What is plainly not the data of training, where other changes may be mere drift.

A few honest rows can look like anything. So a fault needs enough customers, and like any change it
must be too large for chance at `level`.
"""

from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Column
from vfl.drift.changes import chance_of_rise, chance_of_shift, psi
from vfl.drift.profiles import CategoryProfile, ColumnProfile, NumberProfile, tally
from vfl_datasets.categories import Categories

# The fewest customers that show a fault. A small batch may well come from one new branch, or from a
# form that leaves a field out.
_FOR_NUMBERS, _FOR_CATEGORIES, FOR_GAPS = 5, 20, 100
_ALMOST_ALL = 0.9
# The share of usable cells must also fall to this part of what training had.
_LEFT = 0.2
# Another unit moves every quartile by the first factor. The best customers may differ by as much,
# so up to the second factor some values must also be out of range.
_FACTOR, _SURE_FACTOR, _SOME = 5, 25, 0.1
# Within this factor of training's median, 0.05 stands for what was 5%.
_SAME_SIZE = 3
_QUARTILES = np.array([0.25, 0.5, 0.75])


class Sample(NamedTuple):
    """How much some rows can prove."""

    customers: int
    level: float


def _sizes(column: Floats) -> Floats:
    """Zeros are the same in any unit."""
    sizes = np.abs(column)
    return sizes[sizes > 0]


def _trained_quartiles(known: NumberProfile) -> tuple[Floats, Floats] | None:
    """The least and the most that each quartile of the sizes in training may have been."""
    edges, counts = np.array(known.edges), np.array(known.counts[1:-2])
    has_no_zero = (edges[:-1] > 0) | (edges[1:] < 0)
    if (counts := counts[has_no_zero]).sum() < _FOR_NUMBERS:
        return None

    def quartiles(ends: Floats) -> Floats:
        order = np.argsort(ends)
        places = np.cumsum(counts[order]).searchsorted(_QUARTILES * counts.sum())
        return np.asarray(ends[order][places])

    lows, highs = np.sort(np.abs([edges[:-1], edges[1:]]), axis=0)[:, has_no_zero]
    return quartiles(lows), quartiles(highs)


def _share_outside(known: NumberProfile, column: Floats) -> float:
    """Of the numbers that are not 0."""
    numbers = column[np.abs(column) > 0]
    return float(np.mean((numbers < known.edges[0]) | (numbers >= known.edges[-1])))


def _has_shifted(known: NumberProfile, column: Floats, sample: Sample) -> bool:
    return (
        sample.customers >= _FOR_NUMBERS
        and chance_of_shift([known.counts], known.count(column), True) < sample.level
    )


def _roughly(factor: float) -> str:
    return f"{float(f'{factor:.1g}'):,g}"


def percent_fault(known: NumberProfile, column: Floats, had_sign: bool) -> str | None:
    """For a column that has gained or lost its % sign. One row is proof enough."""
    if (trained := _trained_quartiles(known)) is not None:
        low, high = (each[1] for each in trained)
        if low / _SAME_SIZE <= np.median(_sizes(column)) <= high * _SAME_SIZE:
            return None
    if had_sign:
        return "it has lost its % sign. If a bare 5 means 5%, list the column under `percent`"
    return "it has gained a % sign, and 5% is read as 0.05"


def unit_fault(known: NumberProfile, column: Floats, sample: Sample) -> str | None:
    sizes, trained = _sizes(column), _trained_quartiles(known)
    if len(sizes) < _FOR_NUMBERS or trained is None:
        return None
    now, (lows, highs) = np.quantile(sizes, _QUARTILES), trained
    needed = _FACTOR if _share_outside(known, column) >= _SOME else _SURE_FACTOR
    has_moved = np.all(now >= needed * highs) or np.all(needed * now <= lows)
    if not (has_moved and _has_shifted(known, column, sample)):
        return None
    before, after = float(lows[1] + highs[1]) / 2, float(now[1])
    factor = _roughly(max(before, after) / min(before, after))
    size = "larger" if after > before else "smaller"
    return f"its numbers are about {factor} times {size} than in training, as in another unit"


def logarithm_fault(known: NumberProfile, offsets: Floats, sample: Sample) -> str | None:
    """For offsets that were logarithms in training."""
    if not (np.all(offsets > 0) and _has_shifted(known, offsets, sample)):
        return None
    as_given, as_logarithms = (known.count(each) for each in (offsets, np.log(offsets)))
    if 2 * psi(known.counts, as_logarithms) > psi(known.counts, as_given):
        return None
    return "it holds the exposure itself, where training had its logarithm"


def _range_fault(known: NumberProfile, column: Floats, sample: Sample, is_date: bool) -> str | None:
    below, *within, above, _ = known.count(column)
    if is_date or (above and np.nanmax(column) <= (known.end_of_calendar() or -np.inf)):
        within, above = [*within, above], 0
    outside, filled = below + above, below + sum(within) + above
    if outside < max(_FOR_NUMBERS, _ALMOST_ALL * filled) or not _has_shifted(known, column, sample):
        return None
    return f"{outside / filled:.0%} of its values lie outside the range that it had in training"


def _is_lost(bad_then: int, then: int, bad_now: int, now: int, level: float) -> bool:
    """Whether almost all cells are of no use to the model, though in training many more were."""
    return (
        bad_now >= _ALMOST_ALL * now > 0
        and (now - bad_now) * then <= _LEFT * (then - bad_then) * now
        and chance_of_rise(bad_then, then, bad_now, now) < level
    )


def _gap_fault(known: ColumnProfile, gaps: int, rows: int, sample: Sample) -> str | None:
    usual, trained = known.counts[-1], sum(known.counts)
    if sample.customers < FOR_GAPS or not _is_lost(usual, trained, gaps, rows, sample.level):
        return None
    return f"{gaps / rows:.0%} of the rows have no value, against {usual / trained:.0%} in training"


def _category_fault(known: CategoryProfile, found: dict[str, int], sample: Sample) -> str | None:
    filled, trained = sum(found.values()), sum(known.counts[:-1])
    unknown = sum(found[name] for name in found.keys() - known.names)
    is_lost = _is_lost(min(known.most_scarce, trained), trained, unknown, filled, sample.level)
    if min(sample.customers, filled) < _FOR_CATEGORIES or not is_lost:
        return None
    return f"{unknown / filled:.0%} of its values are categories that are not known from training"


def only_unit_fault(
    known: ColumnProfile, column: Column, sample: Sample, is_date: bool
) -> str | None:
    if is_date or isinstance(known, CategoryProfile):
        return None
    assert not isinstance(column, Categories)
    return unit_fault(known, column, sample)


def fault_of(
    known: ColumnProfile, column: Column, sample: Sample, is_date: bool = False
) -> str | None:
    """As a clause. Dates that are later than those of training are no fault."""
    if isinstance(known, CategoryProfile):
        assert isinstance(column, Categories)
        found, gaps = tally(column)
        return _gap_fault(known, gaps, len(column), sample) or _category_fault(known, found, sample)
    assert not isinstance(column, Categories)
    fault = _gap_fault(known, int(np.isnan(column).sum()), len(column), sample)
    if fault or not known.edges:
        return fault
    fault = only_unit_fault(known, column, sample, is_date)
    return fault or _range_fault(known, column, sample, is_date)
