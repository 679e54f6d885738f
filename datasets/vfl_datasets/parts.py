"""The files of a Parquet table, whose columns and types may differ from part to part."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from vfl_datasets.errors import DataError
from vfl_datasets.table import fold

# These keep the files of deleted and replaced rows, and only their logs tell which those are.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def starts_as_parquet(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"PAR1"
    return False


def _raise(error: OSError) -> None:
    raise error


def list_parts(path: Path) -> list[Path]:
    """As Arrow and Spark do, this skips names that start with a point or an underscore."""
    if not path.is_dir():
        return [path]
    parts = []
    for folder, folders, files in os.walk(path, onerror=_raise, followlinks=True):
        for log, kind in _LOGS.items():
            if any(Path(folder).glob(log)):
                raise DataError(
                    f"{folder} is {kind} table, whose folder also holds deleted rows. Export its "
                    "current rows as plain Parquet."
                )
        folders[:] = [name for name in folders if not name.startswith((".", "_"))]
        parts += [Path(folder, name) for name in files if not name.startswith((".", "_"))]
    return sorted(parts)


class Part:
    """One file, with the columns that pandas keeps in its notes and Hive in the folders' names."""

    def __init__(self, root: Path, path: Path) -> None:
        self._path = path
        with self._open() as file:
            self._footer, schema = file.metadata, file.schema_arrow
        self.rows: int = self._footer.num_rows
        self._stored: list[str] = schema.names
        self.ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and index["name"] is not None
            if index["name"] not in self._stored
            # A program that filters rows may pass the notes on unchanged.
            if len(range(index["start"], index["stop"], index["step"])) == self.rows
        }
        pairs = (folder.partition("=") for folder in path.relative_to(root).parts[:-1])
        self._partitions = {unquote(key): unquote(value) for key, sign, value in pairs if sign}
        implied = dict.fromkeys([*self.ranges, *self._partitions])
        self.names = [*self._stored, *(name for name in implied if name not in self._stored)]

    def _open(self, footer: object = None) -> pyarrow.parquet.ParquetFile:
        return pyarrow.parquet.ParquetFile(self._path, metadata=footer, pre_buffer=False)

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

    def read(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        stored = set(self._stored)
        with self._open(self._footer) as file:
            table = file.read([name for name in names if name in stored], use_threads=False)
        table.validate(full=True)
        return {name: table[name] if name in stored else self._implied(name) for name in names}

    def _implied(self, name: str) -> pa.ChunkedArray:
        if (index := self.ranges.get(name)) is not None:
            return pa.chunked_array([np.arange(index.start, index.stop, index.step)])
        value = self._partitions[name]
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
    types = {piece.type for piece in pieces if piece.null_count < len(piece)} or {pieces[0].type}
    for common in types if len(types) == 1 else _common_types(types):
        with suppress(pa.ArrowException):
            chunks: list[pa.Array] = []
            for piece in pieces:
                is_empty = piece.null_count == len(piece)
                chunks += [pa.nulls(len(piece), common)] if is_empty else piece.cast(common).chunks
            return pa.chunked_array(chunks, common)
    return None
