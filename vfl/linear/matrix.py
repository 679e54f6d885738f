"""A party's feature matrix X in shards, and the products with it.

Every sum here is of integers below 2⁵³, which floats add exactly in any order. So no result depends
on the shards or the engine, and a row's score does not depend on the rows around it.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Floats, Integers
from vfl.data import shards
from vfl.data.rows import Columns, Rows
from vfl.engine.base import Engine, Held
from vfl.linear.batches import Batch
from vfl.linear.features import CLIP, SCALE, Feature, Matrix, encode
from vfl.role.encrypted import EncryptedRows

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


def _gram(shard: Matrix, features: slice, counts: Floats | None) -> Floats:
    total = np.zeros((len(shard[features]),) * 2)
    for rows, block in _blocks(shard[features]):
        total += (block if counts is None else block * counts[rows]) @ block.T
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
    return np.concatenate([*parts, np.full((1, rows), SCALE, np.int16)])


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


def _pack(batch_sizes: list[int]) -> tuple[list[slice], list[list[tuple[int, slice]]]]:
    """Lays batches end to end in shards, so that small ones share a shard.

    Returns each shard's rows, and for each batch its runs, as a shard and the rows within it.
    """
    shard_sizes, batches = [0], []
    for size in batch_sizes:
        runs = []
        for run in shards.cut(size):
            length = run.stop - run.start
            if shard_sizes[-1] + length > shards.ROWS:
                shard_sizes.append(0)
            used = shard_sizes[-1]
            runs.append((len(shard_sizes) - 1, slice(used, used + length)))
            shard_sizes[-1] += length
        batches.append(runs)
    return [slice(*ends) for ends in pairwise(accumulate(shard_sizes, initial=0))], batches


class FeatureMatrix:
    """X, stored transposed. With `intercept`, its last feature is all ones."""

    def __init__(
        self,
        rows: Rows,
        features: list[Feature],
        batches: list[Batch],
        intercept: bool,
        row_weights: Floats | None = None,
    ) -> None:
        """`row_weights` have a mean near 1, and count only in `gram`."""
        self._engine, self._rows = rows.engine, len(rows)
        self.width = len(features) + 1 if intercept else len(features)
        sizes = [len(rows) if isinstance(batch, slice) else len(batch) for batch in batches]
        if len(batches) > 1:
            rows = rows.take(np.concatenate([np.asarray(batch) for batch in batches]))
        shard_rows, places = _pack(sizes)
        self._counts: list[Floats | None] = [None] * len(shard_rows)
        self._count_unit = 1
        if row_weights is not None:
            # Whole counts, few enough for the sums to stay exact.
            self._count_unit = max(1, min(256, 2**29 // len(rows)))
            counts = np.ceil(np.concatenate([row_weights[at] for at in batches]) * self._count_unit)
            self._counts = [counts[at] for at in shard_rows]
        bundles = [rows.submit(encode, _names(some), some) for some in rows.bundles(features)]
        join = _join_with_ones if intercept else _join
        self._shards = shards.by_rows(self._engine, bundles, shard_rows, join)
        self.batches = [
            BatchMatrix(self._engine, size, [(self._shards[at], among) for at, among in own])
            for size, own in zip(sizes, places, strict=True)
        ]

    def gram(self, features: slice) -> Floats:
        """XᵀX/n, or XᵀSX/n with row weights."""
        total = self._engine.total(
            self._engine.submit(_gram, shard, features, counts)
            for shard, counts in zip(self._shards, self._counts, strict=True)
        )
        return np.asarray(total / (SCALE**2 * self._rows * self._count_unit))


def _weigh_columns(columns: Columns, features: Sequence[Feature], grid: Floats) -> Floats:
    return _weigh(encode(columns, features), slice(None), grid)


def weigh_by_group(
    rows: Rows, features: list[Feature], weights: Floats, groups: Mapping[str, int]
) -> Floats:
    """For each group of columns, its unrounded part of each row's score. Others are left out."""
    parts = np.zeros((max(groups.values(), default=-1) + 1, len(rows)))
    grid = dict(zip(features, np.rint(weights * _WEIGHT_GRID), strict=False))
    bundles = rows.bundles([feature for feature in features if feature.column in groups])
    matrices = rows.engine.stream(rows.submit(encode, _names(some), some) for some in bundles)
    for some, matrix in zip(bundles, matrices, strict=True):
        for feature, values in zip(some, matrix, strict=True):
            parts[groups[feature.column]] += grid[feature] * values.astype(np.float64)
    return parts / _WEIGHT_GRID


def constant_score(intercept: float) -> int:
    return int(_as_scores(SCALE * np.rint(np.array([intercept]) * _WEIGHT_GRID))[0])


def score_rows(rows: Rows, features: list[Feature], weights: Floats) -> Integers:
    """For rows that are scored only once. A weight past the features is the intercept."""
    grid = np.rint(weights * _WEIGHT_GRID)
    sums = np.full(len(rows), SCALE * grid[len(features) :].sum())
    if features:
        pairs = zip(rows.bundles(features), rows.bundles(range(len(features))), strict=True)
        sums += rows.engine.total(
            rows.submit(_weigh_columns, _names(some), some, grid[list(at)]) for some, at in pairs
        )
    return _as_scores(sums)
