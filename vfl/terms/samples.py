"""The customers about whom a host keeps what it has told, as keyed hashes."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Columns, Rows, digest_ids
from vfl.exposure.evidence import COLUMN_ROWS
from vfl_datasets.categories import Categories

Hashes: TypeAlias = NDArray[np.uint64]
# Short hashes of what rows hold. They tell a customer's periods and files apart.
Versions: TypeAlias = NDArray[np.uint16]
# Of earlier samples, the customers that a new one goes on with.
_MOST_FOLLOWED = 2 * COLUMN_ROWS
_ODD = np.uint64(0x9E3779B97F4A7C15)


def find(wanted: Hashes, among: Hashes) -> tuple[Bits, Positions]:
    """Which are there, and their places. `among` is sorted, and not empty."""
    places = among.searchsorted(wanted).clip(max=len(among) - 1)
    is_there = among[places] == wanted
    return is_there, places[is_there]


@dataclass(frozen=True, eq=False)
class Sample:
    """Of one set of customers: those with the lowest hashes, and any that earlier samples have.

    It has one row of each.
    """

    hashes: Hashes
    versions: Versions
    customers: int

    @property
    def lowest(self) -> int:
        """The first so many leave none out."""
        return min(self.customers, COLUMN_ROWS)

    @property
    def weights(self) -> Floats:
        """How many customers each stands for, at most."""
        return np.where(np.arange(len(self.hashes)) < self.lowest, self.customers / self.lowest, 1)

    def can_tell(self, hashes: Hashes) -> Bits:
        """Whether it would have each of these, if that were in its set."""
        return np.asarray(
            (hashes <= self.hashes[self.lowest - 1]) | (self.lowest == self.customers)
        )

    @cached_property
    def name(self) -> str:
        """It stands for the set, whatever the earlier samples were."""
        text = f"{self.customers} ".encode() + self.hashes[: self.lowest].tobytes()
        return hashlib.sha256(text).hexdigest()


def _hashes(key: bytes, texts: pa.Array) -> Hashes:
    return digest_ids(key, texts)[:, :8].copy().view("<u8").ravel()


def _sum_of_cells(columns: Columns, key: bytes) -> Hashes:
    """Whatever the columns' order and bundles."""
    mixed = []
    for name, column in columns.items():
        if isinstance(column, Categories):
            bits = _hashes(key, pa.array([*column.names, ""], pa.string()))[column.codes]
        else:
            bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        bits = (bits ^ _hashes(key, pa.array([name]))) * _ODD
        mixed.append((bits ^ bits >> np.uint64(32)) * _ODD)
    return np.asarray(np.sum(mixed, axis=0, dtype=np.uint64))


def _versions(key: bytes, rows: Rows) -> Versions:
    sums = sum(rows.survey(_sum_of_cells, key), np.zeros(len(rows), np.uint64))
    return (sums >> np.uint64(48)).astype(np.uint16)


def _kept(hashes: Hashes, told: Counter[Sample]) -> Positions:
    times = np.zeros(len(hashes), np.int64)
    for each, count in told.items():
        times[find(each.hashes, hashes)[1]] += count
    times[:COLUMN_ROWS] = 0
    followed = np.flatnonzero(times)
    followed = followed[np.argsort(-times[followed], kind="stable")[:_MOST_FOLLOWED]]
    return np.append(np.arange(min(len(hashes), COLUMN_ROWS)), np.sort(followed))


def draw_sample(key: bytes, rows: Rows, earlier: Iterable[Sample]) -> tuple[Sample, Positions]:
    """With the place of each of its rows. `earlier` has a sample for each time that it was told.

    It follows the customers that were told most often, and of each such a row.
    """
    told, of_rows = Counter(earlier), _hashes(key, rows.subjects)
    every = np.unique(of_rows)
    hashes = every[_kept(every, told)]
    places = np.flatnonzero(find(of_rows, hashes)[0])
    owners, versions = of_rows[places], _versions(key, rows.take(places))
    times = np.zeros(len(places), np.int64)
    for each, count in told.items() if len(places) > len(hashes) else ():
        is_there, found = find(owners, each.hashes)
        times[is_there] += count * (each.versions[found] == versions[is_there])
    order = np.lexsort((versions, -times, owners))
    chosen = order[owners[order].searchsorted(hashes)]
    return Sample(hashes, versions[chosen], len(every)), places[chosen]
