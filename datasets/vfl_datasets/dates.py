"""A column of dates or times, as the numbers that a spreadsheet keeps for them.

General parsers guess for each cell: they swap day and month where that fits, and fill gaps from
today's date. A column needs one reading for all its cells, the same in any year. So each text is
parsed in every order of day, month and year, and the column as a whole settles the order.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets import cells, placeholders, short_years
from vfl_datasets.cells import Written
from vfl_datasets.errors import DataError
from vfl_datasets.moments import (
    DAY_FIRST,
    YEAR_FIRST,
    Moments,
    bare_numbers,
    order_of,
    read_typed,
)
from vfl_datasets.scale import Floats, Mask, Measured, Scale, Warn, serial
from vfl_datasets.table import Stored, Table

# Texts that are tried before all are.
_SAMPLE = 50
# So many different values do not fit a form by chance.
_FEWEST = 5
# The years for which dates in digits need no second year beside them.
_RECENT = range(2011, 2050)


def guess_dates(
    table: Table, name: str, written: Written, rules: Scale, cure: str, warn: Warn
) -> Measured | None:
    """None unless at least half of the filled cells are dates, or are times."""
    scale = replace(rules, date_format=table.date_format_of(name))
    typed_dates, typed_times = (table.stored_as(name, kind) for kind in (Stored.DATE, Stored.TIME))
    if not (typed_dates.any() or typed_times.any()):
        start = written.texts[:_SAMPLE]
        if not pc.any(pc.match_substring_regex(start, r"\d")).as_py():
            return None
        sample = Moments(start, scale)
        if not sample.are_dates().any() and np.isnan(sample.times).all():
            return None
    moments = Moments(written.texts, scale)
    dates = int((moments.are_dates()[written.rows] | typed_dates).sum())
    are_times = ~np.isnan(moments.times)[written.rows] | typed_times
    as_dates = _without_no_days(written, moments, scale) if dates else written
    if is_date := dates >= (are_times & as_dates.filled).sum():
        written = as_dates
    most, filled = dates if is_date else are_times.sum(), written.filled.sum()
    if most < filled / 2 or (most < filled and written.are_choices()):
        return None
    scale = replace(scale, kind="date" if is_date else "time")
    if is_date and not scale.at_face_value and scale.date_format is None:
        _require_days_before_names(table, name, written)
    return _read_text(table, name, written, moments, scale, cure, warn)


def in_digits(values: Floats, rules: Scale) -> Measured | None:
    """Numbers that are all dates like 20240131 or months like 202401, or placeholders for those."""
    if not 190_001 <= (largest := np.fmax.reduce(values, initial=0)) < 1e8:
        return None
    # A number is its year times this, and the rest.
    year = 100 if largest < 1e6 else 10_000
    numbers, rows = np.unique(np.nan_to_num(values), return_inverse=True)
    # Warehouses write -1 or the first day of the year 1 for a date that is not known.
    is_filled = ~np.isin(numbers, (-1, 0, 101 if year == 100 else 10_101, 10_000 * year - 1))
    filled = numbers[is_filled]
    if len(filled) < _FEWEST or ((filled < 1000 * year) | (filled % 100 > 31)).any():
        return None
    days = np.full(len(numbers), np.nan)
    days[is_filled] = bare_numbers(pa.array(filled).cast(pa.string()), "date")
    if np.isnan(days[is_filled]).any() or not _are_like_a_calendar(days[is_filled]):
        return None
    return Measured(days[rows], replace(rules, kind="date"))


def _are_like_a_calendar(days: Floats) -> bool:
    """Codes like 220301 fit the form too, and so do running numbers like 200001 to 200012."""
    years = short_years.years_of(days)
    is_near = (years > 1900) & (years < 2099)
    if is_near.sum() < _FEWEST:
        return False
    years, months = years[is_near], np.unique(short_years.months_of(days[is_near]))
    if years.min() == years.max():
        return bool(years[0] in _RECENT)
    # A code's middle counts from 1 again in each group, and never gets to the end of a year.
    return not 1 < len(months) == months[-1] < 10


def read_dates(table: Table, name: str, trained: Scale, warn: Warn) -> Measured:
    if typed := read_typed(table, name, trained):
        if typed.scale.kind != trained.kind:
            raise DataError(
                f"{table.source}, column {name!r} has {typed.scale.kind}s, but had "
                f"{trained.kind}s in training. Export it as in training."
            )
        return typed
    scale = replace(trained, date_format=table.date_format_of(name) or trained.date_format)
    if not scale.at_face_value and (century := short_years.century_of(scale.date_format)):
        choices = short_years.last_years(century)
        if scale.last_year not in choices:
            scale = replace(scale, last_year=choices[0])
    written = cells.written(table, name)
    moments = Moments(written.texts, scale)
    if scale.kind == "date":
        written = _without_no_days(written, moments, scale)
    cure = "It was one in training, so mend the cell."
    return _read_text(table, name, written, moments, scale, cure, warn)


def _without_no_days(written: Written, moments: Moments, scale: Scale) -> Written:
    if scale.at_face_value or (are_dates := moments.are_dates()).all():
        return written
    no_days = placeholders.are_no_days(written.texts) & ~are_dates
    return written._replace(filled=written.filled & ~no_days[written.rows])


def _read_text(
    table: Table,
    name: str,
    written: Written,
    moments: Moments,
    scale: Scale,
    cure: str,
    warn: Warn,
) -> Measured:
    order = None
    if scale.kind == "time":
        values = moments.times[written.rows]
    else:
        order = order_of(scale.date_format) or _find_order(table, name, written, moments, scale)
        values = moments.dates[order or DAY_FIRST][written.rows]
        if scale.last_year is None:
            values, scale = _settle_century(table, name, written, values, order, scale, warn)
    typed = table.stored_as(name, Stored.TIME if scale.kind == "time" else Stored.DATE)
    if typed.any():
        values = np.where(typed & written.filled, table.typed[name].values, values)
        if order:
            _check_swaps(table, name, values, typed, scale, warn)
    if (unread := written.filled & np.isnan(values)).any():
        values = np.where(unread, bare_numbers(written.texts, scale.kind)[written.rows], values)
        if (wrong := unread & np.isnan(values)).any():
            row = int(wrong.argmax())
            problem = f"is not a {scale.kind}. {cure}"
            if order and moments.are_dates()[written.rows[row]]:
                problem = (
                    f"is not a date like {order}. Write all alike, or set `date_format`, which "
                    f'may name each column, as in {{{name!r}: "{DAY_FIRST}"}}.'
                )
            raise table.error(row, name, f"{written.cell(row)} {problem}")
        row = int(unread.argmax())
        if not re.fullmatch(r"(\d{6}|\d{8})([.,]0+)?", written.texts[written.rows[row]].as_py()):
            problem = f"{written.cell(row)} is taken as a spreadsheet's serial number for a"
            warn(str(table.error(row, name, f"{problem} {scale.kind}. Export it as one.")))
    settled = scale.date_format if order_of(scale.date_format) else order or scale.date_format
    return Measured(values, replace(scale, date_format=settled))


def _find_order(
    table: Table, name: str, written: Written, moments: Moments, scale: Scale
) -> str | None:
    """The order that reads the most cells. None if the cells leave no room for one."""
    counts = {order: (~np.isnan(each[written.rows])).sum() for order, each in moments.dates.items()}
    best = {
        order: moments.dates[order] for order in counts if counts[order] == max(counts.values())
    }
    if not any(counts.values()):
        return None
    if YEAR_FIRST in best and len(best) > 1 and not _may_start_with_years(best, scale):
        del best[YEAR_FIRST]
    (order, first), *rest = best.items()
    for _, second in rest:
        if (differ := np.nan_to_num(first) != np.nan_to_num(second)).any():
            row = int(differ[written.rows].argmax())
            raise _order_error(table, name, written, row, list(best))
    return None if rest else order


def _require_days_before_names(table: Table, name: str, written: Written) -> None:
    """24-Feb-01 nearly always starts with the day, unless the column plainly ends in days."""
    parts = pc.extract_regex(written.texts, r"^(?P<a>\d\d)(?P<b>[-/. ])\pL+[-/. ](?P<c>\d\d)\b")
    first, between, last = (part.to_pylist() for part in parts.drop_null().flatten())
    firsts, lasts = set(first), set(last)
    are_days = lasts == {"01"} or (len(lasts) >= 28 > len(firsts) and max(lasts) <= "31")
    if len(first) >= _FEWEST and are_days:
        forms = (between[0].join(each) for each in (("%d", "%b", "%y"), ("%y", "%b", "%d")))
        row = int(cells.mask(parts.is_valid())[written.rows].argmax())
        raise _order_error(table, name, written, row, list(forms))


def _order_error(
    table: Table, name: str, written: Written, row: int, forms: list[str]
) -> DataError:
    choices = " or ".join(f'"{form}"' for form in forms)
    problem = (
        f"the date {written.cell(row)} can be read in {'two' if len(forms) == 2 else 'three'} "
        f"ways. Set `date_format` in the job, to {choices}, or list the column under `categorical`."
    )
    return table.error(row, name, problem)


def _may_start_with_years(readings: dict[str, Floats], scale: Scale) -> bool:
    """25/01/24 could. It is in doubt if that puts the dates much closer, or they lack days."""
    spans = {order: np.nanmax(each) - np.nanmin(each) for order, each in readings.items()}
    if spans.pop(YEAR_FIRST) < min(spans.values()) / 2:
        return True
    if scale.at_face_value or DAY_FIRST not in readings:
        return False
    return not short_years.start_with_days(readings[DAY_FIRST], readings[YEAR_FIRST])


def _settle_century(
    table: Table,
    name: str,
    written: Written,
    values: Floats,
    order: str | None,
    scale: Scale,
    warn: Warn,
) -> tuple[Floats, Scale]:
    """A century for all columns is meant only for those that leave it in doubt."""
    century = None if scale.at_face_value else short_years.century_of(scale.date_format)
    is_own = century is not None and isinstance(table.date_format, Mapping)
    years = short_years.years_of(values)
    doubtful = (years >= short_years.DOUBTFUL.start) & (years < short_years.DOUBTFUL.stop)
    if not (is_own or doubtful.any()):
        return values, scale

    def up_to(last_year: int) -> Floats:
        moments = Moments(written.texts, replace(scale, last_year=last_year))
        return moments.dates[order or DAY_FIRST][written.rows]

    are_short = up_to(short_years.USUAL_LAST_YEAR + 100) > values
    if not (are_short & (doubtful | is_own)).any():
        return values, scale
    if century is not None:
        last_year = short_years.last_year_among(years[are_short], century)
        return up_to(last_year), replace(scale, last_year=last_year)
    row = int((doubtful & are_short).argmax())
    if scale.at_face_value:
        problem = f"{written.cell(row)} is taken to lie before 1950. Export years with four digits."
        warn(str(table.error(row, name, problem)))
        return values, scale
    form = scale.date_format or ""
    form = form if "%y" in form else (order or DAY_FIRST).replace("%Y", "%y")
    early, late = (f'{{{name!r}: "{form.replace("%y", each)}"}}' for each in ("19%y", "20%y"))
    problem = (
        f"{written.cell(row)} may lie in {years[row]} or in {years[row] + 100}. Export years with "
        f"four digits, or set `date_format` in the job, to {early} or {late}."
    )
    raise table.error(row, name, problem)


def _check_swaps(
    table: Table, name: str, values: Floats, typed: Mask, scale: Scale, warn: Warn
) -> None:
    """A spreadsheet that expects the other order converts 05/09/2024, and leaves 31/01/2024."""
    known = ~np.isnan(values)
    could_be_month = short_years.days_of(values[known]) <= 12
    if not could_be_month.all() and np.array_equal(could_be_month, typed[known]):
        problem = (
            "only the days up to the 12th are stored as dates, so a spreadsheet has probably "
            "swapped their day and month. Use the file from before it was opened there, or store "
            "all the cells as dates."
        )
        error = table.error(int(typed.argmax()), name, problem)
        if not scale.at_face_value:
            raise error
        warn(str(error))


def without_placeholders(table: Table, name: str, found: Measured, warn: Warn) -> Measured:
    """Leaves out the dates that `missing` lists, and those that stand for no date.

    Those are found now, unless the scale has them.
    """
    values, scale = found
    if scale.kind != "date":
        return found
    if table.missing:
        listed = Moments(pa.array(table.missing, pa.string()), scale)
        days = listed.dates[order_of(scale.date_format) or DAY_FIRST]
        values = np.where(np.isin(np.floor(values), days), np.nan, values)
    if not scale.at_face_value:
        if scale.placeholders is None:
            scale = replace(scale, placeholders=placeholders.find_placeholders(values))
        are_none = placeholders.are_far(values) | np.isin(
            np.floor(values), scale.placeholders or ()
        )
        return Measured(np.where(are_none, np.nan, values), scale)
    first, last = (serial(datetime(year, 1, 1)) for year in (1755, 2900))
    if (far := (values < first) | (values > last)).any():
        problem = (
            "the date is centuries away, and this model takes it as it stands. If it means no "
            "date, train again, which reads it as missing."
        )
        warn(str(table.error(int(far.argmax()), name, problem)))
    return Measured(values, scale)
