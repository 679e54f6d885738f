"""The sums of (g, h) to the left of each candidate split, on plain or encrypted pairs alike."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.job.params import TreeParams
from vfl.party.context import Party
from vfl.party.rows import Positions, Rows
from vfl.trees.binning import BinnedColumn, bin_column

# (g, h) have 16 fractional bits, and are at most 1 in size.
ONE = 2**16
Sums = NDArray[np.int64]
Pairs = TypeVar("Pairs", Sums, EncryptedArray)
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


class _Group:
    """Columns of one kind, summed in one call."""

    def __init__(self, columns: list[BinnedColumn], firsts: list[int]) -> None:
        self._categorical, self._size = columns[0].categorical, max(each.size for each in columns)
        self._bins = np.stack([each.bins for each in columns], axis=1)
        listed = [
            (first + offset, feature, cut.bin, cut.rule.missing_left and cut.bin > 0)
            for feature, (column, first) in enumerate(zip(columns, firsts, strict=True))
            for offset, cut in enumerate(column.cuts)
        ]
        table = np.array(listed, np.int64)
        self._without, self._with = table[table[:, 3] == 0], table[table[:, 3] == 1]
        self.numbers = np.concatenate([self._without[:, 0], self._with[:, 0]])

    def left_sums(self, pairs: Pairs, rows: Positions) -> list[Pairs]:
        histogram = _bucket_sum(pairs, self._bins[rows], self._size)
        source = histogram if self._categorical else _running_sums(histogram)
        parts = [source[self._without[:, 1], self._without[:, 2] - (not self._categorical)]]
        if len(self._with):
            feature, at = self._with[:, 1], self._with[:, 2] - (not self._categorical)
            parts.append(source[feature, at] + histogram[feature, 0])
        return parts


def _running_sums(histogram: Pairs) -> Pairs:
    """Running sums over the bins of values, which start at 1."""
    return histogram[:, 1:].cumsum(axis=1)


class Candidates:
    """Numbered by column, then threshold, then missing side."""

    def __init__(self, columns: list[BinnedColumn]) -> None:
        self.rules = [cut.rule for column in columns for cut in column.cuts]
        firsts = np.cumsum([0, *(len(column.cuts) for column in columns)]).tolist()
        kinds = (
            [at for at, each in enumerate(columns) if each.cuts and each.categorical == kind]
            for kind in (False, True)
        )
        self._groups = [
            _Group([columns[at] for at in kind], [firsts[at] for at in kind])
            for kind in kinds
            if kind
        ]
        self._order = np.argsort(
            np.concatenate([np.empty(0, np.int64), *(each.numbers for each in self._groups)])
        )

    def left_sums(self, pairs: Pairs, rows: Positions) -> Pairs:
        """`pairs` belong to these training rows."""
        parts = [part for group in self._groups for part in group.left_sums(pairs, rows)]
        return _join(parts)[self._order] if parts else pairs[:0]


class BinnedTable:
    def __init__(self, party: Party, rows: Rows) -> None:
        self._party = party
        self._columns = [bin_column(rows, name, params_of(party).max_bin) for name in rows.names]
        self.all = Candidates(self._columns)

    def candidates(self, tree: int) -> Candidates:
        """Each party samples its own columns."""
        party, count = self._party, len(self._columns)
        share = params_of(party).colsample_bytree
        if share == 1:
            return self.all
        place = [party.job.guest, *party.job.hosts].index(party.name)
        chosen = party.random(_COLUMNS, tree, place).permutation(count)[
            : max(1, int(share * count))
        ]
        return Candidates([self._columns[at] for at in np.sort(chosen)])
