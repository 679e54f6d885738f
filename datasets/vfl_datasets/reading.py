"""Reads a table, telling the kind of file by its first bytes."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from vfl_datasets.delimited import read_delimited
from vfl_datasets.errors import DataError, explaining
from vfl_datasets.parquet import is_parquet, read_parquet
from vfl_datasets.table import FileForm, Table
from vfl_datasets.workbook import read_workbook


def read_table(path: Path, form: FileForm, expected: Sequence[str] = ()) -> Table:
    """`expected` are column names that help to find the header."""
    with explaining(path):
        table = _read(path, form, expected)
    if not len(table):
        raise DataError(f"{path} has no rows below its header. Export it again.")
    return table


def _read(path: Path, form: FileForm, expected: Sequence[str]) -> Table:
    source = str(path)
    if is_parquet(path):
        return read_parquet(path, form)
    with path.open("rb") as file:
        start = file.read(4)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return read_workbook(source, path.read_bytes(), form, expected)
    if start.startswith(b"\x1f\x8b"):
        # Arrow's gzip stream refuses a file that is padded with zeros, which gzip itself allows.
        return read_delimited(source, lambda: gzip.decompress(path.read_bytes()), form, expected)
    return read_delimited(source, path.read_bytes, form, expected, path)
