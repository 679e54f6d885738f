"""A query's rows from SQLite, where each cell has a type of its own.

The driver guesses a column's type from the first rows. It fails on a later cell of another type,
and rounds the numbers in a mixed column. So it gets every cell as exact text, behind a letter that
tells its type.
"""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import adbc_driver_sqlite.dbapi as adbc
import pyarrow as pa
import pyarrow.compute as pc
from adbc_driver_sqlite import StatementOptions

from vfl_datasets.errors import DataError, explaining
from vfl_datasets.sql import Result, batches, failing_as, require_names, statement

_CELLS_AT_ONCE = 1 << 20
_WAIT_FOR_A_WRITER_MS = 10_000
_TAGGED = (
    "CASE typeof({0}) WHEN 'integer' THEN 'i' || {0} WHEN 'real' THEN printf('r%!.20e', {0}) "
    "WHEN 'text' THEN 't' || {0} WHEN 'blob' THEN 'b' || hex({0}) ELSE 'n' END"
)


def _of_type(cells: pa.Array, letter: str) -> pa.Array:
    """With nulls for the cells of all other types."""
    return pc.if_else(pc.starts_with(cells, letter), pc.utf8_slice_codeunits(cells, 1), None)


class _Loose:
    """Gets the narrowest type that loses nothing of any cell."""

    def __init__(self) -> None:
        self._letters: set[str] = set()
        self._fits_floats = True

    def see(self, cells: pa.Array) -> None:
        # An import from CSV leaves the empty text in the gaps between numbers.
        filled = cells.filter(pc.greater(pc.binary_length(cells), 1))
        self._letters.update(pc.utf8_slice_codeunits(filled, 0, 1).unique().to_pylist())
        ends = pc.min_max(_of_type(cells, "i").cast(pa.int64())).as_py().values()
        self._fits_floats &= all(abs(end or 0) <= 2**53 for end in ends)

    def convert(self, cells: pa.Array) -> pa.Array:
        if not self._letters:
            return pa.nulls(len(cells))
        integers = _of_type(cells, "i")
        if self._letters == {"i"}:
            return integers.cast(pa.int64())
        reals = _of_type(cells, "r").cast(pa.float64())
        if self._letters <= {"i", "r"} and self._fits_floats:
            return pc.coalesce(reals, integers.cast(pa.float64()))
        # Beside decimal commas, 4.321 would be thousands.
        reals = pc.replace_substring_regex(
            reals.cast(pa.string()), r"^(-?[1-9]\d{0,2})\.(\d{3})$", r"\1\2e-3"
        )
        texts = pc.coalesce(_of_type(cells, "t"), integers, reals)
        if "b" not in self._letters:
            return texts
        blobs = [cell and bytes.fromhex(cell) for cell in _of_type(cells, "b").to_pylist()]
        return pc.coalesce(pa.array(blobs, pa.binary()), texts.cast(pa.binary()))


def _as_selected(names: list[str]) -> list[str]:
    """In brackets, SQLite calls a second column `id` by the name `id:1`."""
    known = {name.lower(): name for name in names}
    return [known.get(re.sub(r":\d+$", "", name).lower(), name) for name in names]


@contextmanager
def run(source: str, path: Path, query: str) -> Iterator[Result]:
    inner = f"(\n{statement(source, query)}\n)"
    failing = partial(failing_as, partial(_failure, source), adbc.Error)
    with explaining(path):
        if path.exists() and not path.is_file():
            raise DataError(f"{path} is no file. Name SQLite's file under `database`.")
        path.open("rb").close()
    with failing():
        connection = adbc.connect(f"{path.as_uri()}?mode=ro", autocommit=True)
    with closing(connection), connection.cursor() as cursor:
        with failing():
            cursor.execute(f"PRAGMA busy_timeout = {_WAIT_FOR_A_WRITER_MS}")
            cursor.execute(f"SELECT * FROM {inner} LIMIT 0")
            require_names(source, names := _as_selected(cursor.fetch_arrow_table().column_names))
            places = [f"c{at}" for at in range(len(names))]
            rows = {StatementOptions.BATCH_ROWS.value: str(_CELLS_AT_ONCE // len(names))}
            cursor.adbc_statement.set_options(**rows)
            # The OFFSET keeps SQLite from computing a cell anew wherever it is named.
            cursor.execute(
                f"WITH vfl_given({', '.join(places)}) AS (SELECT * FROM {inner} LIMIT -1 OFFSET 0) "
                f"SELECT {', '.join(map(_TAGGED.format, places))} FROM vfl_given"
            )
        yield Result({name: _Loose() for name in names}, batches(cursor, failing()))


def _failure(source: str, cause: str) -> DataError:
    return DataError(
        f"{source} has failed: {cause}. Check the query, and the file under `database`."
    )
