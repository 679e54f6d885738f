"""A party's bins at its engine, and the sums of rows' values to the left of each candidate split.

The bins lie by rows for sums, and by columns for splits. The values, called pairs after (g, h), may
be plain or encrypted, and each row may have one or an array of them. Plain ones are integers of 64
bits, and their sums wrap around.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray, workers
from vfl.arrays import Positions
from vfl.data import shards
from vfl.data.bins import Binning, Cut, apply_bins, fit_bins
from vfl.data.rows import Split
from vfl.data.rules import Rule, Sides
from vfl.engine.base import Held

Bins = NDArray[Any]
_CACHE_BYTES = 1 << 18


def join_bins(parts: list[Bins], rows: int) -> Bins:
    """A row's bins lie together, since nodes pick rows."""
    return np.ascontiguousarray(np.concatenate([np.empty((0, rows), np.uint8), *parts]).T)


def _sides(bundles: list[Bins], place: int, categorical: bool, cut: Cut) -> NDArray[np.uint8]:
    bins = np.concatenate([bundle[place] for bundle in bundles])
    left = bins == cut.bin if categorical else bins <= cut.bin
    if bins.min(initial=1) > 0:
        return np.packbits(left)[None]
    gaps = bins == 0
    if not categorical:
        left &= ~gaps
    if cut.rule.is_gap_neutral:
        return np.packbits([left, gaps], axis=1)
    return np.packbits(left | gaps if cut.rule.missing_left else left)[None]


class _Index:
    """All candidates of a table, in arrays from which those of any columns are quickly taken."""

    def __init__(self, columns: list[Binning]) -> None:
        counts = np.array([len(each.cuts) for each in columns], np.int64)
        # For each column. `starts` has the number of its first candidate, and then that of all.
        self.starts = np.concatenate([[0], counts.cumsum()])
        self.sizes = np.array([each.size for each in columns], np.int64)
        self.categorical = np.array([each.categorical for each in columns], bool)
        # For each candidate.
        self.cuts = [cut for each in columns for cut in each.cuts]
        self.columns = np.arange(len(columns)).repeat(counts)
        self.bins = np.array([cut.bin for cut in self.cuts], np.int64)
        missing_left = np.array([cut.rule.missing_left for cut in self.cuts], bool)
        self.adds_missing = missing_left & (self.bins > 0)


class BinnedTable:
    def __init__(self, split: Split, max_bin: int) -> None:
        train, validation = split.train, split.validation
        self.engine, self._rows = train.engine, len(train) + len(validation)
        self.columns = [each for some in train.survey(fit_bins, max_bin) for each in some]
        self.index = _Index(self.columns)
        # For each column, its bundle of training and of validation rows, and its place in them.
        self._places: list[tuple[list[Held[Bins]], int]] = []
        training_bundles = []
        for binnings in train.bundles(self.columns):
            names = [each.column for each in binnings]
            bundles = [rows.submit(apply_bins, names, binnings) for rows in (train, validation)]
            self._places += [(bundles, place) for place in range(len(binnings))]
            training_bundles.append(bundles[0])
        self.runs = shards.cut(len(train))
        self.shards = shards.by_rows(self.engine, training_bundles, self.runs, join_bins)

    def sides(self, column: int, cut: Cut) -> Sides:
        """For the training rows, and then the validation rows."""
        categorical = self.columns[column].categorical
        packed = self.engine.run(_sides, *self._places[column], categorical, cut)
        return Sides(*np.unpackbits(packed, axis=1, count=self._rows).view(bool))


Sums = NDArray[np.int64]
Pairs = TypeVar("Pairs", Sums, EncryptedArray)
# For each group, its columns and their number of bins.
_Plan = tuple[tuple[NDArray[np.uint32], int], ...]


def _join(parts: list[Pairs]) -> Pairs:
    if len(parts) == 1:
        return parts[0]
    join: Any = fastahe.concatenate if isinstance(parts[0], EncryptedArray) else np.concatenate
    joined: Pairs = join(parts)
    return joined


@dataclass(frozen=True)
class Part(Generic[Pairs]):
    """Some training rows of one shard."""

    shard: int
    rows: Positions
    pairs: Held[Pairs]
    # Which of the pairs are those of the rows, unless all are.
    among: Positions | None = None


def _plain_sums(
    parts: list[Sums], tables: list[Bins], rows: list[Positions], columns: Bins, size: int
) -> Sums:
    lanes = math.prod(parts[0].shape[1:])
    sums = np.zeros((len(columns), size, lanes), np.int64)
    for part, table, at in zip(parts, tables, rows, strict=True):
        values = np.ascontiguousarray(part).reshape(len(part), lanes)
        workers.add_to_histograms(table, at.astype(np.uint32), columns, values, sums)
    return sums


