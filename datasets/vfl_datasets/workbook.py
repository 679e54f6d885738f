"""Excel workbooks."""

import datetime
import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from vfl_datasets import days, header
from vfl_datasets.errors import DataError
from vfl_datasets.limits import ANY_SPREAD_UP_TO, MAX_SPREAD
from vfl_datasets.sheet_scan import Fault, Scan, scan_sheets
from vfl_datasets.table import FileForm, Stored, Table, Typed, fold, name_columns

Grid = list[list[Any]]
_ONE_DAY = datetime.timedelta(days=1)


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
            return days.serial(cell), Stored.DATE
        case datetime.date():
            return (cell - days.EPOCH.date()).days, Stored.DATE
        case datetime.time():
            return days.serial(datetime.datetime.combine(days.EPOCH, cell)), Stored.TIME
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


def _is_too_spread(scan: Scan) -> bool:
    return scan.rows * scan.columns > max(ANY_SPREAD_UP_TO, MAX_SPREAD * scan.cells)


def _read_sheet(
    source: str, data: bytes, form: FileForm, expected: Sequence[str]
) -> tuple[str, Grid, Scan]:
    """The sheet that the job names, or else the one that has the data."""
    scans = scan_sheets(source, data)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    wanted = {
        name: scans.get(name, Scan())
        for name in book.sheet_names
        if form.sheet is None or fold(name) == fold(form.sheet)
    }
    spread = [name for name, scan in wanted.items() if _is_too_spread(scan)]
    grids = {
        name: grid
        for name in wanted
        if name not in spread
        and (grid := book.get_sheet_by_name(name).to_python(skip_empty_area=False))
    }
    fitting = [
        name for name in grids if header.names_row(_start(grids[name]), expected) is not None
    ]
    # A sheet that cannot be opened is passed over only beside a larger one with the data.
    largest = max((wanted[name].cells for name in (fitting if expected else grids)), default=0)
    for name in spread:
        if (scan := wanted[name]).cells >= largest:
            raise DataError(
                f"{source}, sheet {name!r} spans {scan.rows:,} rows and {scan.columns:,} columns, "
                f"nearly all empty. The limit is {ANY_SPREAD_UP_TO:,} cells, or {MAX_SPREAD} times "
                "the filled ones. Delete the stray cells, or name another `sheet`."
            )
    fitting = fitting or list(grids)
    if len(fitting) != 1:
        raise DataError(
            f"{source} has the sheets {', '.join(map(repr, book.sheet_names))}. "
            "Name the one with the data under `sheet` in the job."
        )
    return fitting[0], grids[fitting[0]], wanted[fitting[0]]


def read_workbook(source: str, data: bytes, form: FileForm, expected: Sequence[str]) -> Table:
    try:
        sheet, rows, scan = _read_sheet(source, data, form, expected)
    # zipfile raises RuntimeError for a password or an unknown compression.
    except (CalamineError, zipfile.BadZipFile, ParseError, KeyError, RuntimeError):
        raise DataError(f"{source} is no workbook, or is damaged. Save it again as xlsx.") from None
    width = len(rows[0])
    for (row, column), fault in scan.faults.items():
        if column < width:
            rows += [[""] * width for _ in range(row + 1 - len(rows))]
            rows[row][column] = fault
    margin = min(_leading_gaps(row) for row in rows)
    names, start = header.locate(source, [row[margin:] for row in _start(rows)], form, expected)
    kept = [at for at in range(start, len(rows)) if any(str(cell).strip() for cell in rows[at])]

    def cells(position: int) -> list[Any]:
        return [rows[at][margin + position] for at in kept]

    def texts(position: int) -> pa.ChunkedArray:
        return pa.chunked_array([list(map(_text, cells(position)))], pa.string())

    places = name_columns(source, names, texts)
    table = Table(source, {name: texts(at) for name, at in places.items()}, len(kept))
    if merged := [area for row, area in scan.merged if kept and kept[0] <= row <= kept[-1]]:
        table.warnings.append(
            f"{source} has merged cells among its rows, such as {merged[0]}, and all but the first "
            "of them count as empty. Unmerge them, and fill each one."
        )
    return replace(
        table,
        rows=len(kept) if places else 0,
        row_number=lambda row: kept[row] + 1,
        description=f"sheet {sheet!r}",
        typed={name: _typed(cells(at)) for name, at in places.items()},
    )
