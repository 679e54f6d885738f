"""A file's cells under their column names, before anything is made of them."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import pyarrow as pa

from vfl_datasets.errors import DataError, quote

MAX_COLUMNS = 20_000
# The rows that tell how a file writes numbers.
HABIT_ROWS = 2000


@dataclass(frozen=True)
class FileForm:
    """What the job says about a file. All that it leaves open is found out."""

    header: bool | Sequence[str] = True
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None


def fold(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _count_from_one(row: int) -> int:
    return row + 1


@dataclass
class Table:
    source: str
    columns: Mapping[str, pa.ChunkedArray]
    rows: int
    # The number that a spreadsheet or an editor shows for a row.
    row_number: Callable[[int], int] = field(default=_count_from_one)
    # How the file was read, for the user.
    description: str = ""
    decimal: str | None = None
    delimiter: str | None = None
    # Columns that say nothing about how the file writes numbers.
    not_numbers: set[str] = field(default_factory=set)
    # What had to be guessed about the file, for the caller to show.
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.rows

    def find(self, name: str, key: str) -> str:
        """The file's spelling of a column that the job names under `key`."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if len(matches) == 1:
            return matches[0]
        near = matches or get_close_matches(name, self.columns, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else self._list_columns()
        problem = f"{self.source} has no column {name!r}, which {key} names. {hint}"
        # A wrong guess about the file may be the cause, and the error ends the run.
        raise DataError(" ".join([problem, *self.warnings]))

    def _list_columns(self) -> str:
        shown = [quote(column) for column in list(self.columns)[:12]]
        if len(self.columns) > len(shown):
            shown.append("…")
        listing = f"Its columns are {', '.join(shown)}."
        if any(column.lstrip("-").replace(".", "").isdigit() for column in self.columns):
            return f"{listing} If the file has no header, list the names under `header`."
        return listing

    def release(self, name: str) -> None:
        """Frees a column that has been read, but for the start that tells the file's habits."""
        if isinstance(self.columns, dict):
            start = self.columns[name].slice(0, HABIT_ROWS)
            self.columns[name] = start.take(np.arange(len(start)))
        pa.default_memory_pool().release_unused()

    def error(self, row: int, column: str, problem: str) -> DataError:
        return DataError(f"{self.source}, row {self.row_number(row)}, column {column!r}: {problem}")


def require_width(source: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{source} has over {MAX_COLUMNS} columns. Export fewer of them.")


def name_columns(
    source: str, names: Sequence[str], column: Callable[[int], pa.ChunkedArray]
) -> dict[str, int]:
    """Each name's position, without an unnamed index column, and without columns that have neither
    a name nor a value.
    """
    require_width(source, len(names))
    kept = []
    for position, written in enumerate(names):
        name = written.strip()
        unnamed = not name or name.startswith(("Unnamed: ", "__index_level_"))
        if unnamed and (position == 0 or name.startswith("__") or _is_empty(column(position))):
            continue
        kept.append((name or str(position + 1), position))
    for name, count in Counter(name for name, _ in kept).items():
        if count > 1:
            raise DataError(
                f"{source} has {count} columns called {quote(name)}. Rename them, or if the "
                "file has no header, list the names under `header`."
            )
    return dict(kept)


def in_memory(source: str, names: Sequence[str], columns: Sequence[pa.ChunkedArray]) -> Table:
    places = name_columns(source, names, lambda position: columns[position])
    named = {name: columns[position] for name, position in places.items()}
    return Table(source, named, len(columns[0]) if named else 0)


def _is_empty(column: pa.ChunkedArray) -> bool:
    return all(value in (None, "") for value in column.unique().to_pylist())
