"""Dates that stand for no date, like 9999-12-31 for "never" or 1900-01-01 for "unknown"."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets.cells import mask
from vfl_datasets.scale import EPOCH, Floats, Mask


def _serial(day: str) -> int:
    return (date.fromisoformat(day) - EPOCH.date()).days


# SQL Server's dates start in 1753, and those of pandas end in 2262.
FIRST_DAY, END_DAY = _serial("1755-01-01"), _serial("2200-01-01")
_USUAL = [
    _serial(day)
    for days in (
        # The zeros of spreadsheets, databases and Unix, some in a zone west of Greenwich.
        "1800-01-01 1858-11-17 1899-12-30 1899-12-31 1900-01-01 1901-01-01 1904-01-01",
        "1960-01-01 1969-12-31 1970-01-01",
        # The ends of Unix time in 32 bits.
        "1901-12-13 2038-01-19",
        # 9999-12-31, once it has overflowed 64 bits of nanoseconds.
        "1816-03-29 1816-03-30",
        "2079-06-06 2099-01-01 2099-12-31 2100-01-01 2100-12-31 2199-12-31",
    )
    for day in days.split()
]
_NEVER = _serial("9999-12-31")
_YEAR = 365
_FAR_YEAR = (
    r"0[01]0[01]|1[0-6]0[01]|1111|1582|1677|(2[3-9]|[3-9]\d)(00|99)|3333|4444|5555|6666|7777|8888"
    r"|9998|[+-]?\d{6}"
)
_NO_DAYS = (
    r"(?i)^([+-]?infinity|-1|0|0*1(01){1,2}|00:00(:00)?|2958465|0{6,8}|9{6,8}|00?[-./]0?1[-./]1900|1900-01-00"
    r"|(00|0000)[-./]00?[-./](00|0000)|(99|9999)[-./]99[-./](99|9999)"
    rf"|({_FAR_YEAR})[-./]\w+[-./]\d\d?|(\d\d?[-./ ]\w+|\pL+ \d\d?,?)[-./ ]({_FAR_YEAR}))"
    r"(\.0|[ T]\d\d?:.*)?$"
)


def are_no_days(texts: pa.Array) -> Mask:
    """Placeholders that no calendar of a customer has, like 0000-00-00."""
    return mask(pc.match_substring_regex(texts, _NO_DAYS))


def are_far(values: Floats) -> Mask:
    return np.asarray((values < FIRST_DAY) | (values >= END_DAY))


def among_serials(numbers: Floats) -> tuple[int, ...] | None:
    """That of 9999-12-31, if the other numbers may be a spreadsheet's dates too."""
    if not (is_never := numbers == _NEVER).any():
        return None
    others = numbers[~is_never & ~np.isnan(numbers)]
    return (_NEVER,) if len(others) and others.min() >= 0 and others.max() < END_DAY else None


def find_placeholders(values: Floats) -> tuple[int, ...]:
    """The days that stand for no date in this column, besides the far ones.

    1970-01-01 is real among births, unless far more rows have it than any other day.
    """
    near = values[~np.isnan(values) & ~are_far(values)]
    days, rows = np.unique(np.floor(near), return_counts=True)
    is_usual = np.isin(days, _USUAL)
    heaps = dict(zip(days[is_usual].tolist(), rows[is_usual].tolist(), strict=True))
    days, rows = days[~is_usual], rows[~is_usual]
    if not len(days):
        return tuple(_USUAL)
    own = [at for at in (0, -1) if len(days) > 10 and _stands_apart(days, rows, at)]
    real = np.delete(days, own)
    first, last, most = real[0] - 5 * _YEAR, real[-1] + 5 * _YEAR, 10 * np.delete(rows, own).max()
    usual = [day for day in _USUAL if not first <= day <= last or heaps.get(day, 0) > most]
    return (*usual, *(int(days[at]) for at in own))


def _stands_apart(days: Floats, rows: NDArray[np.intp], end: int) -> bool:
    """Whether the first or last day is a round one of several rows, decades from the others."""
    day = EPOCH + timedelta(days[end])
    is_made_up = day.day == day.month or (day.month, day.day) == (12, 31)
    gap = abs(days[end] - days[1 if end == 0 else -2])
    return bool(is_made_up and rows[end] >= 3 and gap > max(15 * _YEAR, (days[-2] - days[1]) / 2))
