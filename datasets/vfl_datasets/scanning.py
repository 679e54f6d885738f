"""What an xlsx file holds, found in its XML before calamine opens it.

calamine gives an error and a formula without a value as empty cells. And it aborts the process
where a sheet's extent, or its copies of shared texts, do not fit into memory.

No pattern here looks past the next cell, so a scan takes linear time.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from vfl_datasets import limits
from vfl_datasets.errors import DataError
from vfl_datasets.strays import letters_of
from vfl_datasets.table import Stored

_CHUNK = 1 << 22
_LONGEST_ELEMENT = 1 << 26
_PLACE = rb"""[^<]*?\sr\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})["']"""
# A cell that has only a format closes itself.
_FILLED = re.compile(rb"<c(?=\s)(?=%b)[^<>]*(?<!/)>(?!</c>)" % _PLACE)
_UNPLACED = re.compile(rb"<c(?=[\s/>])(?!%b)" % _PLACE)
_ROW = rb"""<row(?=[\s/>])(?:[^<]*?\sr\s*=\s*["'](\d{1,10})["'])?"""
_ROW_OR_CELL = re.compile(rb"%b|<c(?=[\s/>])(?:%b)?" % (_ROW, _PLACE))
_TYPE = re.compile(rb"""<c(?=\s)[^<]*?\st\s*=\s*["'](\w+)""")
_VALUE = re.compile(rb"<v(?:\s[^<>]*)?>([^<]*)")
_SHARED = re.compile(
    rb"""<c(?=[^<]*\st\s*=\s*["']s["'])(?:[^<]*<(?![cv][\s>]))*[^<]*<v[^<>]*>\s*(\d{1,10})"""
)
_MERGED = re.compile(rb"<mergeCell\s+ref=.([A-Z]{1,3})(\d{1,7}):([A-Z]{1,3})(\d{1,7})")


@dataclass(frozen=True)
class Fault:
    """A cell that has no value."""

    kind: Stored
    text: str

    def __str__(self) -> str:
        return self.text


class Area(NamedTuple):
    """Counted from 0."""

    rows: range
    columns: range


@dataclass
class Scan:
    rows: int = 0
    columns: int = 0
    cells: int = 0
    # The bytes of the shared texts, once for each cell that has one.
    shared: int = 0
    # By row and column, from 0.
    faults: dict[tuple[int, int], Fault] = field(default_factory=dict)
    merged: list[Area] = field(default_factory=list)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number


def _whole(archive: zipfile.ZipFile, path: str, element: bytes) -> Iterator[bytes]:
    """The XML without prefixes, in pieces that cut no such element."""
    rest = b""
    with archive.open(path) as file:
        while chunk := file.read(_CHUNK):
            rest += chunk
            if b":" + element in rest:
                rest = re.sub(rb"(?<=<)(/?)[\w.-]{1,99}:", rb"\1", rest)
            xml, end, rest = rest.rpartition(b"</%b>" % element)
            if len(rest) > _LONGEST_ELEMENT:
                raise zipfile.BadZipFile
            yield xml + end
    yield rest


def _with_places(xml: bytes, row: int) -> tuple[bytes, int]:
    """A row or a cell that does not say where it is follows the one before it.

    `row` is the number of the row above this XML, and that of its last row comes back.
    """
    column = 0

    def place(found: re.Match[bytes]) -> bytes:
        nonlocal row, column
        if found[0].startswith(b"<row"):
            row, column = int(found[1] or row + 1), 0
        elif found[2]:
            column = _column_number(found[2])
        else:
            column += 1
            return b'<c r="%b%d"' % (letters_of(column - 1).encode(), row)
        return found[0]

    return re.sub(_ROW_OR_CELL if _UNPLACED.search(xml) else _ROW, place, xml), row


def _formulas_and_errors(xml: bytes) -> Iterator[tuple[tuple[int, int], str, bool]]:
    """For each error and formula, its place, its saved value, and whether it is an error."""
    if not any(sign in xml for sign in (b"<f", b'"e"', b"'e'")):
        return
    for piece in xml.split(b"</c>"):
        if not (b"<f" in piece or b'"e"' in piece or b"'e'" in piece):
            continue
        if (found := _FILLED.search(piece)) is None:
            continue
        typed, saved = _TYPE.match(piece, found.start()), _VALUE.search(piece, found.end())
        kind = typed[1] if typed else b"n"
        value = saved[1].decode(errors="replace") if saved else ""
        is_empty_text = not value and kind in (b"str", b"inlineStr")
        if kind == b"e" or (re.search(rb"<f[\s>/]", piece) and not is_empty_text):
            yield (int(found[2]) - 1, _column_number(found[1]) - 1), value, kind == b"e"


def _scan(
    archive: zipfile.ZipFile, path: str, lengths: NDArray[np.int64], never_computed: bool
) -> Scan:
    scan, row = Scan(), 0
    zeros: list[tuple[int, int]] = []
    for xml in _whole(archive, path, b"row"):
        xml, row = _with_places(xml, row)
        if places := _FILLED.findall(xml):
            letters, rows = (set(each) for each in zip(*places, strict=True))
            scan.columns = max(scan.columns, *map(_column_number, letters))
            scan.rows = max(scan.rows, *map(int, rows))
            scan.cells += len(places)
        if len(lengths):
            used = np.array(list(map(int, _SHARED.findall(xml))), np.int64)
            scan.shared += int(lengths.take(used, mode="clip").sum())
        for left, top, right, bottom in _MERGED.findall(xml):
            columns = range(_column_number(left) - 1, _column_number(right))
            scan.merged.append(Area(range(int(top) - 1, int(bottom)), columns))
        for place, value, is_error in _formulas_and_errors(xml):
            if is_error:
                if value != "#N/A":
                    scan.faults[place] = Fault(Stored.ERROR, value)
            elif not value:
                scan.faults[place] = Fault(Stored.FORMULA, "=")
            elif value == "0":
                zeros.append(place)
            else:
                never_computed = False
    # Some libraries save 0 for every formula, and ask the spreadsheet to compute them on opening.
    if never_computed:
        scan.faults |= dict.fromkeys(zeros, Fault(Stored.FORMULA, "="))
    return scan


def _shared_lengths(archive: zipfile.ZipFile, path: str) -> NDArray[np.int64]:
    """In bytes of XML, which are no fewer than those of the texts."""
    pieces = [
        np.fromiter(map(len, re.split(rb"<si(?=[\s/>])", xml)[1:]), np.int64)
        for xml in _whole(archive, path, b"si")
    ]
    return np.concatenate(pieces)


def _count_cells(archive: zipfile.ZipFile, path: str) -> int:
    """Far quicker than a scan. Empty ones count too."""
    return sum(xml.count(b"<c") for xml in _whole(archive, path, b"row"))


def _parse(archive: zipfile.ZipFile, path: str) -> ElementTree.Element:
    if archive.getinfo(path).file_size > _LONGEST_ELEMENT:
        raise zipfile.BadZipFile
    return ElementTree.fromstring(archive.read(path))


def scan_sheets(source: str, data: bytes) -> dict[str, Scan]:
    """By the sheets' names."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        paths = {path.lower().replace("\\", "/"): path for path in archive.namelist()}
        if "xl/workbook.xml" not in paths:
            raise DataError(_another_format(source, paths))
        size = sum(each.file_size for each in archive.filelist)
        limits.require_unpacked_size(source, size, len(data))
        book = _parse(archive, paths["xl/workbook.xml"])
        links = _parse(archive, paths["xl/_rels/workbook.xml.rels"])
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        sheets = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            path = posixpath.normpath(posixpath.join("/xl", targets.get(link, ""))).lower()
            if path := paths.get(path[1:], paths.get(path.removeprefix("/xl/"), "")):
                sheets[sheet.get("name", "")] = path
        if len(set(sheets.values())) < len(sheets):
            raise zipfile.BadZipFile
        # Most files are packed too loosely to need counting.
        if size > len(b"<c/>") * limits.MAX_WORKBOOK_CELLS[1] * len(data):
            cells = sum(_count_cells(archive, path) for path in sheets.values())
            limits.require_few(source, cells, "cells", limits.MAX_WORKBOOK_CELLS, len(data))
        texts = [path for name, path in paths.items() if name.endswith("sharedstrings.xml")]
        lengths = _shared_lengths(archive, texts[0]) if texts else np.zeros(0, np.int64)
        settings = book.find("{*}calcPr")
        on_opening = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
        return {name: _scan(archive, path, lengths, on_opening) for name, path in sheets.items()}


def _another_format(source: str, paths: dict[str, str]) -> str:
    for member, kind in {"content.xml": "an ods", "xl/workbook.bin": "an xlsb"}.items():
        if member in paths:
            return f"{source} is {kind} file, which vfl does not read. Save it as xlsx or CSV."
    return f"{source} is a zip archive, but no xlsx workbook. Unpack it, and name the table's file."
