"""CSV and its relatives, as people really save them."""

import codecs
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vfl_datasets import header
from vfl_datasets.errors import DataError
from vfl_datasets.table import FileForm, Table, in_memory, require_width

# A comma may be a decimal mark, so it is the last guess.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def read_delimited(
    source: str,
    content: Callable[[], bytes],
    form: FileForm,
    expected: Sequence[str],
    path: Path | None = None,
) -> Table:
    """`content` is called again when it is needed, so that the bytes need not be kept. If they are
    those at `path`, they are not even held beside the cells.
    """
    data, encoding = _as_utf8(source, content(), form.encoding)
    delimiter = form.delimiter or _find_delimiter(source, data, expected)
    sample = list(islice(_records(source, data, delimiter, strict=False), header.SAMPLE_ROWS))
    names, start = header.locate(source, [row for _, row in sample], form, expected)
    require_width(source, len(names))
    lines_above = sample[start - 1][0] if start else 0
    columns, quoted = None, b'"' in data
    if not (quoted and (data.count(b'"') % 2 or f'{delimiter} "'.encode() in data)):
        verbatim = path and (encoding, len(data)) == ("utf-8", path.stat().st_size)
        offset = _end_of_line(data, lines_above)
        with pa.OSFile(os.fsencode(path)) if path and verbatim else pa.BufferReader(data) as stream:
            del data
            stream.seek(offset)
            columns = _parse_quickly(stream, delimiter, len(names), quoted)
    if columns is None:
        data = _as_utf8(source, content(), form.encoding)[0]
        columns = _parse_carefully(source, data, delimiter, lines_above, len(names))

    def row_number(row: int) -> int:
        again = _as_utf8(source, content(), form.encoding)[0]
        records = _records(source, again, delimiter, strict=False)
        lines = (line for line, cells in records if line > lines_above and header.filled(cells))
        return next(islice(lines, row, None), row + 1)

    description = f"{encoding}, {_DELIMITERS.get(delimiter, repr(delimiter))}"
    table = in_memory(source, names, _without_blank_rows(columns))
    return replace(
        table,
        row_number=row_number,
        description=description,
        decimal=form.decimal,
        delimiter=delimiter,
    )


def _as_utf8(source: str, data: bytes, given: str | None) -> tuple[bytes, str]:
    if given is None and data.isascii() and b"\0" not in data[:4096]:
        return data.rstrip(b"\x1a\0"), "utf-8"
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if given or marked:
        guesses = [given or marked or ""]
    elif data[:4096].count(0) > len(data[:4096]) // 4:
        guesses = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    else:
        guesses = ["utf-8", "cp1252"]
    for encoding in guesses:
        with suppress(UnicodeError):
            text = data.decode(encoding).lstrip("\ufeff").rstrip("\x1a\0")
            if "\0" not in text:
                return text.encode(), encoding
    raise DataError(
        f"{source} is not text in {' or '.join(guesses)}. Name its `encoding` in the job, "
        "or export it as CSV, Parquet or xlsx."
    )


def _records(
    source: str, data: bytes, delimiter: str, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it ends."""
    record: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
            record.append(line)
            yield line

    reader, start = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for cells in reader:
            # A stray quote takes in the rows below it, up to the next quote or the end of the file.
            if strict and len(record) > 1:
                list(csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True))
            record.clear()
            start = reader.line_num + 1
            yield reader.line_num, cells
    except csv.Error:
        raise DataError(
            f"{source}, row {start}: a quote is never closed, or a cell is far too long. "
            "Mend the row."
        ) from None


def _find_delimiter(source: str, data: bytes, expected: Sequence[str]) -> str:
    if stated := re.match(rb'"?sep=([ -~\t])"?[\r\n]', data):
        return stated[1].decode()

    def merit(delimiter: str) -> tuple[bool, float]:
        try:
            records = islice(_records(source, data, delimiter, strict=False), header.SAMPLE_ROWS)
            rows = [row for _, row in records if header.filled(row)]
        except DataError:
            return False, 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        steady = max(widths.values(), default=0) / max(len(rows), 1)
        return header.names_row(rows, expected) is not None, round(steady, 1)

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    return best if any(merits[best]) else ","


def _end_of_line(data: bytes, line: int) -> int:
    return max((end.end() for end in islice(re.finditer(rb"\r\n|\r|\n|\Z", data), line)), default=0)


def _parse_quickly(
    stream: pa.NativeFile, delimiter: str, width: int, quoted: bool
) -> list[pa.ChunkedArray] | None:
    """None if the file needs more care than Arrow's parser takes."""
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            stream,
            pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except ValueError:
        return None
    spans_lines = quoted and any(
        pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in table.columns
    )
    return None if spans_lines else list(table.columns)


def _parse_carefully(
    source: str, data: bytes, delimiter: str, lines_above: int, width: int
) -> list[pa.ChunkedArray]:
    def rows() -> Iterator[list[str]]:
        for line, cells in _records(source, data + b"\n", delimiter, strict=True):
            if line <= lines_above or not header.filled(cells):
                continue
            if len(cells) < width or header.filled(cells[width:]):
                raise DataError(
                    f"{source}, row {line}: {len(cells)} cells, where the header has {width}. "
                    "Mend the row, or name the right `delimiter` in the job."
                )
            yield cells[:width]

    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    remaining = rows()
    while block := list(islice(remaining, 1 + 1_000_000 // width)):
        for chunk, cells in zip(chunks, zip(*block, strict=True), strict=True):
            chunk.append(pa.array(cells, pa.string()))
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks]


def _without_blank_rows(columns: list[pa.ChunkedArray]) -> list[pa.ChunkedArray]:
    blank = np.ones(len(columns[0]), bool)
    for column in columns:
        blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if not blank.any():
            return columns
    return [column.filter(~blank) for column in columns]
