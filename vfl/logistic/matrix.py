"""A party's feature matrix X in shards, and the products with it.

Every sum here is of integers below 2⁵³, which floats add exactly in any order. So no result depends
on the shards or the engine, and a row's score does not depend on the rows around it.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.engine.seam import Engine, Held
from vfl.logistic.features import CLIP, ONE, Feature, Integers, Matrix, encode
from vfl.logistic.safeguards import Batch
from vfl.party import shards
from vfl.party.encrypted import EncryptedRows
from vfl.party.rows import Columns, Floats, Rows

# Weights are rounded to this grid for scoring.
_WEIGHT_GRID = 2.0**24


def _blocks(matrix: Matrix) -> Iterator[tuple[slice, Floats]]:
    """Pieces that stay in the cache as floats."""
    step = max(256, (1 << 17) // max(1, len(matrix)))
    for start in range(0, matrix.shape[1], step):
        yield slice(start, start + step), matrix[:, start : start + step].astype(np.float64)


def _weigh(shard: Matrix, among: slice, grid: Floats) -> Floats:
    sums = np.empty(shard[:, among].shape[1])
    for rows, block in _blocks(shard[:, among]):
        sums[rows] = grid @ block
    return sums


def _as_scores(sums: Floats) -> Integers:
    return np.rint(np.clip(sums / _WEIGHT_GRID, -(2.0**52), 2.0**52)).astype(np.int64)


def _gram(shard: Matrix, lines: slice) -> Floats:
    total = np.zeros((len(shard[lines]),) * 2)
    for _, block in _blocks(shard[lines]):
        total += block @ block.T
    return total


def _plain_product(shard: Matrix, among: slice, residuals: NDArray[Any]) -> Floats:
    total, floats = np.zeros(len(shard)), residuals.astype(np.float64)
    for rows, block in _blocks(shard[:, among]):
        total += block @ floats[rows]
    return total


def _encrypted_product(shard: Matrix, among: slice, residuals: EncryptedArray) -> EncryptedArray:
    """The matrix is in range by construction, so it is not copied to be checked."""
    return fastahe.Encoded(shard[:, among], 0, CLIP) @ residuals


def _join(parts: list[Matrix], rows: int) -> Matrix:
    return np.concatenate([np.empty((0, rows), np.int16), *parts])


def _join_with_ones(parts: list[Matrix], rows: int) -> Matrix:
    return np.concatenate([*parts, np.full((1, rows), ONE, np.int16)])


def _names(features: Sequence[Feature]) -> list[str]:
    return [feature.column for feature in features]


class BatchMatrix(NamedTuple):
    """The rows of one batch. Each run of them is a part of a shard."""

    engine: Engine
    rows: int
    runs: list[tuple[Held[Matrix], slice]]

    def scores(self, weights: Floats) -> Integers:
        grid = np.rint(weights * _WEIGHT_GRID)
        sums = self.engine.stream(self.engine.submit(_weigh, *run, grid) for run in self.runs)
        return np.concatenate([_as_scores(part) for part in sums])

    def plain_product(self, residuals: Integers) -> Floats:
        """Xᵀd."""
        pairs = zip(self.runs, shards.cut(self.rows), strict=True)
        return self.engine.total(
            self.engine.submit(_plain_product, *run, residuals[rows]) for run, rows in pairs
        )

    def encrypted_product(self, residuals: EncryptedRows) -> EncryptedArray:
        """Xᵀ[[d]]."""
        pairs = zip(self.runs, residuals.shards, strict=True)
        return self.engine.total(
            self.engine.submit(_encrypted_product, *run, d) for run, d in pairs
        )


class FeatureMatrix:
    """A line for each feature, and with `intercept` a last line of ones."""

    def __init__(
        self, rows: Rows, features: list[Feature], batches: list[Batch], intercept: bool
    ) -> None:
        self._engine, self._rows, self.lines = rows.engine, len(rows), len(features) + intercept
        sizes = [len(rows) if isinstance(batch, slice) else len(batch) for batch in batches]
        if len(batches) > 1:
            rows = rows.take(np.concatenate([np.asarray(batch) for batch in batches]))
        # Small batches share a shard.
        runs, places = [slice(0, 0)], []
        for size in sizes:
            places.append(own := list[tuple[int, slice]]())
            for length in (run.stop - run.start for run in shards.cut(size)):
                if runs[-1].stop - runs[-1].start + length > shards.ROWS:
                    runs.append(slice(runs[-1].stop, runs[-1].stop))
                used = runs[-1].stop - runs[-1].start
                own.append((len(runs) - 1, slice(used, used + length)))
                runs[-1] = slice(runs[-1].start, runs[-1].stop + length)
        bundles = [rows.submit(encode, _names(some), some) for some in rows.bundles(features)]
        join = _join_with_ones if intercept else _join
        self._shards = shards.by_rows(self._engine, bundles, runs, join)
        self.batches = [
            BatchMatrix(self._engine, size, [(self._shards[at], among) for at, among in own])
            for size, own in zip(sizes, places, strict=True)
        ]

    def gram(self, lines: slice) -> Floats:
        """XᵀX/n."""
        total = self._engine.total(
            self._engine.submit(_gram, shard, lines) for shard in self._shards
        )
        return np.asarray(total / (ONE**2 * self._rows))


def _weigh_columns(columns: Columns, features: Sequence[Feature], grid: Floats) -> Floats:
    return _weigh(encode(columns, features), slice(None), grid)


def score_rows(rows: Rows, features: list[Feature], weights: Floats) -> Integers:
    """For rows that are scored only once. A weight past the features is the intercept."""
    grid = np.rint(weights * _WEIGHT_GRID)
    sums = np.full(len(rows), ONE * grid[len(features) :].sum())
    if features:
        pairs = zip(rows.bundles(features), rows.bundles(range(len(features))), strict=True)
        sums += rows.engine.total(
            rows.submit(_weigh_columns, _names(some), some, grid[list(at)]) for some, at in pairs
        )
    return _as_scores(sums)
