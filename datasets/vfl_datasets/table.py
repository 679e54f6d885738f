"""A file's cells under their column names, before anything is made of them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl_datasets.errors import DataError, quote
from vfl_datasets.limits import MAX_CELL, MAX_MARKS, long_cell, require_width
from vfl_datasets.scale import Floats, Mask

# The rows that tell how a file writes numbers.
SAMPLE_ROWS = 2000
# Text that was copied from a page or a document has these: other spaces, and marks without width.
_LOOKALIKES = {
    **dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000), " "),
    **dict.fromkeys((0xAD, 0x200B, 0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, 0xFEFF), ""),
}
# Wider than the combining marks, for which `re` has no class. The two letters decompose to marks.
_MANY_MARKS = re.compile(rf"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){{{MAX_MARKS + 1}}}")


@dataclass(frozen=True)
class FileForm:
    """What the job says about a file. All that it leaves open is found out."""

    header: bool | Sequence[str] = True
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: Sequence[str] | None = None
    date_format: str | Mapping[str, str] | None = None
    # For a model that learnt cells as they are stored: a period as its count, a merged cell as a
    # gap, and every column as `Scale.at_face_value` says.
    at_face_value: bool = False


class Stored(IntEnum):
    """How a workbook keeps a cell."""

    EMPTY, TEXT, NUMBER, DATE, TIME, ERROR, FORMULA = range(7)


class Typed(NamedTuple):
    """A workbook's column, in which each cell has a type of its own."""

    values: Floats
    kinds: NDArray[np.int8]


def _normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    """It takes linear time, since a text past the limits stays as it is."""
    if len(text) > MAX_MARKS and (
        len(text) > MAX_CELL or unicodedata.is_normalized(form, text) or _MANY_MARKS.search(text)
    ):
        return text
    return unicodedata.normalize(form, text)


def plain_text(text: str) -> str:
    """One spelling for texts that look the same."""
    if text.isascii():
        return text
    return _normalised("NFC", text.translate(_LOOKALIKES)).strip(" ")


def fold(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(_normalised("NFKC", plain_text(name)).casefold().split())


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
    # None for the built-in spellings.
    missing: Sequence[str] | None = None
    # For all columns, or by column.
    date_format: str | Mapping[str, str] | None = None
    # As in FileForm.
    at_face_value: bool = False
    # Whether the id 7.0 stays apart from 7.
    has_ids_as_written: bool = False
    # The columns in which a bare 7 means 7%.
    percent: Sequence[str] = ()
    # A workbook's cells as it stores them. `columns` has their text, for ids and categories.
    typed: dict[str, Typed] = field(default_factory=dict)
    # For each decimal mark that has been looked for, whether the file uses it.
    decimal_marks: dict[str, bool] = field(default_factory=dict)
    # Columns that say nothing about how the file writes numbers.
    not_numbers: set[str] = field(default_factory=set)
    # By column, the decimal mark that it had in training.
    trained_marks: dict[str, str] = field(default_factory=dict)
    # Whether the rows have come together by chance, so that none tells how another is written.
    has_unrelated_rows: bool = False
    # Columns that the file itself marks as codes, though they may look like numbers.
    codes: set[str] = field(default_factory=set)
    # Columns that lie beside the table rather than in it, each with the error for its first cell.
    strays: dict[str, str] = field(default_factory=dict)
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

    def date_format_of(self, name: str) -> str | None:
        if not isinstance(self.date_format, Mapping):
            return self.date_format
        return {fold(column): form for column, form in self.date_format.items()}.get(fold(name))

    def stored_as(self, name: str, kind: Stored) -> Mask:
        if name not in self.typed:
            return np.zeros(self.rows, bool)
        return np.asarray(self.typed[name].kinds == kind)

    def release(self, name: str) -> None:
        """Frees a column that has been read, but for the start that shows its decimal mark."""
        if isinstance(self.columns, dict) and name in self.columns:
            start = self.columns[name].slice(0, SAMPLE_ROWS)
            self.columns[name] = start.take(np.arange(len(start)))
        pa.default_memory_pool().release_unused()

    def error(self, row: int, column: str, problem: str) -> DataError:
        place = f"{self.source}, row {self.row_number(row)}, column {column!r}"
        error = DataError(f"{place}: {problem}")
        error.row = row
        return error

    def require_short(self, column: str, cells: pa.ChunkedArray) -> None:
        """`cells` is the column as text."""
        if found := long_cell(cells):
            problem = f"the cell has {found[1]}, which is the limit."
            raise self.error(found[0], column, f"{problem} Mend it, or list the column in `drop`.")

    def require_no_strays(self, meant: Collection[str]) -> None:
        for name, problem in self.strays.items():
            if fold(name) not in map(fold, meant):
                raise DataError(problem)

    def lacks(self, row: int, column: str, problem: str) -> DataError:
        """For a cell that must be filled."""
        hint = " if it holds totals or a note" if row == self.rows - 1 else ""
        return self.error(row, column, f"{problem}. Fill it in, or remove the row{hint}.")


def is_unnamed(name: str) -> bool:
    """pandas makes up names for those that have none."""
    return not name.strip() or name.strip().startswith(("Unnamed: ", "__index_level_"))


def is_saved_index(name: str) -> bool:
    """pandas calls a file's index so when it reads it, and keeps that name in the next file."""
    return re.fullmatch(r"Unnamed: 0(\.\d+)*", name.strip()) is not None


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
        if len(name) > MAX_CELL:
            raise DataError(
                f"{source} has a column whose name has over {MAX_CELL:,} characters, which is the "
                "limit. Rename it."
            )
        is_index = position == 0 or name.startswith("__")
        if is_unnamed(name) and (is_index or _is_empty(column(position))):
            continue
        kept.append((name or str(position + 1), position))
    require_distinct(source, [name for name, _ in kept])
    return dict(kept)


def require_distinct(
    source: str,
    names: Sequence[str],
    cure: str = "Rename them, or if the file has no header, list the names under `header`.",
) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{source} has {count} columns called {quote(name)}. {cure}")


def _is_empty(column: pa.ChunkedArray) -> bool:
    if pa.types.is_temporal(column.type):
        # Python's own types cannot hold nanoseconds.
        return bool(column.null_count == len(column))
    return all(value is None or not str(value).strip() for value in column.unique().to_pylist())
