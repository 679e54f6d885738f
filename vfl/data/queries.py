"""A query's rows are saved as a private Parquet file, which is then read like any other."""

import re
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet

from vfl.errors import InputError, RunError
from vfl.job import databases
from vfl.job.schema import PartySpec, Query
from vfl.storage import atomic
from vfl_datasets.errors import DataError
from vfl_datasets.parts import QUERY_SUFFIX
from vfl_datasets.sql import Result, Unreachable


def queries_of(spec: PartySpec, keys: Iterable[str]) -> dict[str, Query]:
    return {key: source for key in keys if isinstance(source := getattr(spec, key), Query)}


def with_saved_queries(name: str, spec: PartySpec, keys: Iterable[str], folder: Path) -> PartySpec:
    """With a file in `folder` for each query under these keys."""
    queries, paths = queries_of(spec, keys), dict[Query, Path]()
    for key, query in queries.items():
        if query not in paths:
            place = f"parties.{name}.{key}"
            paths[query] = folder / f"{place}{QUERY_SUFFIX}"
            save_query(query, paths[query], place)
    return spec.model_copy(update={key: paths[query] for key, query in queries.items()})


def save_query(query: Query, path: Path, key: str | None = None) -> None:
    """The same rows in the same order give the same bytes. Errors name the job's `key`."""
    source = f"The query of `{key}`" if key else "The query"
    try:
        place = databases.locate(query.database, query.folder)
    except ValueError as error:
        raise InputError(f"{source} has no database: {error}") from None
    try:
        with atomic(path) as file, tempfile.TemporaryFile(dir=path.parent) as raw:
            _convert(_fetch(source, place, query.query, raw), raw, file)
    except DataError as error:
        message = str(error)
        for secret in () if isinstance(place, Path) else place.secrets():
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", databases.HIDDEN, message)
        raise (RunError if isinstance(error, Unreachable) else InputError)(message) from None


def _fetch(source: str, place: databases.Server | Path, sql: str, raw: BinaryIO) -> Result:
    """In a thread, since on the main one the drivers would keep Ctrl-C to themselves."""
    outcome = Future[Result]()

    def fetch() -> None:
        try:
            with _run(source, place, sql) as result:
                _receive(source, result, raw)
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return outcome.result()


def _run(source: str, place: databases.Server | Path, sql: str) -> AbstractContextManager[Result]:
    """A job of files loads no driver."""
    if isinstance(place, Path):
        from vfl_datasets import sqlite

        return sqlite.run(source, place, sql)
    from vfl_datasets import postgres

    return postgres.run(source, place.hosts, place.settings(), sql)


def _receive(source: str, result: Result, raw: BinaryIO) -> None:
    """To the disk, so that memory holds one batch at a time."""
    writer = None
    for batch in filter(len, result.batches):
        for (name, column), cells in zip(result.columns.items(), batch.columns, strict=True):
            try:
                cells.validate(full=True)
            except pa.ArrowInvalid:
                raise DataError(
                    f"{source} has a cell in its column {name!r} that is no valid {cells.type}. "
                    "Mend it, or leave the column out."
                ) from None
            column.see(cells)
        if writer is None:
            options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            writer = pa.ipc.new_stream(raw, batch.schema, options=options)
        writer.write(batch)
    if writer is None:
        raise DataError(f"{source} gives no rows. Check its conditions, and the `database`.")
    writer.close()


def _convert(result: Result, raw: BinaryIO, file: BinaryIO) -> None:
    raw.seek(0)
    tables = (
        pa.table(
            {
                name: column.convert(cells)
                for (name, column), cells in zip(result.columns.items(), batch.columns, strict=True)
            }
        )
        for batch in pa.ipc.open_stream(raw, options=pa.ipc.IpcReadOptions(use_threads=False))
    )
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write(first)
        del first
        for table in tables:
            writer.write(table)
