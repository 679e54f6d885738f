"""CSV files in which users' text stays text, even in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from vfl.storage import atomic

# What a spreadsheet would run: a sign may start a plain number, and nothing else.
_FORMULA = re.compile(r"'*(?![+-]\d+(?:\.\d+)?\Z)[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """Puts an apostrophe before a formula, and before what already looks like an escaped one."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def all_as_text(cells: pa.Array) -> pa.Array:
    may_be = pc.match_substring_regex(cells, r"^['=+\-@\t\r]")
    escaped = pa.array(map(as_text, cells.filter(may_be).to_pylist()), pa.string())
    return pc.replace_with_mask(cells, may_be, escaped)


def as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


class _UnixLines:
    """`csv` quotes a carriage return only if its lines end in one, so it is taken off here."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def write(self, row: str) -> None:
        self._text.write(row.removesuffix("\r\n") + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """None is an empty cell."""
    with atomic(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(_UnixLines(text), lineterminator="\r\n")
        for row in chain([header], rows):
            writer.writerow([as_text(cell) if type(cell) is str else cell for cell in row])
        text.detach()