def _select(table: Bins, rows: Positions, columns: Bins) -> Bins:
    """Whole rows are copied fastest, so it takes a few at a time, which stay in the cache."""
    if np.array_equal(columns, np.arange(table.shape[1])):
        return table.take(rows, axis=0)
    chosen = np.empty((len(rows), len(columns)), table.dtype)
    for run in shards.cut(len(rows), max(1, _CACHE_BYTES // table.shape[1])):
        chosen[run] = table.take(rows[run], axis=0)[:, columns]
    return chosen


def _histograms(
    parts: list[Any],
    among: list[Positions | None],
    tables: list[Bins],
    rows: list[Positions],
    groups: _Plan,
) -> Any:
    """The sums of all groups' bins, one after another. The lists have an item for each `Part`."""
    if not groups:
        return parts[0][:0]
    chosen, sums = zip(parts, among, strict=True), []
    if isinstance(parts[0], EncryptedArray):
        pairs = _join([part if at is None else part[at] for part, at in chosen])
        for columns, size in groups:
            bins = _join([_select(*each, columns) for each in zip(tables, rows, strict=True)])
            sums.append(pairs.bucket_sum(bins, size))
    else:
        parts = [part if at is None else part.take(at, axis=0) for part, at in chosen]
        sums = [_plain_sums(parts, tables, rows, *group) for group in groups]
    lanes = parts[0].shape[1:]
    return _join([each.reshape(each.shape[0] * each.shape[1], *lanes) for each in sums])


class _Group:
    """The candidates of one kind of column, which are summed in one call."""

    def __init__(self, table: BinnedTable, numbers: Positions, categorical: bool) -> None:
        """`numbers` are among all of the table's candidates, and come column by column."""
        index, self._categorical = table.index, categorical
        columns, self._bins = index.columns[numbers], index.bins[numbers]
        is_first = np.concatenate([[True], columns[1:] != columns[:-1]])
        self.columns = columns[is_first].astype(np.uint32)
        self.size = int(index.sizes[self.columns].max())
        # Of each candidate's column within the group.
        self._places = is_first.cumsum() - 1
        adds_missing = index.adds_missing[numbers]
        self._plain, self._with_missing = (
            np.flatnonzero(~adds_missing),
            np.flatnonzero(adds_missing),
        )
        self.order = np.concatenate([self._plain, self._with_missing])

    def left_sums(self, sums: Pairs) -> list[Pairs]:
        """Of the group's candidates, in their `order`."""
        histogram = sums.reshape(len(self.columns), self.size, *sums.shape[1:])
        if self._categorical:
            source, first_bin = histogram, 0
        else:
            # Running sums leave out bin 0, which holds the missing values.
            source, first_bin = histogram[:, 1:].cumsum(axis=1), 1
        parts = [source[self._places[self._plain], self._bins[self._plain] - first_bin]]
        if len(self._with_missing):
            column, at = self._places[self._with_missing], self._bins[self._with_missing]
            parts.append(source[column, at - first_bin] + histogram[column, 0])
        return parts


class Candidates:
    """Numbered by column, in the order given, then threshold, then missing side."""

    def __init__(self, table: BinnedTable, columns: Sequence[int] | Positions) -> None:
        self.table, index, chosen = table, table.index, np.asarray(columns, np.int64)
        starts = index.starts[chosen]
        counts = index.starts[chosen + 1] - starts
        # Each candidate's column, and its number among all of the table's candidates.
        self.columns: Positions = chosen.repeat(counts)
        shifts = (starts + counts - counts.cumsum()).repeat(counts)
        self.numbers: Positions = np.arange(len(shifts)) + shifts
        self._groups, order = [], [np.empty(0, np.int64)]
        for categorical in (False, True):
            own = np.flatnonzero(index.categorical[self.columns] == categorical)
            if len(own):
                self._groups.append(_Group(table, self.numbers[own], categorical))
                order.append(own[self._groups[-1].order])
        self._order = np.argsort(np.concatenate(order), kind="stable")

    def __len__(self) -> int:
        return len(self.numbers)

    def rules(self) -> list[Rule]:
        cuts = self.table.index.cuts
        return [cuts[number].rule for number in self.numbers.tolist()]

    def split(self, number: int) -> tuple[Rule, Sides]:
        """With the sides of the training and validation rows."""
        cut = self.table.index.cuts[self.numbers[number]]
        return cut.rule, self.table.sides(int(self.columns[number]), cut)

    def histograms(self, parts: list[Part[Pairs]]) -> Held[Pairs]:
        """In one task. Positions within a shard travel in few bits."""
        table, narrow = self.table, np.min_scalar_type(shards.ROWS - 1)
        return table.engine.submit(
            _histograms,
            [part.pairs for part in parts],
            [None if part.among is None else part.among.astype(narrow) for part in parts],
            [table.shards[part.shard] for part in parts],
            [(part.rows - table.runs[part.shard].start).astype(narrow) for part in parts],
            tuple((group.columns, group.size) for group in self._groups),
        )

    def left_sums(self, histograms: Iterable[Held[Pairs]]) -> Pairs:
        total, parts, start = self.table.engine.total(histograms), [], 0
        for group in self._groups:
            end = start + len(group.columns) * group.size
            parts += group.left_sums(total[start:end])
            start = end
        return _join(parts)[self._order] if parts else total
