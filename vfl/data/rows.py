"""A party's rows in the order of their ids. Its process holds ids and labels, and its engine the
columns.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastahe import oprf
from vfl.arrays import Bits, Floats, Positions, as_bits
from vfl.data import shards
from vfl.data.headcount import Headcount
from vfl.engine.base import Engine, Held
from vfl.engine.local import LocalEngine
from vfl_datasets import parquet
from vfl_datasets.categories import Categories
from vfl_datasets.cells import bytes_of
from vfl_datasets.ids import parts_of
from vfl_datasets.scale import Scale
from vfl_datasets.spellings import Spellings

T = TypeVar("T")
Column: TypeAlias = Floats | Categories
Columns: TypeAlias = dict[str, Column]
# What training has settled about a column. One with only a word is read at face value.
Kind: TypeAlias = Literal["number", "category"] | Scale | Spellings


def is_category(kind: Kind | None) -> bool:
    return kind == "category" or isinstance(kind, Spellings)


def are_at_face_value(kinds: dict[str, Kind]) -> bool:
    return bool(kinds) and all(
        isinstance(kind, str) or (isinstance(kind, Scale) and kind.at_face_value)
        for kind in kinds.values()
    )


def bundle(items: Sequence[T], rows: int) -> list[Sequence[T]]:
    """Groups of as many columns as one task should hold."""
    size = parquet.columns_at_once(rows)
    return [items[start : start + size] for start in range(0, len(items), size)]


def gaps_in(column: Column) -> Bits:
    return np.asarray(column.codes < 0 if isinstance(column, Categories) else np.isnan(column))


def _select(function: Callable[..., T], whole: Columns, positions: Positions, *more: Any) -> T:
    # `take` is the quicker way.
    selected = {
        name: column[positions] if isinstance(column, Categories) else column.take(positions)
        for name, column in whole.items()
    }
    return function(selected, *more)


def digest_ids(salt: bytes, ids: pa.Array) -> oprf.Strings:
    text, bounds = bytes_of(ids)
    return oprf.digest(salt, np.frombuffer(text, np.uint8), bounds.astype(np.int64))


def _digest(columns: Columns) -> bytes:
    def one(name: str, column: Column) -> bytes:
        if isinstance(column, Categories):
            return repr((name, column.names)).encode() + column.codes.tobytes()
        return repr(name).encode() + np.where(np.isnan(column), np.inf, column).tobytes()

    return b"".join(hashlib.sha256(one(*each)).digest() for each in columns.items())


@dataclass(frozen=True)
class Omitted:
    """The rows of a file that take no part. To all else, the file is one without them."""

    # Those that `exclude` lists.
    excluded: Positions = field(default_factory=lambda: np.empty(0, np.int64))
    # With `normalize`, for each of the other rows: whether it is left out, and at the guest its id
    # as the file writes it.
    is_left_out: Bits = field(default_factory=lambda: np.empty(0, bool))
    written: pa.Array | None = None
    # Whether the columns still hold the rows that are left out.
    are_held: bool = False

    @property
    def left_out(self) -> int:
        return int(self.is_left_out.sum())


def count_omitted(files: Iterable[Rows]) -> dict[str, int | None]:
    """As fields of `RowCounts`. Selections from one file count it once."""
    distinct = {id(rows.omitted): rows.omitted for rows in files}.values()
    return {
        "excluded": sum(len(each.excluded) for each in distinct) or None,
        "left_out": sum(each.left_out for each in distinct) or None,
    }


def count_matched(sets: Iterable[Rows]) -> int:
    """The customers, of whom each may have several rows, in several sets."""
    return int(pc.count_distinct(pa.chunked_array([rows.subjects for rows in sets])).as_py())


@dataclass(frozen=True)
class Rows:
    """A selection of a file's rows. The columns are shared between selections, not copied."""

    # Normalised, if the job asks for that and has no `join`.
    ids: pa.Array
    kinds: dict[str, Kind]
    engine: Engine
    _positions: Positions
    _columns: dict[str, Held[Column]]
    _file_rows: int
    # The guest's alone: class numbers or targets, and row weights.
    _labels: Floats | None = None
    _weights: Floats | None = None
    # The columns that have gained or lost their % sign since training.
    differ_by_percent: tuple[str, ...] = ()
    # The guest's alone, if its job names them: what adds to each margin, and each row's customer.
    _offsets: Floats | None = None
    _customers: pa.Array | None = None
    # If `customers` have a period among their parts, the places of the other parts.
    lasting_parts: tuple[int, ...] = ()
    # If the run resumes from a checkpoint whose features and watched rows were chosen by rows.
    began_by_rows: bool = False
    omitted: Omitted = field(default_factory=Omitted)
    # The columns that are known to have no gap in the whole file.
    complete: frozenset[str] = frozenset()

    @classmethod
    def at_hand(cls, columns: Columns, rows: int) -> Rows:
        """Rows that come from no file, and so have no ids."""
        held = {name: Held[Column](column) for name, column in columns.items()}
        complete = frozenset(name for name, each in columns.items() if not gaps_in(each).any())
        return cls(
            pa.nulls(rows), {}, LocalEngine(), np.arange(rows), held, rows, complete=complete
        )

    def __len__(self) -> int:
        return len(self._positions)

    def take(self, rows: NDArray[Any]) -> Rows:
        return replace(self, ids=self.ids.take(rows), _positions=self._positions[rows])

    def is_of_the_file_of(self, other: Rows) -> bool:
        return self._columns is other._columns

    @staticmethod
    def chained(selections: Sequence[Rows]) -> Rows:
        """They must all be of one file."""
        ids = pa.concat_arrays([each.ids for each in selections])
        positions = np.concatenate([each._positions for each in selections])
        return replace(selections[0], ids=ids, _positions=positions)

    def of_file_rows(self, is_kept: Bits) -> Rows:
        return self.take(np.flatnonzero(is_kept[self._positions]))

    def without_ids(self) -> Rows:
        """A selection from many rows is then made much sooner."""
        return replace(self, ids=pa.nulls(len(self)), lasting_parts=())

    def whole_file(self) -> Rows:
        """All the rows of the file that these are from, without their ids."""
        rows = self._file_rows
        return replace(self, ids=pa.nulls(rows), _positions=np.arange(rows), lasting_parts=())

    def with_left_out(self) -> Rows:
        """These rows, and then any that are left out but held, under their written ids."""
        if not self.omitted.are_held:
            return self
        assert self.omitted.written is not None
        positions = np.flatnonzero(self.omitted.is_left_out)
        ids = self.omitted.written.take(positions)
        return Rows.chained([self, replace(self, ids=ids, _positions=positions)])

    @property
    def places_among_written(self) -> Positions:
        if self.omitted.are_held:
            return self._positions
        return np.flatnonzero(~self.omitted.is_left_out)[self._positions]

    @property
    def written_ids(self) -> pa.Array:
        """The guest's ids as its file has them."""
        written = self.omitted.written
        return self.ids if written is None else written.take(self.places_among_written)

    def id_shards(self) -> Iterator[pa.Array]:
        """Copies, since the pickle of a slice would hold all the ids."""
        return (pa.concat_arrays([self.ids[rows]]) for rows in shards.cut(len(self)))

    def bundles(self, items: Sequence[T]) -> list[Sequence[T]]:
        return bundle(items, self._file_rows)

    @cached_property
    def _held_positions(self) -> Held[Positions]:
        return self.engine.keep(self._positions)

    def submit(self, function: Callable[..., T], names: Iterable[str], *more: Any) -> Held[T]:
        """Runs `function` on these rows of the named columns."""
        whole = {name: self._columns[name] for name in names}
        return self.engine.submit(_select, function, whole, self._held_positions, *more)

    def fetch(self, names: Sequence[str]) -> Columns:
        """These rows of the named columns, in the party's own process."""
        bundles: Iterable[Columns] = self.engine.stream(
            self.submit(dict, some) for some in self.bundles(names)
        )
        return {name: column for bundle in bundles for name, column in bundle.items()}

    def survey(
        self, function: Callable[..., T], *more: Any, only: Iterable[str] | None = None
    ) -> Iterable[T]:
        """The results for one bundle of columns after another: of all columns, or `only` some.

        A task sees all the rows of its columns, so no statistic depends on the engine.
        """
        bundles = self.bundles(list(self.kinds if only is None else only))
        return self.engine.stream(self.submit(function, names, *more) for names in bundles)

    @property
    def labels(self) -> Floats:
        assert self._labels is not None
        return self._labels[self._positions]

    @property
    def weights(self) -> Floats | None:
        return None if self._weights is None else self._weights[self._positions]

    def with_weights(self, weights: Floats | None) -> Rows:
        if weights is None:
            return replace(self, _weights=None)
        of_the_file = np.zeros(self._file_rows)
        of_the_file[self._positions] = weights
        return replace(self, _weights=of_the_file)

    @property
    def offsets(self) -> Floats:
        """Of the shape (rows, 1), so that they add to margins."""
        if self._offsets is None:
            return np.zeros((len(self), 1))
        return self._offsets[self._positions, None]

    @property
    def is_joined(self) -> bool:
        return self._customers is not None

    @property
    def repeats_subjects(self) -> bool:
        return self.is_joined or bool(self.lasting_parts)

    @property
    def customers(self) -> pa.Array:
        """What the hosts know each row by."""
        return self.ids if self._customers is None else self._customers.take(self._positions)

    @property
    def subjects(self) -> pa.Array:
        """Whom each row is about: its customer, in whichever period."""
        parts = self.lasting_parts
        return parts_of(self.customers, parts) if parts else self.customers

    @cached_property
    def headcount(self) -> Headcount:
        """Of the `subjects`. With the guest's `join`, a host has one row of its file many times."""
        if self.repeats_subjects:
            encoded = pc.dictionary_encode(self.subjects)
            total, numbers = len(encoded.dictionary), encoded.indices.to_numpy().astype(np.int64)
            return Headcount(total, numbers if total < len(self) else None)
        if np.count_nonzero(as_bits(self._positions, self._file_rows)) == len(self):
            return Headcount(len(self))
        return Headcount.of(self._positions)

    def headcount_of_file(self, rest: Rows | None) -> Headcount:
        """Of the `whole_file`. Periods are known only for these rows, and the `rest` of them."""
        if not self.lasting_parts:
            return self.whole_file().headcount
        known = [self, rest] if rest is not None and rest.is_of_the_file_of(self) else [self]
        subjects = pc.dictionary_encode(pa.concat_arrays([each.subjects for each in known]))
        keys = ~np.arange(self._file_rows)
        keys[np.concatenate([each._positions for each in known])] = subjects.indices.to_numpy()
        return Headcount.of(keys)

    def count_customers(self) -> int:
        return self.headcount.total

    def by_customer(self) -> tuple[Rows, Positions]:
        """A row for each customer, under that id and in its order, and each row's place there."""
        return self._by(self.customers)

    def by_subject(self) -> tuple[Rows, Positions]:
        return self._by(self.subjects)

    def _by(self, keys: pa.Array) -> tuple[Rows, Positions]:
        places = pc.rank(keys, tiebreaker="dense").to_numpy().astype(np.int64) - 1
        _, firsts = np.unique(places, return_index=True)
        rows = replace(self.take(firsts), ids=keys.take(firsts), _customers=None, lasting_parts=())
        return rows, places

    def digest(self) -> bytes:
        """Changes with any id or value, and not with the order or the form of the file."""
        digest = hashlib.sha256()
        for ids in self.id_shards():
            digest.update("".join(f"{len(each)} {each}" for each in ids.to_pylist()).encode())
        for values in (self._labels, self._weights, self._offsets):
            if values is not None:
                digest.update(values[self._positions].tobytes())
        for part in self.survey(_digest):
            digest.update(part)
        return digest.digest()


@dataclass(frozen=True)
class Fold:
    """One of the folds that a run's training rows are cut into."""

    rows: Rows
    # The fold of each of those rows, and that which validates.
    numbers: Positions
    number: int

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def split(self) -> Split:
        is_held = self.numbers == self.number
        train, validation = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        return Split(self.rows.take(train), self.rows.take(validation), self)


@dataclass(frozen=True)
class Split:
    """Aligned rows: the same customers in the same order at every party."""

    train: Rows
    validation: Rows
    fold: Fold | None = None

    def __len__(self) -> int:
        return len(self.train) + len(self.validation)
