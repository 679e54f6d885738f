"""Reads a table, telling the kind of file by its first bytes."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from vfl_datasets.delimited import read_delimited
from vfl_datasets.errors import DataError
from vfl_datasets.table import FileForm, Table, name_columns
from vfl_datasets.workbook import read_workbook


def read_table(path: Path, form: FileForm, expected: Sequence[str] = ()) -> Table:
    """`expected` are column names that help to find the header."""
    try:
        table = _read(path, form, expected)
    except FileNotFoundError:
        raise DataError(f"{path} does not exist. Paths are relative to the job file.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, UnicodeError):
        raise DataError(f"{path} is cut short or damaged. Export or copy it again.") from None
    except OSError as error:
        reason = error.strerror or "it is damaged"
        raise DataError(f"Cannot read {path}: {reason}. Check the file and its rights.") from None
    if not len(table):
        raise DataError(f"{path} has no rows below its header. Export it again.")
    return table


def _read(path: Path, form: FileForm, expected: Sequence[str]) -> Table:
    source = str(path)
    if path.is_dir():
        return _read_parquet(path, form)
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return _read_parquet(path, form)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return read_workbook(source, path.read_bytes(), form, expected)
    if start.startswith(b"\x1f\x8b"):
        return read_delimited(source, lambda: gzip.decompress(path.read_bytes()), form, expected)
    return read_delimited(source, path.read_bytes, form, expected)


def _read_parquet(path: Path, form: FileForm) -> Table:
    if path.is_dir() and not any(path.rglob("*.parquet")):
        raise DataError(f"{path} is a folder without Parquet parts. Name the file itself.")
    table = pyarrow.parquet.read_table(path, use_threads=False)
    table.validate(full=True)
    columns = name_columns(str(path), table.column_names, table.columns)
    return Table(str(path), columns, description="Parquet", decimal=form.decimal)
