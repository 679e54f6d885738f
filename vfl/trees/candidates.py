"""The sums of (g, h) to the left of each candidate split, on plain or encrypted pairs alike."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, compress, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.engine.seam import Held
from vfl.job.params import TreeParams
from vfl.party import shards
from vfl.party.context import Party
from vfl.party.outcome import Split
from vfl.party.rows import Positions
from vfl.trees.rules import Rule
from vfl.trees.table import BinnedTable, Bins, Bits

# (g, h) have 16 fractional bits, and are at most 1 in size.
ONE = 2**16
Sums = NDArray[np.int64]
Pairs = TypeVar("Pairs", Sums, EncryptedArray)
# For each group, its columns and their number of bins.
_Plan = tuple[tuple[list[int], int], ...]
_COLUMNS = 2


def params_of(party: Party) -> TreeParams:
    assert isinstance(party.job.params, TreeParams)
    return party.job.params


def _bucket_sum(pairs: Pairs, bins: NDArray[Any], size: int) -> Pairs:
    if isinstance(pairs, EncryptedArray):
        return pairs.bucket_sum(bins, size)
    # Floats hold these sums exactly.
    lanes, sums = (
        np.ascontiguousarray(pairs.T, np.float64),
        np.empty((bins.shape[1], size, 2), np.int64),
    )
    for feature, column in enumerate(bins.T):
        keys = column.astype(np.intp)
        for lane, values in enumerate(lanes):
            sums[feature, :, lane] = np.bincount(keys, values, size)
    return sums


def _join(parts: list[Pairs]) -> Pairs:
    join: Any = fastahe.concatenate if isinstance(parts[0], EncryptedArray) else np.concatenate
    joined: Pairs = join(parts)
    return joined


def _histograms(
    pairs: Pairs, among: Positions | None, shard: Bins, rows: Positions, groups: _Plan
) -> Pairs:
    """The sums of all groups' bins, one after another. `among` picks the pairs of the rows."""
    pairs, bins = pairs if among is None else pairs[among], shard.take(rows, axis=0)
    sums = [
        _bucket_sum(pairs, bins if len(columns) == bins.shape[1] else bins[:, columns], size)
        for columns, size in groups
    ]
    return _join([each.reshape(-1, 2) for each in sums]) if sums else pairs[:0]


class _Group:
    """Columns of one kind, summed in one call."""

    def __init__(self, table: BinnedTable, columns: list[int], firsts: dict[int, int]) -> None:
        own = [table.columns[at] for at in columns]
        self.columns, self.size = columns, max(each.size for each in own)
        self._categorical = own[0].categorical
        listed = [
            (firsts[at] + offset, feature, cut.bin, cut.rule.missing_left and cut.bin > 0)
            for feature, at in enumerate(columns)
            for offset, cut in enumerate(table.columns[at].cuts)
        ]
        cuts = np.array(listed, np.int64)
        self._without, self._with = cuts[cuts[:, 3] == 0], cuts[cuts[:, 3] == 1]
        self.numbers = np.concatenate([self._without[:, 0], self._with[:, 0]])

    def left_sums(self, sums: Pairs) -> list[Pairs]:
        histogram = sums.reshape(len(self.columns), self.size, 2)
        # Running sums are over the bins of values, which start at 1.
        source = histogram if self._categorical else histogram[:, 1:].cumsum(axis=1)
        parts = [source[self._without[:, 1], self._without[:, 2] - (not self._categorical)]]
        if len(self._with):
            feature, at = self._with[:, 1], self._with[:, 2] - (not self._categorical)
            parts.append(source[feature, at] + histogram[feature, 0])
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

    def split(self, number: int) -> tuple[Rule, Bits]:
        """With the training and validation rows that go left."""
        column, cut = self._cuts[number]
        return cut.rule, self.table.goes_left(column, cut)

    def histograms(
        self, shard: int, rows: Positions, pairs: Held[Pairs], among: Positions | None = None
    ) -> Held[Pairs]:
        """For training rows of one shard. Positions within a shard travel in few bits."""
        table, narrow = self.table, np.min_scalar_type(shards.ROWS - 1)
        return table.engine.submit(
            _histograms,
            pairs,
            None if among is None else among.astype(narrow),
            table.shards[shard],
            (rows - table.runs[shard].start).astype(narrow),
            tuple((group.columns, group.size) for group in self._groups),
        )

    def left_sums(self, histograms: Iterable[Held[Pairs]]) -> Pairs:
        total, parts, start = self.table.engine.total(histograms), [], 0
        for group in self._groups:
            parts += group.left_sums(
                total[start : (start := start + len(group.columns) * group.size)]
            )
        return _join(parts)[self._order] if parts else total


class Sample:
    """The training rows of one tree. Nodes name their rows by position in it."""

    def __init__(self, table: BinnedTable, sampled: Bits, validation: int) -> None:
        self.sampled, self.rows = sampled, np.flatnonzero(sampled)
        # The rows that only follow the splits.
        self.others = np.flatnonzero(np.concatenate([~sampled, np.ones(validation, bool)]))
        ends = self.rows.searchsorted([0, *(run.stop for run in table.runs)]).tolist()
        # For each shard, its part of the sample.
        self.runs = [slice(*each) for each in pairwise(ends)]

    def __len__(self) -> int:
        return len(self.rows)

    def histograms(
        self, candidates: Candidates, pairs: list[Held[Pairs]], node: Positions
    ) -> Iterator[Held[Pairs]]:
        """Each shard's, as it is asked for. `pairs` are by shard, and `node` is sorted."""
        parts = np.split(node, node.searchsorted([run.stop for run in self.runs[:-1]]))
        for shard, part in enumerate(parts):
            if len(part) or shard == 0:
                among = part - self.runs[shard].start
                yield candidates.histograms(shard, self.rows[part], pairs[shard], among)


class TreeColumns:
    """Each party samples its own columns for each tree."""

    def __init__(self, party: Party, split: Split) -> None:
        self._party, self.table = party, BinnedTable(split, params_of(party).max_bin)
        self.all = Candidates(self.table, list(range(len(self.table.columns))))

    def candidates(self, tree: int) -> Candidates:
        party, count = self._party, len(self.table.columns)
        share = params_of(party).colsample_bytree
        if share == 1:
            return self.all
        place = [party.job.guest, *party.job.hosts].index(party.name)
        chosen = party.random(_COLUMNS, tree, place).permutation(count)
        return Candidates(self.table, np.sort(chosen[: max(1, int(share * count))]).tolist())
