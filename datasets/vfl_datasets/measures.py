"""A column as numbers: typed ones, amounts, or dates and times."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import cells, dates
from vfl_datasets.amounts import Amounts, is_currency, may_be_same
from vfl_datasets.cells import Written
from vfl_datasets.errors import DataError
from vfl_datasets.scale import Floats, Mask, Measured, Scale, Warn
from vfl_datasets.table import SAMPLE_ROWS, Stored, Table

# Up to this many texts like 3G, 4G and 5G are names.
_FEW_NAMES = 20
# Beside these, $1,234 is over a thousand.
_WITH_DECIMAL_POINTS = ("$", "¥", "GBP", "INR")
LARGEST = 1e100


def guess_numbers(table: Table, name: str, warn: Warn) -> Measured | None:
    """None if the column is one of categories."""
    cure = "Mend the cell, list it in `missing`, or list the column under `categorical`."
    if typed := dates.read_typed(table, name):
        return dates.checked(table, name, typed, warn)
    # A format like %Y%m%d makes dates of what would be numbers.
    dates_in_digits = re.fullmatch(r"(%\w)+", table.date_format or "")
    direct = _read_directly(table, name)
    if not direct or dates_in_digits:
        written = cells.written(table, name)
        if found := dates.guess_dates(table, name, written, cure, warn):
            return dates.checked(table, name, found, warn)
    if not direct:
        column = _AmountColumn(table, name, written)
        if not column.holds_numbers(warn):
            return None
        direct = column.read(cure, warn)
    return _checked(table, name, direct)


def read_numbers(table: Table, name: str, cure: str, warn: Warn) -> Measured:
    """Any cell that is neither a number nor missing is an error, which ends with `cure`."""
    found = _read_directly(table, name)
    found = found or _AmountColumn(table, name, cells.written(table, name)).read(cure, warn)
    return _checked(table, name, found)


def read_as_trained(table: Table, name: str, trained: Scale, warn: Warn) -> Measured:
    """The scale that comes back is this file's."""
    if trained.kind != "number":
        return dates.checked(table, name, dates.read_dates(table, name, trained, warn), warn)
    stored = table.columns[name].type
    if trained.unit is None and pa.types.is_decimal(stored):
        # A model without a record of units has thresholds with Arrow's rounding.
        values = table.columns[name].cast(pa.float64(), safe=False).to_numpy()
        return _checked(table, name, Measured(values, Scale()))
    if trained.unit is not None and pa.types.is_temporal(stored):
        raise DataError(
            f"{table.source}, column {name!r} holds {stored}, but had numbers in training. "
            "Export it as in training."
        )
    values, scale = read_numbers(table, name, "It was one in training, so mend the cell.", warn)
    if np.any(np.abs(values) > 0):
        _compare_units(f"{table.source}, column {name!r}", scale.unit or "", trained.unit, warn)
    if trained.float32 and not scale.float32:
        values = as_float32(values)
    return Measured(values, scale)


