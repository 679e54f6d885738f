"""What a year of two digits leaves open: its place in the date, and its century."""

import re

import numpy as np
from numpy.typing import NDArray

from vfl_datasets.scale import EPOCH, Floats

# As in spreadsheets, 29 is 2029 and 30 is 1930.
USUAL_LAST_YEAR = 2029
# 1930 to 1949 are as likely births as 2030 to 2049 are ends of loans.
DOUBTFUL = range(1930, 1950)
_CENTURY = re.compile("(19|20)%y")
_DAY_ZERO = np.datetime64(EPOCH, "D")


def _dates(serials: Floats) -> NDArray[np.datetime64]:
    return np.asarray(_DAY_ZERO + np.floor(np.nan_to_num(serials)).astype("timedelta64[D]"))


def years_of(serials: Floats) -> NDArray[np.int64]:
    return np.asarray(_dates(serials).astype("datetime64[Y]").astype(np.int64) + 1970)


def months_of(serials: Floats) -> NDArray[np.int64]:
    return np.asarray(_dates(serials).astype("datetime64[M]").astype(np.int64) % 12 + 1)


def days_of(serials: Floats) -> NDArray[np.int64]:
    """Of the month."""
    dates = _dates(serials)
    return np.asarray((dates - dates.astype("datetime64[M]")).astype(np.int64) + 1)


def up_to(last_year: int, serials: Floats) -> Floats:
    """Moved by whole centuries into the hundred years that end with this one."""
    months = _dates(serials).astype("datetime64[M]")
    moved = months + np.timedelta64(100, "Y") * ((last_year - years_of(serials)) // 100)
    days = moved.astype("datetime64[D]") - months.astype("datetime64[D]")
    return np.asarray(serials + days.astype(np.int64))


def century_of(date_format: str | None) -> int | None:
    """1900 for %d/%m/19%y."""
    return 100 * int(found[1]) if (found := _CENTURY.search(date_format or "")) else None


def without_century(date_format: str | None) -> str | None:
    return date_format and _CENTURY.sub("%y", date_format)


def last_years(century: int) -> range:
    """Those that put the doubtful years into this century, the nearest to the usual one first."""
    return range(USUAL_LAST_YEAR, 1998, -1) if century == 1900 else range(2049, 2100)


def last_year_among(years: NDArray[np.int64], century: int) -> int:
    """The farthest from any of these, so that births from 25 to 05 end in 2005."""
    choices = np.array(last_years(century))
    ahead = (np.unique(years)[:, None] - choices - 0.5) % 100
    return int(choices[np.minimum(ahead, 100 - ahead).min(axis=0).argmax()])


def start_with_days(day_first: Floats, year_first: Floats) -> bool:
    """Whether dates like 25/01/24, read in both ways, show that their first number is the day.

    Days spread over the month, or end it. Years are a run of a few numbers.
    """
    differ = np.abs(day_first - year_first) > 0
    if not differ.any():
        return True
    dates = np.unique(np.floor(day_first[differ]))
    first, last = days_of(dates), days_of(year_first[differ])
    width = int(np.ptp(first)) + 1
    if (days_of(dates + 1) == 1).all() and first.max() > 29:
        return True
    if width <= np.ptp(last) + 1 or last.max() == 1:
        return False
    is_run = 2 * len(np.unique(first)) > width
    is_one_month = np.ptp(dates) < 31 and len(dates) > 5
    return bool(not is_run or is_one_month or min(width / 28, 1) ** len(dates) > 0.05)
