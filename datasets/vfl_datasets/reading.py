"""Reads a table, telling the kind of file by its first bytes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vfl_datasets.delimited import read_delimited
from vfl_datasets.errors import DataError, explaining
from vfl_datasets.limits import MAX_LINE, gunzip, require_short_lines
from vfl_datasets.parquet import is_parquet, read_parquet
from vfl_datasets.table import FileForm, Table
from vfl_datasets.workbook import read_workbook


def read_table(path: Path, form: FileForm, expected: Sequence[str] = ()) -> Table:
    """`expected` are the names of the id columns, which help to find the header."""
    with explaining(path):
        if is_parquet(path):
            table = read_parquet(path, expected, form.at_face_value)
        else:
            table = _read_whole(path, form, expected)
    if not len(table):
        raise DataError(f"{path} has no rows below its header. Export it again.")
    return replace(
        table,
        decimal=form.decimal,
        missing=form.missing,
        date_format=form.date_format,
        at_face_value=form.at_face_value,
    )


def _read_whole(path: Path, form: FileForm, expected: Sequence[str]) -> Table:
    source = str(path)
    with path.open("rb") as file:
        start = file.read(MAX_LINE + 1)
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError(
            f"{source} is an xls file or has a password, and vfl reads neither. Save it as xlsx "
            "without a password, or as CSV."
        )
    if start.startswith(b"PK\x03\x04"):
        return read_workbook(source, path.read_bytes(), form, expected)
    if start.startswith(b"\x1f\x8b"):
        return read_delimited(source, partial(gunzip, path), form, expected)
    require_short_lines(source, start)
    del start
    return read_delimited(source, path.read_bytes, form, expected, path)
