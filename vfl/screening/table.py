"""A party's columns as screening has them, at its engine. It sends nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Bits, Integers
from vfl.data import shards
from vfl.data.headcount import Headcount
from vfl.data.histograms import join_bins
from vfl.data.rows import Columns, Kind, Rows
from vfl.engine.base import Held
from vfl.screening import bins, sketches
from vfl.screening.bins import Bins, Codes
from vfl.screening.sketches import Signs, Sketches


@dataclass(frozen=True)
class _Bundle:
    columns: list[Bins]
    exceptions: list[Integers]
    # Both have a row for each column or feature.
    codes: Codes
    sketches: Sketches


def _prepare(
    columns: Columns, kinds: dict[str, Kind], signs: Signs, customers: Headcount
) -> _Bundle:
    fitted = [bins.fit(name, column, kinds[name], customers) for name, column in columns.items()]
    return _Bundle(
        [each for each, _ in fitted],
        [sketches.count_exceptions(*each, customers) for each in fitted],
        np.stack([codes for _, codes in fitted]),
        np.concatenate([sketches.sketch(*each, signs) for each in fitted]),
    )


def _products(bundle: _Bundle, theirs: list[EncryptedArray]) -> EncryptedArray:
    weights = fastahe.Encoded(bundle.sketches, 0, sketches.LARGEST_ENTRY)
    return fastahe.concatenate([weights @ each for each in theirs], axis=1)


def _bucket_sum(values: EncryptedArray, codes: Codes, size: int) -> EncryptedArray:
    return values.bucket_sum(codes, size)


class ScreenedTable:
    def __init__(self, rows: Rows, seed: int) -> None:
        self._engine, self.rows = rows.engine, len(rows)
        signs = self._engine.keep(sketches.draw_signs(seed, len(rows)))
        self.customers, held = rows.headcount, rows.headcount.for_tasks(self._engine)
        self._bundles = [
            rows.submit(_prepare, names, {name: rows.kinds[name] for name in names}, signs, held)
            for names in rows.bundles(list(rows.kinds))
        ]
        parts = self._engine.stream(self._parts("columns"))
        self.columns: list[Bins] = [column for part in parts for column in part]
        self.features = [len(sketches.features_of(column)) for column in self.columns]

    def _parts(self, name: str) -> Iterator[Held[Any]]:
        return (self._engine.submit(getattr, bundle, name) for bundle in self._bundles)

    def codes(self) -> list[Codes]:
        """For each column."""
        return [codes for part in self._engine.stream(self._parts("codes")) for codes in part]

    def are_common(self, guest_features: int) -> list[Bits]:
        """For each column, which features a host may compare with so many of the guest's."""
        parts = self._engine.stream(self._parts("exceptions"))
        return [exceptions >= guest_features for part in parts for exceptions in part]

    def sketches(self) -> Sketches:
        empty = np.empty((0, sketches.length(self.rows)), np.int16)
        return np.concatenate([empty, *self._engine.stream(self._parts("sketches"))])

    def products(self, theirs: list[Held[EncryptedArray]]) -> EncryptedArray:
        """Of each of its sketches with each of theirs, which are the columns of these blocks."""
        tasks = (self._engine.submit(_products, bundle, theirs) for bundle in self._bundles)
        return fastahe.concatenate(self._engine.stream(tasks))

    @cached_property
    def _shards(self) -> list[Held[Codes]]:
        runs = shards.cut(self.rows)
        return shards.by_rows(self._engine, list(self._parts("codes")), runs, join_bins)

    def sum_by_bin(self, values: Iterable[Held[EncryptedArray]]) -> EncryptedArray:
        """`values` are by shard. The sums are by column, and then by bin."""
        size = max(len(column.rows) for column in self.columns)
        return self._engine.total(
            self._engine.submit(_bucket_sum, own, codes, size)
            for own, codes in zip(values, self._shards, strict=True)
        )
