"""Excel workbooks.

calamine reads the cells. It gives an error and a formula without a value as empty cells, and it
aborts the process where a sheet's extent does not fit into memory. So the XML is scanned first.
"""

import datetime
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from vfl_datasets import dates, header
from vfl_datasets.errors import DataError
from vfl_datasets.limits import ANY_SPREAD_UP_TO, MAX_SPREAD, require_unpacked_size
from vfl_datasets.table import FileForm, Stored, Table, Typed, fold, name_columns

Grid = list[list[Any]]
_ONE_DAY = datetime.timedelta(days=1)
_CHUNK = 1 << 22
_LONGEST_ROW = 1 << 26


@dataclass(frozen=True)
class Fault:
    """A cell that has no value."""

    kind: Stored
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass
class Scan:
    rows: int = 0
    columns: int = 0
    cells: int = 0
    # By row and column, from 0.
    faults: dict[tuple[int, int], Fault] = field(default_factory=dict)
    # Ranges like A2:A5, with their first row from 0.
    merged: list[tuple[int, str]] = field(default_factory=list)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * 26 + letter - ord("A") + 1
    return number


def _whole_rows(archive: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    rest = b""
    with archive.open(path) as file:
        while chunk := file.read(_CHUNK):
            rows, end, rest = (rest + chunk).rpartition(b"row>")
            if len(rest) > _LONGEST_ROW:
                raise zipfile.BadZipFile
            yield rows + end
    yield rest


def _scan(archive: zipfile.ZipFile, path: str, never_computed: bool) -> Scan:
    scan, prefix = Scan(), None
    zeros: list[tuple[int, int]] = []
    for xml in _whole_rows(archive, path):
        if prefix is None and (root := re.search(rb"<(\w+:|)worksheet\b", xml)):
            prefix = root[1]
        tag = prefix or b""
        # A cell that has only a format closes itself.
        cell = rb"<%bc\s(?:[^>]*?\s)??r=[\"']([A-Z]{1,7})(\d{1,10})[^>]*(?<!/)>" % tag
        if places := re.findall(cell, xml):
            letters, rows = (set(each) for each in zip(*places, strict=True))
            scan.columns = max(scan.columns, *map(_column_number, letters))
            scan.rows = max(scan.rows, *map(int, rows))
            scan.cells += len(places)
        merged = re.findall(rb"mergeCell ref=.([A-Z]+(\d{1,10}):[A-Z]+\d+)", xml)
        scan.merged += [(int(row) - 1, area.decode()) for area, row in merged]
        if not any(sign in xml for sign in (b"<%bf" % tag, b't="e"', b"t='e'")):
            continue
        for found in re.finditer(cell + rb"(?s:(.*?))</%bc>" % tag, xml):
            place = int(found[2]) - 1, _column_number(found[1]) - 1
            saved = re.search(rb"<%bv(?:\s[^>]*)?>([^<]*)" % tag, found[3])
            value = saved[1].decode() if saved else ""
            kind = re.match(rb"[^>]*\st=.(\w+)", found[0])
            if kind and kind[1] == b"e":
                if value != "#N/A":
                    scan.faults[place] = Fault(Stored.ERROR, value)
            elif re.search(rb"<%bf[\s>/]" % tag, found[3]):
                is_text = kind and kind[1] in (b"str", b"inlineStr")
                if not value and not is_text:
                    scan.faults[place] = Fault(Stored.FORMULA, "=")
                elif value == "0":
                    zeros.append(place)
                else:
                    never_computed = False
    # Some libraries save 0 for every formula, and ask the spreadsheet to compute them on opening.
    if never_computed:
        scan.faults |= dict.fromkeys(zeros, Fault(Stored.FORMULA, "="))
    return scan


def _scan_sheets(source: str, data: bytes) -> dict[str, Scan]:
    """By the sheets' names. Empty for any format but xlsx."""
    if not data.startswith(b"PK"):
        return {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_unpacked_size(source, sum(each.file_size for each in archive.filelist), len(data))
        paths = {path.lower().replace("\\", "/"): path for path in archive.namelist()}
        if "xl/workbook.xml" not in paths:
            return {}
        book = ElementTree.fromstring(archive.read(paths["xl/workbook.xml"]))
        links = ElementTree.fromstring(archive.read(paths["xl/_rels/workbook.xml.rels"]))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        settings = book.find("{*}calcPr")
        on_opening = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
        scans = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            path = posixpath.normpath(posixpath.join("/xl", targets.get(link, ""))).lower()
            if path := paths.get(path[1:], paths.get(path.removeprefix("/xl/"), "")):
                scans[sheet.get("name", "")] = _scan(archive, path, on_opening)
        return scans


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
            return dates.serial(cell), Stored.DATE
        case datetime.date():
            return (cell - dates.EPOCH.date()).days, Stored.DATE
        case datetime.time():
            return dates.serial(datetime.datetime.combine(dates.EPOCH, cell)), Stored.TIME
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
    scans = _scan_sheets(source, data)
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
