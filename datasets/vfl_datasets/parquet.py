"""Parquet files and folders of parts, read a few columns at a time by whichever process asks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl_datasets import limits, unpacking
from vfl_datasets.errors import DataError, explaining
from vfl_datasets.parts import QUERY_SUFFIX, Part, join, list_parts, starts_as_parquet
from vfl_datasets.scale import Mask
from vfl_datasets.table import (
    Table,
    fold,
    is_saved_index,
    is_unnamed,
    name_columns,
    require_distinct,
)

# Cells that are read at once. Each read parses every part's footer, which grows with the columns.
CELLS_AT_ONCE = 1 << 22
# Folders' names like 007, +7 and 7E2, which nobody writes for a number.
_CODE = re.compile(r"[-+]?0\d[\d.]*|\+[\d.]+|\d+[eE]\d+")
# But month=01 is padded only so that the folders sort.
_CALENDAR = re.compile(r"(.*[\W_])?(month|mon|mm|week|day|dd|hour|hr|hh|minute|quarter)")


def columns_at_once(rows: int) -> int:
    return max(1, CELLS_AT_ONCE // max(1, rows))


def is_parquet(path: Path) -> bool:
    """By its first bytes. Any folder counts."""
    return starts_as_parquet(path) or path.is_dir()


def _source(path: Path) -> str:
    """What a message calls it."""
    return path.name if path.suffix == QUERY_SUFFIX else str(path)


def _are_codes(name: str, values: set[str]) -> bool:
    """Whether these partitions would lose something as numbers, as 007 does, or 1.10 beside 1.1."""
    if _CALENDAR.fullmatch(fold(name)) and all(
        len(value) <= 2 for value in values if value.isdigit()
    ):
        return False
    fractions = [value.rstrip("0") for value in values if re.fullmatch(r"\d+\.\d+", value)]
    return any(map(_CODE.fullmatch, values)) or len(set(fractions)) < len(fractions)


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    statuses = [file.stat() for file in files]
    return [(status.st_size, int(status.st_mtime)) for status in statuses]


def _too_large(sizes: dict[str, int], budget: int) -> dict[str, int]:
    past = set(limits.past_the_budget(sizes, budget))
    return {
        name: size for name, size in sizes.items() if name in past or size > limits.MAX_UNPACKED
    }


def _filter(column: pa.ChunkedArray, is_kept: Mask) -> pa.ChunkedArray:
    # Arrow cannot filter views.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return (column.cast(plain[column.type]) if column.type in [*plain] else column).filter(is_kept)


class ParquetColumns(Mapping[str, pa.ChunkedArray]):
    """The union of the parts' columns. Its pickle holds no cells."""

    def __init__(self, path: Path, files: list[Path], ids: Sequence[str], as_stored: bool) -> None:
        self._path, self._as_stored = path, as_stored
        source, self._stamps = _source(path), _stamps(files)
        self._written: list[str] = []
        self.rows = 0
        self._omitted = np.empty(0, np.intp)
        partitions: dict[str, set[str]] = defaultdict(set)
        packed = sum(size for size, _ in self._stamps)
        sizes: Counter[str] = Counter()
        for file in files:
            with explaining(file):
                part = Part(path, file)
            known = set(part.own_names(self._written).values())
            # Unless it is the id, a range only counts the rows.
            known |= {name for name in part.ranges if ids and fold(name) not in map(fold, ids)}
            self._written += [name for name in part.names if name not in known]
            self.rows += part.rows
            limits.require_width(source, len(self._written))
            limits.require_few_cells(source, self.rows, self.rows * len(self._written), packed)
            require_distinct(source, part.names)
            common = {own: name for name, own in part.own_names(self._written).items()}
            with explaining(file):
                for name, size in unpacking.most_text(part).items():
                    sizes[common.get(name, name)] += size
            for name in part.partitions.keys() - part.fields.keys():
                partitions[common.get(name, name).strip()].add(part.partitions[name])
        self.codes = {name for name, values in partitions.items() if _are_codes(name, values)}
        # Only their use is refused, so that a job may drop them.
        self._too_large = self._find_too_large(files, dict(sizes), limits.most_unpacked(packed))
        # None for a column whose parts have no type in common.
        self._recent: dict[int, pa.ChunkedArray | None] = {}
        self._places = name_columns(source, self._written, self._at)

    def _find_too_large(
        self, files: list[Path], sizes: dict[str, int], budget: int
    ) -> dict[str, int]:
        """`sizes` are upper bounds. The largest are measured first, which is mostly enough."""
        first = set(_too_large(sizes, budget))
        for names in (first, sizes.keys() - first):
            if not names or not _too_large(sizes, budget):
                break
            sizes |= dict.fromkeys(names, 0)
            for file in files:
                with explaining(file):
                    part = Part(self._path, file)
                    own = part.own_names(self._written)
                    common = {own[name]: name for name in names if name in own}
                    for name, size in unpacking.measure_text(part, common, budget):
                        sizes[common[name]] += size
        return _too_large(sizes, budget)

    def _read(self, names: list[str]) -> list[pa.ChunkedArray | None]:
        pieces: dict[str, list[pa.ChunkedArray]] = {name: [] for name in names}
        files = list_parts(self._path)
        for file in files:
            part = Part(self._path, file)
            own = part.own_names(self._written)
            found = part.read([own[name] for name in names if name in own], self._as_stored)
            for name, column in pieces.items():
                column.append(
                    found[own[name]] if name in own else pa.chunked_array([pa.nulls(part.rows)])
                )
        if _stamps(files) != self._stamps:
            raise DataError(
                f"{self._path} has changed during the run, or a worker sees another copy "
                "of it. Start again, and leave it as it is."
            )
        columns = [join(pieces[name]) for name in names]
        if not len(self._omitted):
            return columns
        is_kept = np.ones(self.rows, bool)
        is_kept[self._omitted] = False
        return [None if column is None else _filter(column, is_kept) for column in columns]

    def omit(self, rows: NDArray[np.intp]) -> None:
        """From now on, every column lacks these of the file's rows."""
        self._omitted, self._recent = rows, {}

    def _at(self, position: int) -> pa.ChunkedArray:
        if size := self._too_large.get(self._written[position]):
            raise DataError(
                f"{_source(self._path)} unpacks to over {limits.unpacked_limit(size)}, which is "
                f"the limit, with the text of its column {self._written[position]!r}. List that "
                "column under `drop`, or shorten its texts."
            )
        if position not in self._recent:
            self._recent = {}
            near = self._written[position : position + columns_at_once(self.rows)]
            names = {
                at: name for at, name in enumerate(near, position) if name not in self._too_large
            }
            with explaining(self._path):
                self._recent = dict(zip(names, self._read(list(names.values())), strict=True))
        if (column := self._recent[position]) is None:
            raise DataError(
                f"{self._path}, column {self._written[position]!r} has types in its parts that do "
                "not go together. Export all parts alike, or list the column under `drop`."
            )
        return column

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self._at(self._places[name])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}


def read_parquet(path: Path, ids: Sequence[str], at_face_value: bool) -> Table:
    files = list_parts(path)
    if not sum(map(starts_as_parquet, files)):
        raise DataError(f"{path} is a folder without Parquet parts. Name the file itself.")
    columns = ParquetColumns(path, files, ids, as_stored=at_face_value)
    rows = columns.rows if columns else 0
    strays = {
        name: f"{path} has cells under no column name, which are called {name!r}. Delete them, "
        f"give their column a name, or list {name!r} under `drop`."
        for name in columns
        if is_unnamed(name) and not is_saved_index(name)
    }
    codes = set() if at_face_value else columns.codes
    description = "from the database" if path.suffix == QUERY_SUFFIX else "Parquet"
    return Table(_source(path), columns, rows, description=description, codes=codes, strays=strays)