def as_float32(values: Floats) -> Floats:
    """Rounded, where they fit."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32).astype(np.float64)
    return np.where(np.isinf(rounded), values, rounded)


def differs_by_percent(found: Measured, trained: Scale) -> bool:
    """Whether a % sign has come or gone. Numbers up to 1 may be the fractions that it stood for."""
    if trained.unit is None or (found.scale.unit == "%") == (trained.unit == "%"):
        return False
    return bool(np.any(np.abs(found.values) > (1 if trained.unit == "%" else 0)))


def _is_optional(unit: str) -> bool:
    """Exports write these for some cells and not for others."""
    return unit == "%" or is_currency(unit)


def _compare_units(place: str, unit: str, trained: str | None, warn: Warn) -> None:
    if unit == trained or (trained is None and (not unit or _is_optional(unit))):
        return
    now, then = (f"the unit {each!r}" if each else "no unit" for each in (unit, trained))
    change = f"{place} has {now}, but had {then} in training."
    if unit and not (may_be_same(unit, trained) if trained else _is_optional(unit)):
        raise DataError(f"{change} Convert the values, or train again.")
    percent = " 5% is read as 0.05." if "%" in (unit, trained) else ""
    warn(f"{change}{percent} Check that the values mean the same.")


def numbers_for_missing(spellings: Sequence[str] | None) -> list[float]:
    numbers = []
    for spelling in spellings or ():
        with suppress(ValueError):
            numbers.append(float(spelling))
    return numbers


def _checked(table: Table, name: str, found: Measured) -> Measured:
    values = found.values
    for number in numbers_for_missing(table.missing):
        with np.errstate(over="ignore"):
            stored = np.float32(number) if found.scale.float32 else number
            values = np.where(values == stored, np.nan, values)
    if (huge := np.abs(values) > LARGEST).any():
        problem = "the number is infinite or nearly so. Mend or empty the cell."
        raise table.error(int(huge.argmax()), name, problem)
    return Measured(values, found.scale)


def _read_directly(table: Table, name: str) -> Measured | None:
    """The quick way, for typed columns and for text that is plainly numbers."""
    column = table.columns[name]
    if name in table.typed:
        values, kinds = table.typed[name]
        only_numbers = np.isin(kinds, (Stored.NUMBER, Stored.EMPTY)).all()
        return Measured(values, Scale()) if only_numbers else None
    is_text = column.type == pa.string() and table.delimiter in (",", "\t")
    typed = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    if is_text and _points_are_decimal(table, column):
        column = pc.if_else(pc.equal(column, ""), None, column)
    elif pa.types.is_decimal(column.type):
        # Arrow's own cast misses the nearest float, which the same number in another file gets.
        column = column.cast(pa.string())
    elif not any(check(column.type) for check in typed):
        return None
    try:
        values = np.asarray(column.cast(pa.float64(), safe=False).to_numpy(), np.float64)
    except pa.ArrowInvalid:
        return None
    if is_text and table.missing is not None and np.isnan(values).sum() > column.null_count:
        return None
    return Measured(values, Scale(float32=column.type == pa.float32()))


class _AmountColumn:
    """A column with text in it. A workbook's typed numbers keep their values."""

    def __init__(self, table: Table, name: str, written: Written) -> None:
        self._table, self._name, self._written = table, name, written
        self._amounts = amounts = Amounts(written.texts)
        self._typed = table.stored_as(name, Stored.NUMBER) & written.filled
        self._readable = amounts.fits_either()[written.rows] | self._typed
        self._units = np.where(self._readable, amounts.units[written.rows], 0)
        counts = np.bincount(self._units[self._readable], minlength=len(amounts.unit_names))
        self._used = [amounts.unit_names[at] for at in np.argsort(-counts) if at and counts[at]]
        self._unit = self._used[0] if self._used else ""
        if not _is_optional(self._unit) and counts[0] > counts[1:].sum():
            self._unit = ""
        self._agreeing = self._readable & self._has_the_unit()

    def _has_the_unit(self) -> Mask:
        same: Mask = self._units == self._amounts.unit_names.index(self._unit)
        if not self._unit:
            return same
        bare: Mask = self._units == 0
        if not _is_optional(self._unit):
            bare &= self._amounts.is_zero()[self._written.rows]
        return same | bare

    def _share(self, rows: Mask) -> float:
        return float(rows.sum() / filled) if (filled := self._written.filled.sum()) else 1

    def holds_numbers(self, warn: Warn) -> bool:
        amounts, written = self._amounts, self._written
        if self._share(self._readable & amounts.surely_number[written.rows]) >= 0.5:
            return True
        if self._share(amounts.are_codes()[written.rows]) >= 0.5:
            return False
        maybe_names = self._share(self._readable & amounts.maybe_name[written.rows]) >= 0.5
        if self._share(self._agreeing) == 1:
            has_fractions = amounts.has(".").any() or amounts.only(",").any()
            return bool(not maybe_names or has_fractions or len(written.texts) > _FEW_NAMES)
        if written.are_choices() or self._share(self._readable) < 0.5:
            return False
        if not maybe_names and (
            self._share(self._agreeing) > 0.5 or all(map(is_currency, self._used))
        ):
            return True
        if 1 < len(self._used) <= 5:
            warn(
                f"{self._table.source}, column {self._name!r} has amounts in several units "
                f"({', '.join(self._used)}), so it is read as categories. Convert them to one, or "
                "list the column under `categorical`."
            )
        return False

    def read(self, cure: str, warn: Warn) -> Measured:
        table, name, written = self._table, self._name, self._written
        mark = _decimal_mark(table, name, self._amounts, written.rows[~self._typed], warn)
        values: Floats = self._amounts.values(mark)[written.rows]
        if self._typed.any():
            values = np.where(self._typed, table.typed[name].values, values)
        if (wrong := written.filled & (np.isnan(values) | ~self._agreeing)).any():
            row = int(wrong.argmax())
            in_unit = f" in {self._unit!r}, as the others are" if self._unit else ""
            problem = f"is not a number{in_unit if self._readable[row] else ''}"
            raise table.error(row, name, f"{written.cell(row)} {problem}. {cure}")
        if self._unit == "%" and (bare := (self._units == 0) & (np.abs(values) > 1)).any():
            row = int(bare.argmax())
            problem = f"{written.cell(row)} lacks the % of other cells, and 5% is read as 0.05."
            warn(str(table.error(row, name, f"{problem} Write them all alike.")))
        return Measured(values, Scale(unit=self._unit))


