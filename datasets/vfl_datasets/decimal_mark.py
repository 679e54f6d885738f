"""Whether 1.234 is a little over one, or over a thousand."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import cells
from vfl_datasets.amounts import Amounts
from vfl_datasets.errors import DataError
from vfl_datasets.scale import Warn
from vfl_datasets.table import HABIT_ROWS, Stored, Table
from vfl_datasets.units import is_currency

# Beside these, $1,234 is over a thousand.
_WITH_DECIMAL_POINTS = ("$", "¥", "GBP", "INR")


def _habit(table: Table, name: str, mark: str) -> bool:
    """Whether the start of a column has numbers that only this mark can explain."""
    start = table.columns[name].slice(0, HABIT_ROWS)
    if not cells.is_text(start):
        return False
    start = start.cast(pa.string())
    if name in table.typed:
        start = start.filter(table.typed[name].kinds[:HABIT_ROWS] == Stored.TEXT)
    if not pc.any(pc.match_substring_regex(start, "," if mark == "," else "[.,]")).as_py():
        return False
    texts = cells.tidy(start)
    sample = Amounts(texts)
    numeric = np.mean(sample.fits_either() | cells.is_missing(table, texts)) > 0.9
    return bool(numeric and sample.only(mark).any())


def _file_has(table: Table, mark: str) -> bool:
    if mark not in table.habits:
        names = (name for name in table.columns if name not in table.not_numbers)
        table.habits[mark] = any(_habit(table, name, mark) for name in names)
    return table.habits[mark]


def points_are_decimal(table: Table, column: pa.ChunkedArray) -> bool:
    """A quick answer, which is False where a closer look is needed."""
    if table.decimal:
        return table.decimal == "."
    surely_decimal = pc.match_substring_regex(column.slice(0, 1000), r"^-?0\.|\.(\d{1,2}|\d{4,})$")
    if pc.any(surely_decimal).as_py() or (table.delimiter == "," and not _file_has(table, ",")):
        return True
    return not pc.any(pc.match_substring(column, ".")).as_py()


def decimal_mark(
    table: Table, name: str, amounts: Amounts, rows: NDArray[np.int32], warn: Warn
) -> str:
    """By the job, else by the column, else by the rest of the file.

    `rows` has the position among the amounts of each cell that is text.
    """
    if table.decimal:
        return table.decimal
    points, commas = (int(amounts.only(mark)[rows].sum()) for mark in ".,")
    mark = "," if commas > points else "."
    has_comma = amounts.has(",")[rows].any()
    if not (points or commas) and (has_comma or amounts.has(".")[rows].any()):
        unit = amounts.unit_names[amounts.units[rows].max()]
        mark = _by_the_file(table, name, bool(has_comma), unit, warn)
    if mark == "," and "decimal commas" not in table.description:
        table.description += ", decimal commas"
    return mark


def _by_the_file(table: Table, name: str, has_comma: bool, unit: str, warn: Warn) -> str:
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
