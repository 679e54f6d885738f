"""Excel workbooks."""

import datetime
import io
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from vfl_datasets import header
from vfl_datasets.errors import DataError
from vfl_datasets.table import FileForm, Table, fold, in_memory


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        # Past 15 digits a spreadsheet has lost some, which the exponent form lets the id check see.
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.17e}"
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return str(cell)


def _leading_gaps(row: Sequence[str]) -> int:
    for position, cell in enumerate(row):
        if cell:
            return position
    return len(row)


def read_workbook(source: str, data: bytes, form: FileForm, expected: Sequence[str]) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        wanted = [
            name
            for name in book.sheet_names
            if form.sheet is None or fold(name) == fold(form.sheet)
        ]
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in wanted
        }
    except CalamineError:
        raise DataError(f"{source} is no workbook, or is damaged. Save it again as xlsx.") from None
    grids = {
        name: [[_text(cell) for cell in row] for row in rows]
        for name, rows in sheets.items()
        if rows
    }
    fitting = [
        name
        for name, rows in grids.items()
        if header.names_row(rows[: header.SAMPLE_ROWS], expected) is not None
    ]
    if not fitting:
        fitting = list(grids)
    if len(fitting) != 1:
        raise DataError(
            f"{source} has the sheets {', '.join(map(repr, book.sheet_names))}. "
            "Name the one with the data under `sheet` in the job."
        )
    rows = grids[fitting[0]]
    margin = min(_leading_gaps(row) for row in rows)
    rows = [row[margin:] for row in rows]
    names, start = header.locate(source, rows[: header.SAMPLE_ROWS], form, expected)
    kept = [at for at in range(start, len(rows)) if header.filled(rows[at])]
    columns = [
        pa.chunked_array([[rows[at][position] for at in kept]], pa.string())
        for position in range(len(names))
    ]
    return replace(
        in_memory(source, names, columns),
        row_number=lambda row: kept[row] + 1,
        description=f"sheet {fitting[0]!r}",
        decimal=form.decimal,
    )
