"""Excel workbooks in the format xlsx, whose cells calamine reads."""

import datetime
import io
import zipfile
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import python_calamine
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from vfl_datasets import header, limits
from vfl_datasets.errors import DataError
from vfl_datasets.scale import EPOCH, serial
from vfl_datasets.scanning import Area, Fault, Scan, scan_sheets
from vfl_datasets.sheets import sheets_with_data
from vfl_datasets.strays import find_strays, letters_of
from vfl_datasets.table import FileForm, Stored, Table, Typed, fold, name_columns
from vfl_datasets.totals import without_totals

Grid = list[list[Any]]
_ONE_DAY = datetime.timedelta(days=1)
# The scan has the merged cells. calamine has this key since 0.12, which Python 3.10 cannot have.
_OPTIONS = {"load_merged_cells": False} if hasattr(python_calamine, "MergedCellsNotLoaded") else {}


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        # Past 15 digits a spreadsheet has lost some, which the exponent form lets the id check see.
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.17e}"
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell)


def _value(cell: object) -> tuple[float, Stored]:
    match cell:
        case str() | bool():
            return np.nan, Stored.EMPTY if cell == "" else Stored.TEXT
        case int() | float():
            return cell, Stored.NUMBER
        case datetime.datetime():
            return serial(cell), Stored.DATE
        case datetime.date():
            return (cell - EPOCH.date()).days, Stored.DATE
        case datetime.time():
            return serial(datetime.datetime.combine(EPOCH, cell)), Stored.TIME
        case datetime.timedelta():
            return cell / _ONE_DAY, Stored.TIME
    assert isinstance(cell, Fault)
    return np.nan, cell.kind


def _typed(cells: list[Any]) -> Typed:
    if set(map(type, cells)) <= {int, float}:
        return Typed(np.array(cells, np.float64), np.full(len(cells), Stored.NUMBER, np.int8))
    values, kinds = zip(*map(_value, cells), strict=True)
    return Typed(np.array(values, np.float64), np.array(kinds, np.int8))


def _leading_gaps(row: Sequence[object]) -> int:
    for position, cell in enumerate(row):
        if cell != "":
            return position
    return len(row)


def _start(grid: Grid) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in grid[: header.SAMPLE_ROWS]]


def _too_large(source: str, scans: dict[str, Scan], packed: int) -> dict[str, str]:
    """The sheets that cannot be opened beside the others, each with its error."""
    errors = {}
    texts = {name: scan.shared for name, scan in scans.items()}
    budget = min(limits.MAX_UNPACKED, limits.most_unpacked(packed))
    for name in limits.past_the_budget(texts, budget):
        errors[name] = (
            f"{source} unpacks to over {limits.unpacked_limit(budget + 1)}, which is the limit, "
            f"with the texts that repeat on its sheet {name!r}. Shorten or delete them."
        )
    spread = {
        name: scan.rows * scan.columns
        for name, scan in scans.items()
        if scan.rows * scan.columns > limits.MAX_SPREAD * scan.cells
    }
    for name in limits.past_the_budget(spread, limits.ANY_SPREAD_UP_TO):
        errors[name] = (
            f"{source}, sheet {name!r} spans {scans[name].rows:,} rows and "
            f"{scans[name].columns:,} columns, nearly all empty. The limit is "
            f"{limits.ANY_SPREAD_UP_TO:,} cells, or {limits.MAX_SPREAD} times the filled ones. "
            "Delete the stray cells, or name another `sheet`."
        )
    return errors