def _column_has(table: Table, name: str, mark: str) -> bool:
    """Whether the start of a column has numbers that only this mark can explain."""
    start = table.columns[name].slice(0, SAMPLE_ROWS)
    if not cells.is_text(start):
        return False
    start = start.cast(pa.string())
    if name in table.typed:
        start = start.filter(table.typed[name].kinds[:SAMPLE_ROWS] == Stored.TEXT)
    if not pc.any(pc.match_substring_regex(start, "," if mark == "," else "[.,]")).as_py():
        return False
    texts = cells.tidy(start)
    sample = Amounts(texts)
    numeric = np.mean(sample.fits_either() | cells.is_missing(table, texts)) > 0.9
    return bool(numeric and sample.only(mark).any())


def _file_has(table: Table, mark: str) -> bool:
    if mark not in table.decimal_marks:
        names = (name for name in table.columns if name not in table.not_numbers)
        table.decimal_marks[mark] = any(_column_has(table, name, mark) for name in names)
    return table.decimal_marks[mark]


def _points_are_decimal(table: Table, column: pa.ChunkedArray) -> bool:
    """A quick answer, which is False where a closer look is needed."""
    if table.decimal:
        return table.decimal == "."
    surely_decimal = pc.match_substring_regex(column.slice(0, 1000), r"^-?0\.|\.(\d{1,2}|\d{4,})$")
    if pc.any(surely_decimal).as_py() or (table.delimiter == "," and not _file_has(table, ",")):
        return True
    return not pc.any(pc.match_substring(column, ".")).as_py()


def _decimal_mark(
    table: Table, name: str, amounts: Amounts, rows: NDArray[np.int32], warn: Warn
) -> str:
    """Whether 1.234 is over a thousand: by the job, else by the column, else by the whole file.

    `rows` has the position among the amounts of each cell that is text.
    """
    if table.decimal:
        return table.decimal
    points, commas = (int(amounts.only(mark)[rows].sum()) for mark in ".,")
    mark = "," if commas > points else "."
    has_comma = amounts.has(",")[rows].any()
    if not (points or commas) and (has_comma or amounts.has(".")[rows].any()):
        unit = amounts.unit_names[amounts.units[rows].max()]
        mark = _mark_of_the_file(table, name, bool(has_comma), unit, warn)
    if mark == "," and "decimal commas" not in table.description:
        table.description += ", decimal commas"
    return mark


def _mark_of_the_file(table: Table, name: str, has_comma: bool, unit: str, warn: Warn) -> str:
    # Between commas, in a workbook and in Parquet, a lone point is decimal by default.
    point_is_usual = not has_comma and table.delimiter in (",", None)
    commas = _file_has(table, ",")
    # Money seldom has three decimals, so 1.234 € may well be over a thousand.
    odd_money = not has_comma and is_currency(unit) and unit not in _WITH_DECIMAL_POINTS
    plain_money = has_comma and unit in _WITH_DECIMAL_POINTS and table.delimiter != ";"
    if not commas and (plain_money or (point_is_usual and not odd_money)):
        return "."
    if commas != _file_has(table, "."):
        return "," if commas else "."
    doubt = f"{table.source}, column {name!r}: a number like 1,234 or 1.234 can be read in two ways"
    if not point_is_usual:
        raise DataError(f'{doubt}. Set `decimal` in the job to "." or ",".')
    warn(f"{doubt}. The point was taken as decimal; see `decimal`.")
    return "."
