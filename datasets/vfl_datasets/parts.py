"""The files of a Parquet table, whose columns and types may differ from part to part."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from vfl_datasets import periods
from vfl_datasets.errors import DataError
from vfl_datasets.table import fold

# These keep the files of deleted and replaced rows, and only their logs tell which those are.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}
# That of a file which stands in for a data frame.
FRAME_SUFFIX = ".frame"
# That of one with a query's rows. Only the party itself sees it, and its name is the job's key.
QUERY_SUFFIX = ".query"


def starts_as_parquet(path: Path) -> bool:
    # A pipe would block, and could be read only once.
    if os.path.exists(path) and not (path.is_file() or path.is_dir()):
        raise DataError(f"{path} is a pipe or a device. Save its rows in a file, and name that.")
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"PAR1"
    return False


def _raise(error: OSError) -> None:
    raise error


def list_parts(path: Path) -> list[Path]:
    """As Arrow and Spark do, this skips names that start with a point or an underscore."""
    if not path.is_dir():
        return [path]
    parts, root = [], path.resolve()
    seen: set[Path] = set()
    for folder, folders, files in os.walk(path, onerror=_raise, followlinks=True):
        if (real := Path(folder).resolve()) in seen or real in root.parents:
            raise DataError(
                f"{path} has a link that leads to the same folder again, at {folder}, so its rows "
                "would repeat. Remove the link."
            )
        seen.add(real)
        for log, kind in _LOGS.items():
            if any(Path(folder).glob(log)):
                raise DataError(
                    f"{folder} is {kind} table, whose folder also holds deleted rows. Export its "
                    "current rows as plain Parquet."
                )
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        parts += [Path(folder, name) for name in files if not name.startswith((".", "_"))]
    return sorted(parts)


def _storage(field: pa.Field) -> pa.DataType:
    return getattr(field.type, "storage_type", field.type)


def _is_nested(field: pa.Field) -> bool:
    return bool(pa.types.is_nested(_storage(field)))


class Part:
    """One file, with the columns that pandas keeps in its notes and Hive in the folders' names."""

    def __init__(self, root: Path, path: Path) -> None:
        self._path = path
        with self.open() as file:
            self.footer, schema = file.metadata, file.schema_arrow
        self.rows: int = self.footer.num_rows
        self._stored: list[str] = schema.names
        self.fields: dict[str, pa.Field] = {field.name: field for field in schema}
        self.int96 = {each.path for each in self.footer.schema if each.physical_type == "INT96"}
        self.ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and index["name"] is not None
            if index["name"] not in self._stored
            # A program that filters rows may pass the notes on unchanged.
            if len(range(index["start"], index["stop"], index["step"])) == self.rows
        }
        pairs = (folder.partition("=") for folder in path.relative_to(root).parts[:-1])
        self.partitions = {unquote(key): unquote(value) for key, sign, value in pairs if sign}
        implied = dict.fromkeys([*self.ranges, *self.partitions])
        self.names = [*self._stored, *(name for name in implied if name not in self._stored)]

    def open(self, int96_unit: str = "us", **options: object) -> pyarrow.parquet.ParquetFile:
        """In nanoseconds, Spark's timestamps wrap around outside the years 1677 to 2262."""
        return pyarrow.parquet.ParquetFile(
            self._path, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit, **options
        )

    def own_names(self, union: Sequence[str]) -> dict[str, str]:
        """This part's spelling of each of those names that it has, in any case."""
        own, known = set(self.names), set(union)
        others = {fold(name): name for name in self.names if name not in known}
        found = {name: name for name in union if name in own}
        if others:
            for name in union:
                if name not in own and fold(name) in others:
                    found[name] = others.pop(fold(name))
        return found

    def read(self, names: Sequence[str], as_stored: bool) -> dict[str, pa.ChunkedArray]:
        """`as_stored` makes no dates of periods, and leaves Spark's timestamps in nanoseconds."""
        flat = [name for name in names if name in self.fields and not _is_nested(self.fields[name])]
        with self.open("ns" if as_stored else "us", metadata=self.footer) as file:
            table = file.read(flat, use_threads=False)
        table.validate(full=True)
        convert = self._as_stored if as_stored else self._meant
        read = {name: convert(name, table[name]) for name in flat}
        return {name: read[name] if name in read else self._unread(name) for name in names}

    def _as_stored(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        convert = periods.as_texts if self._path.suffix == FRAME_SUFFIX else periods.as_counts
        return convert(column, self.fields[name])

    def _meant(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if name not in self.int96:
            return periods.as_dates(column, self.fields[name])
        # Arrow once wrote a negative time of day before 1970. In microseconds that is
        # read 2**64 nanoseconds late, which is no whole number of them.
        micros = column.cast(pa.int64()).fill_null(0).to_numpy()
        may_be_late = (micros >= 2**63 // 1000) & (micros <= 2**64 // 1000)
        if not may_be_late.any():
            return column
        nanos = self.read([name], as_stored=True)[name]
        is_late = may_be_late & (nanos.cast(pa.int64()).fill_null(0).to_numpy() != micros * 1000)
        return pc.if_else(is_late, nanos.cast(column.type, safe=False), column)

    def _unread(self, name: str) -> pa.ChunkedArray:
        # Lists and structures may be of any size, and their type is enough to refuse them.
        if name in self.fields:
            stored = _storage(self.fields[name])
            if pa.types.is_fixed_size_list(stored):
                stored = pa.list_(stored.value_type)
            return pa.chunked_array([pa.nulls(self.rows, stored)])
        if (index := self.ranges.get(name)) is not None:
            return pa.chunked_array([np.arange(index.start, index.stop, index.step)])
        value = self.partitions[name]
        cell = pa.scalar(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pa.string())
        return pa.chunked_array([pa.repeat(cell, self.rows)])


def _common_types(types: set[pa.DataType]) -> list[pa.DataType]:
    """What the parts may all be cast to, best first."""
    candidates = []
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("column", each)]) for each in types]
        candidates.append(pa.unify_schemas(schemas, promote_options="permissive").types[0])
    if all(pa.types.is_timestamp(each) or pa.types.is_date(each) for each in types):
        candidates.append(pa.timestamp("us"))
    # Fractions must not become text, which `decimal` would then read.
    fractions = any(pa.types.is_floating(each) or pa.types.is_decimal(each) for each in types)
    return [*candidates, pa.float64() if fractions else pa.string()]


def join(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray | None:
    """One column from its pieces, or None if no type holds them all."""
    if nested := [piece.type for piece in pieces if pa.types.is_nested(piece.type)]:
        return pa.chunked_array([pa.nulls(len(piece), nested[0]) for piece in pieces])
    types = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pieces[0].type}
    for common in types if len(types) == 1 else _common_types(types):
        with suppress(pa.ArrowException):
            chunks: list[pa.Array] = []
            for piece in pieces:
                is_empty = piece.null_count == len(piece)
                chunks += [pa.nulls(len(piece), common)] if is_empty else piece.cast(common).chunks
            return pa.chunked_array(chunks, common)
    return None