def _read_sheet(
    source: str, data: bytes, form: FileForm, expected: Sequence[str]
) -> tuple[str, Grid, Scan]:
    """The sheet that the job names, or else the one that has the data."""
    scans = scan_sheets(source, data)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    wanted = {
        name: scan
        for name, scan in scans.items()
        if form.sheet is None or fold(name) == fold(form.sheet)
    }
    errors = _too_large(source, wanted, len(data))
    sheets: dict[str, CalamineSheet] = {
        name: book.get_sheet_by_name(name, **_OPTIONS)
        for name, scan in wanted.items()
        if scan.cells and name not in errors
    }
    starts = {
        name: start
        for name, sheet in sheets.items()
        if (start := _start(sheet.to_python(skip_empty_area=False, nrows=header.SAMPLE_ROWS)))
    }
    fitting = sheets_with_data(starts, expected)
    # A sheet that cannot be opened is passed over only beside a larger one with the data.
    largest = max((wanted[name].cells for name in fitting), default=0)
    for name, error in errors.items():
        if wanted[name].cells >= largest:
            raise DataError(error)
    fitting = fitting or list(starts)
    if len(fitting) != 1:
        cure = "Name the one with the data under `sheet` in the job."
        if not expected and form.sheet is None:
            # Only `vfl init` reads a file without knowing its id, and it has no job yet.
            cure = "Name the id column with --id, by which the one with the data is found."
        raise DataError(f"{source} has the sheets {', '.join(map(repr, book.sheet_names))}. {cure}")
    [name] = fitting
    return name, sheets[name].to_python(skip_empty_area=False), wanted[name]


def _fill_down(rows: Grid, merged: list[Area], first: int) -> None:
    """A cell that is merged with those below it holds for all their rows."""
    # By column, so that areas which overlap take no more time.
    filled_up_to: dict[int, int] = {}
    for area in sorted(merged, key=lambda area: area.rows.start):
        top, column = area.rows.start, area.columns.start
        if max(first, filled_up_to.get(column, 0)) <= top < len(rows) and column < len(rows[0]):
            filled_up_to[column] = area.rows.stop
            for row in rows[top : area.rows.stop]:
                if row[column] == "":
                    row[column] = rows[top][column]


def _require_unmerged(
    source: str, rows: Grid, merged: list[Area], kept: list[int], columns: list[int]
) -> None:
    """Nothing tells which of several columns a cell across them belongs to."""
    for area in merged:
        top, left = area.rows.start, area.columns.start
        if not kept or not kept[0] <= top <= kept[-1]:
            continue
        spanned = bisect_left(columns, area.columns.stop) - bisect_left(columns, left)
        if spanned > 1 and rows[top][left] != "":
            raise DataError(
                f"{source}, row {top + 1}: the cells {letters_of(left)}{top + 1}:"
                f"{letters_of(area.columns.stop - 1)}{area.rows.stop} are merged across columns. "
                "Unmerge them and fill each one, or remove the row."
            )


def read_workbook(source: str, data: bytes, form: FileForm, expected: Sequence[str]) -> Table:
    try:
        sheet, rows, scan = _read_sheet(source, data, form, expected)
    # zipfile raises RuntimeError for a password or an unknown compression.
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError, RuntimeError):
        raise DataError(f"{source} is no workbook, or is damaged. Save it again as xlsx.") from None
    width = len(rows[0])
    for (row, column), fault in scan.faults.items():
        if column < width:
            rows += [[""] * width for _ in range(row + 1 - len(rows))]
            rows[row][column] = fault
    margin = min(_leading_gaps(row) for row in rows)
    names, start = header.locate(source, [row[margin:] for row in _start(rows)], form, expected)
    kept = [at for at in range(start, len(rows)) if any(str(cell).strip() for cell in rows[at])]
    merged = [] if form.at_face_value else scan.merged
    _fill_down(rows, merged, start)

    def cells(position: int) -> list[Any]:
        return [rows[at][margin + position] for at in kept]

    def texts(position: int) -> pa.ChunkedArray:
        return pa.chunked_array([list(map(_text, cells(position)))], pa.string())

    places = name_columns(source, names, texts)
    table = Table(
        source,
        {name: texts(at) for name, at in places.items()},
        len(kept) if places else 0,
        row_number=lambda row: kept[row] + 1,
        description=f"sheet {sheet!r}",
        typed={name: _typed(cells(at)) for name, at in places.items()},
    )
    table.strays = find_strays(table, names, places, margin)
    table = without_totals(table, expected)
    columns = [margin + at for at in places.values()]
    _require_unmerged(source, rows, merged, kept[: len(table)], columns)
    return table
