"""What calamine does not tell about the sheets of an xlsx file.

It gives an error and a formula without a value as empty cells, and it aborts the process where a
sheet's extent does not fit into memory.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from vfl_datasets.limits import require_unpacked_size
from vfl_datasets.table import Stored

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


def scan_sheets(source: str, data: bytes) -> dict[str, Scan]:
    """By the sheets' names. Empty for the older and the binary formats."""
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
