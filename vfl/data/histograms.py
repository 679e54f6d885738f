"""A party's bins at its engine, and the sums of (g, h) to the left of each candidate split.

The bins lie by rows for sums, and by columns for splits. The pairs may be plain or encrypted, and
an encrypted row may have one for each of several digits.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, compress
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Positions
from vfl.data import shards
from vfl.data.bins import Cut, apply_bins, fit_bins
from vfl.data.rows import Split
from vfl.data.rules import Rule, Sides
from vfl.engine.base import Held

Bins = NDArray[Any]


def join_bins(parts: list[Bins], rows: int) -> Bins:
    """A row's bins lie together, since nodes pick rows."""
    return np.ascontiguousarray(np.concatenate([np.empty((0, rows), np.uint8), *parts]).T)


def _sides(bundles: list[Bins], place: int, categorical: bool, cut: Cut) -> NDArray[np.uint8]:
    bins = np.concatenate([bundle[place] for bundle in bundles])
    left = bins == cut.bin if categorical else (bins <= cut.bin) & (bins > 0)
    if cut.rule.is_gap_neutral and not bins.all():
        return np.packbits([left, bins == 0], axis=1)
    return np.packbits(left | (bins == 0) if cut.rule.missing_left else left)[None]


class BinnedTable:
    def __init__(self, split: Split, max_bin: int) -> None:
        train, validation = split.train, split.validation
        self.engine, self._rows = train.engine, len(train) + len(validation)
        self.columns = [each for some in train.survey(fit_bins, max_bin) for each in some]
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
_Plan = tuple[tuple[list[int], int], ...]


def _bucket_sum(pairs: Pairs, bins: NDArray[Any], size: int) -> Pairs:
    if isinstance(pairs, EncryptedArray):
        return pairs.bucket_sum(bins, size)
    # Floats hold these sums exactly.
    lanes = np.ascontiguousarray(pairs.T, np.float64)
    sums = np.empty((bins.shape[1], size, 2), np.int64)
    for feature, column in enumerate(bins.T):
        keys = column.astype(np.intp)
        for lane, values in enumerate(lanes):
            sums[feature, :, lane] = np.bincount(keys, values, size)
    return sums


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


def _histograms(
    parts: list[Pairs],
    among: list[Positions | None],
    tables: list[Bins],
    rows: list[Positions],
    groups: _Plan,
) -> Pairs:
    """The sums of all groups' bins, one after another. The lists have an item for each `Part`."""
    pairs = _join([part if at is None else part[at] for part, at in zip(parts, among, strict=True)])
    bins = _join([table.take(at, axis=0) for table, at in zip(tables, rows, strict=True)])
    sums = [
        _bucket_sum(pairs, bins if len(columns) == bins.shape[1] else bins[:, columns], size)
        for columns, size in groups
    ]
    return _join([each.reshape(-1, *pairs.shape[1:]) for each in sums]) if sums else pairs[:0]


class _Group:
    """Columns of one kind, summed in one call."""

    def __init__(self, table: BinnedTable, columns: list[int], firsts: dict[int, int]) -> None:
        own = [table.columns[at] for at in columns]
        self.columns, self.size = columns, max(each.size for each in own)
        self._categorical = own[0].categorical
        # A row for each candidate: its number, its column within the group, and its bin.
        plain, with_missing = [], []
        for place, at in enumerate(columns):
            for number, cut in enumerate(table.columns[at].cuts, firsts[at]):
                if cut.rule.missing_left and cut.bin > 0:
                    with_missing.append((number, place, cut.bin))
                else:
                    plain.append((number, place, cut.bin))
        self._plain = np.array(plain, np.int64).reshape(-1, 3)
        self._with_missing = np.array(with_missing, np.int64).reshape(-1, 3)
        self.numbers = np.concatenate([self._plain[:, 0], self._with_missing[:, 0]])

    def left_sums(self, sums: Pairs) -> list[Pairs]:
        """In the order of `numbers`."""
        histogram = sums.reshape(len(self.columns), self.size, *sums.shape[1:])
        if self._categorical:
            source, first_bin = histogram, 0
        else:
            # Running sums leave out bin 0, which holds the missing values.
            source, first_bin = histogram[:, 1:].cumsum(axis=1), 1
        _, column, at = self._plain.T
        parts = [source[column, at - first_bin]]
        if len(self._with_missing):
            _, column, at = self._with_missing.T
            parts.append(source[column, at - first_bin] + histogram[column, 0])
        return parts


class Candidates:
    """Numbered by column, then threshold, then missing side."""

    def __init__(self, table: BinnedTable, columns: list[int]) -> None:
        self.table = table
        self._cuts = [(at, cut) for at in columns for cut in table.columns[at].cuts]
        sizes = [len(table.columns[at].cuts) for at in columns]
        firsts = dict(zip(columns, accumulate(sizes, initial=0), strict=False))
        kinds = (
            [at for at in compress(columns, sizes) if table.columns[at].categorical == kind]
            for kind in (False, True)
        )
        self._groups = [_Group(table, kind, firsts) for kind in kinds if kind]
        self._order = np.argsort(
            np.concatenate([np.empty(0, np.int64), *(each.numbers for each in self._groups)])
        )

    def __len__(self) -> int:
        return len(self._cuts)

    def rules(self) -> list[Rule]:
        return [cut.rule for _, cut in self._cuts]

    def split(self, number: int) -> tuple[Rule, Sides]:
        """With the sides of the training and validation rows."""
        column, cut = self._cuts[number]
        return cut.rule, self.table.sides(column, cut)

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
