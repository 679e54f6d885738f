"""Sizes past which a file is refused before it can use up time or memory."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets.errors import DataError

Key = TypeVar("Key")

MAX_COLUMNS = 20_000
MAX_LINE = 4 << 20
# In characters, as in a spreadsheet.
MAX_CELL = 32_767
# Accents and other combining marks in a row. Sorting them takes quadratic time.
MAX_MARKS = 100
MAX_UNPACKED = 2 << 30
# Past this size, a file may unpack to no more than MAX_RATIO times its own.
ANY_RATIO_UP_TO = 256 << 20
MAX_RATIO = 200
# Past the first number of rows or cells, a file may have the second for each of its bytes.
MAX_ROWS = (5_000_000, 10)
MAX_CELLS = (10_000_000, 100)
# Each of these becomes an object of Python.
MAX_WORKBOOK_CELLS = (2_000_000, 10)
# Past this many cells from A1 to its last one, a sheet must have one in MAX_SPREAD filled.
ANY_SPREAD_UP_TO = 5_000_000
MAX_SPREAD = 20


def require_width(source: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{source} has over {MAX_COLUMNS} columns. Export fewer of them.")


def require_short_lines(source: str, data: bytes) -> None:
    start = 0
    while (end := start + MAX_LINE + 1) <= len(data):
        line_end = max(data.rfind(b"\n", start, end), data.rfind(b"\r", start, end))
        if line_end < 0:
            require_width(source, max(data.count(mark, start, end) for mark in b",;\t|"))
            raise DataError(
                f"{source} has a line of over {MAX_LINE >> 20} MiB, which is the limit. Export it "
                "with a line for each row."
            )
        start = line_end + 1


def long_cell(cells: pa.ChunkedArray | pa.Array) -> tuple[int, str] | None:
    """The first row whose text is past a limit, and what it has too much of."""
    if (pc.max(pc.binary_length(cells)).as_py() or 0) <= 2 * MAX_MARKS:
        return None
    if (row := pc.index(pc.greater(pc.utf8_length(cells), MAX_CELL), True).as_py()) >= 0:
        return row, f"over {MAX_CELL:,} characters"
    # The short pattern is far quicker, and next to no text has it.
    texts = cells.filter(pc.match_substring_regex(cells, r"\pM{5}")).unique()
    if not texts:
        return None
    if found := texts.filter(pc.match_substring_regex(texts, rf"\pM{{{MAX_MARKS + 1}}}")):
        return pc.index(cells, found[0]).as_py(), f"over {MAX_MARKS} combining marks in a row"
    return None


def most_unpacked(packed: int) -> int:
    return max(ANY_RATIO_UP_TO, MAX_RATIO * packed)


def unpacked_limit(size: int) -> str:
    """In words, the limit that something too large is past."""
    if size > MAX_UNPACKED:
        return f"{MAX_UNPACKED >> 30} GiB"
    return f"{ANY_RATIO_UP_TO >> 20} MiB and {MAX_RATIO} times its own size"


def require_unpacked_size(source: str, size: int, packed: int) -> None:
    if size > min(MAX_UNPACKED, most_unpacked(packed)):
        raise DataError(
            f"{source} unpacks to over {unpacked_limit(size)}, which is the limit. Export it as "
            "plain CSV, or without its long texts."
        )


def require_few(source: str, count: int, what: str, limit: tuple[int, int], packed: int) -> None:
    """Repeats take next to no room in a packed file."""
    free, ratio = limit
    if count > max(free, ratio * packed):
        raise DataError(
            f"{source} has {count:,} {what} in {packed:,} bytes. The limit is {free:,} {what}, or "
            f"{ratio} for each byte. If they are all meant, export it as plain CSV."
        )


def require_few_cells(source: str, rows: int, cells: int, packed: int) -> None:
    require_few(source, rows, "rows", MAX_ROWS, packed)
    require_few(source, cells, "cells", MAX_CELLS, packed)


def past_the_budget(sizes: Mapping[Key, int], budget: int) -> list[Key]:
    """The largest ones, without which the others fit."""
    past = []
    for key in sorted(sizes, key=sizes.__getitem__):
        budget -= sizes[key]
        if budget < 0:
            past.append(key)
    return past


def gunzip(path: Path) -> bytes:
    """A large file is measured first, without being held."""
    source, packed = str(path), path.stat().st_size
    # Arrow's gzip stream refuses a file that is padded with zeros, which gzip itself allows.
    with gzip.open(path) as file:
        if (size := len(data := file.read(ANY_RATIO_UP_TO))) == ANY_RATIO_UP_TO:
            del data
            while chunk := file.read(1 << 22):
                size += len(chunk)
                require_unpacked_size(source, size, packed)
            file.seek(0)
            data = file.read(size)
    # A row takes a byte at least, so most files need no counting.
    if size > MAX_ROWS[1] * packed:
        lines = max(map(data.count, b"\r\n"))
        require_few_cells(source, lines, lines + max(map(data.count, b",;\t|")), packed)
    return data
