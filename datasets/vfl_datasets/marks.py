"""Whether a column's decimal mark is the point or the comma, and so what 1.234 is."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import cells
from vfl_datasets.amounts import Amounts, is_currency
from vfl_datasets.errors import DataError
from vfl_datasets.scale import Scale, Warn
from vfl_datasets.table import SAMPLE_ROWS, Stored, Table

OTHER = {".": ",", ",": "."}
# Beside these, $1,234 is over a thousand.
_WITH_DECIMAL_POINTS = ("$", "¥", "GBP", "INR")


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


def of_the_file(table: Table) -> str | None:
    """For a column of whole numbers, which a later file may write as 8.500."""
    if table.decimal or table.delimiter is None:
        return table.decimal
    marks = [mark for mark in OTHER if _file_has(table, mark)]
    return marks[0] if len(marks) == 1 else None


def _since_training(table: Table, mark: str) -> str:
    """That of training, unless a column that had it shows that the file is written otherwise."""
    if (change := f"{OTHER[mark]} for {mark}") not in table.decimal_marks:
        names = (name for name, own in table.trained_marks.items() if own == mark)
        table.decimal_marks[change] = any(_column_has(table, name, OTHER[mark]) for name in names)
    return OTHER[mark] if table.decimal_marks[change] else mark


def points_are_decimal(table: Table, column: pa.ChunkedArray, trained: str | None) -> bool:
    """A quick answer, which is False where a closer look is needed."""
    if table.decimal:
        return table.decimal == "."
    if table.has_unrelated_rows and trained:
        return trained == "."
    surely_decimal = pc.match_substring_regex(column.slice(0, 1000), r"^-?0\.|\.(\d{1,2}|\d{4,})$")
    if pc.any(surely_decimal).as_py():
        return True
    if trained is None and table.delimiter == "," and not _file_has(table, ","):
        return True
    if not pc.any(pc.match_substring(column, ".")).as_py():
        return True
    return trained is not None and _since_training(table, trained) == "."


def of_amounts(
    table: Table, name: str, amounts: Amounts, rows: NDArray[np.int32], rules: Scale, warn: Warn
) -> str | None:
    """By the job, else by the column, else by training, else by the whole file.

    `rows` has the position among the amounts of each cell that is text. None if no cell has a mark.
    """
    if table.decimal:
        return table.decimal
    if table.has_unrelated_rows and rules.decimal:
        return rules.decimal
    points, commas = (int(amounts.only(mark)[rows].sum()) for mark in ".,")
    has_comma = bool(amounts.has(",")[rows].any())
    if points or commas:
        mark = "," if commas > points else "."
    elif not (has_comma or amounts.has(".")[rows].any()):
        return None
    elif rules.decimal:
        mark = _since_training(table, rules.decimal)
    else:
        unit = amounts.unit_names[amounts.units[rows].max()]
        mark = _by_other_columns(table, name, has_comma, unit, rules, warn)
    if mark == "," and "decimal commas" not in table.description:
        table.description += ", decimal commas"
    return mark


def _by_other_columns(
    table: Table, name: str, has_comma: bool, unit: str, rules: Scale, warn: Warn
) -> str:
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
    if not (point_is_usual and rules.at_face_value):
        raise DataError(f'{doubt}. Set `decimal` in the job to "." or ",".')
    warn(f"{doubt}. The point was taken as decimal; see `decimal`.")
    return "."
