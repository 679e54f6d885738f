"""A party's feature matrix X in shards, and the products with it.

With rounded features, every sum is of integers below 2⁵³, which floats add exactly in any order.
Others are summed in an order that only the shards decide. So no result depends on the engine.
"""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Floats, Integers, Positions
from vfl.data import shards
from vfl.data.rows import Columns, Rows
from vfl.engine.base import Engine, Held
from vfl.linear.batches import Batch
from vfl.linear.features import BITS, SCALE, Feature, Matrix, Precision, encode
from vfl.role.encrypted import EncryptedRows

# Wider tables get a block-diagonal XᵀX.
_BLOCK = 1024
# Weights are rounded to this grid for scoring.
WEIGHT_GRID = 2.0**24
# The scores of all parties then still add up within 64 bits.
LARGEST_SCORE = 2.0**56


def _blocks(matrix: Matrix) -> Iterator[tuple[slice, Floats]]:
    """Pieces that stay in the cache as floats."""
    step = max(256, (1 << 17) // max(1, len(matrix)))
    for start in range(0, matrix.shape[1], step):
        yield slice(start, start + step), matrix[:, start : start + step].astype(np.float64)


def _weigh(shard: Matrix, among: slice, grid: Floats) -> Floats:
    sums = np.empty((*grid.shape[:-1], shard[:, among].shape[1]))
    for rows, block in _blocks(shard[:, among]):
        sums[..., rows] = grid @ block
    return sums


def _as_scores(sums: Floats, bits: int) -> Integers:
    scores = sums / WEIGHT_GRID * 2.0 ** (bits - BITS)
    return np.rint(np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE)).astype(np.int64)


def _gram(shard: Matrix, among: slice, features: slice, counts: Floats | None) -> Floats:
    total = np.zeros((len(shard[features]),) * 2)
    for rows, block in _blocks(shard[features, among]):
        if counts is None:
            total += block @ block.T
        elif shard.dtype == np.float32:
            # A product with its own transpose takes half the time, but is not exact.
            scaled = block * np.sqrt(counts[rows])
            total += scaled @ scaled.T
        else:
            total += (block * counts[rows]) @ block.T
    return total


def _lengths(shard: Matrix, among: slice, features: slice, axes: Floats) -> Floats:
    return np.asarray(np.sum(_weigh(shard[features], among, axes) ** 2, axis=0))


def _pick(shard: Matrix, among: slice, features: slice, rows: Positions) -> Floats:
    return shard[features, among][:, rows].astype(np.float64)


def _plain_product(shard: Matrix, among: slice, residuals: NDArray[Any]) -> Floats:
    total, floats = np.zeros((len(shard), *residuals.shape[1:])), residuals.astype(np.float64)
    for rows, block in _blocks(shard[:, among]):
        total += block @ floats[rows]
    return total


def _sizes(shard: Matrix) -> Floats:
    return np.asarray(np.maximum(shard.max(axis=1), -shard.min(axis=1)), np.float64)


def _encrypted_product(
    shard: Matrix, among: slice, residuals: EncryptedArray, boosts: Floats, bound: int
) -> EncryptedArray:
    """The matrix is in range by construction, so it is not copied to be checked."""
    integers = shard[:, among]
    if integers.dtype != np.int16:
        scaled = integers * boosts[:, None].astype(np.float32)
        integers = np.rint(scaled, out=scaled).astype(np.int16 if bound < 2**15 else np.int64)
    return fastahe.Encoded(integers, 0, bound) @ residuals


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

    def _with_rows(self) -> Iterator[tuple[tuple[Held[Matrix], slice], slice]]:
        ends = accumulate((among.stop - among.start for _, among in self.runs), initial=0)
        return zip(self.runs, (slice(*each) for each in pairwise(ends)), strict=True)

    def _by_row(self, function: Callable[..., Floats], *more: Any) -> Floats:
        tasks = (self.engine.submit(function, *run, *more) for run in self.runs)
        return np.concatenate(list(self.engine.stream(tasks)), axis=-1)

    def scores(self, weights: Floats) -> Integers:
        """Xw for one output, in the features' unit."""
        return _as_scores(self._by_row(_weigh, np.rint(weights * WEIGHT_GRID)), BITS)

    def margins(self, weights: Floats) -> Floats:
        """Xw without rounding, of the shape (outputs, rows)."""
        return self._by_row(_weigh, weights / SCALE)

    def lengths(self, features: slice, axes: Floats) -> Floats:
        """The squared length of each row along these axes."""
        return self._by_row(_lengths, features, axes / SCALE)

    def pick(self, features: slice, rows: Positions) -> Floats:
        """The standardised values of a few rows, which must be in order."""
        tasks = (
            self.engine.submit(_pick, *run, features, own - span.start)
            for run, span in self._with_rows()
            if len(own := rows[(span.start <= rows) & (rows < span.stop)])
        )
        return np.asarray(np.hstack(list(self.engine.stream(tasks))) / SCALE)

    def gram(self, features: slice, counts: Floats | None = None) -> Floats:
        """XᵀX/n, or XᵀSX/n with the `counts` S."""
        total = self.engine.total(
            self.engine.submit(_gram, *run, features, None if counts is None else counts[rows])
            for run, rows in self._with_rows()
        )
        return np.asarray(total / (SCALE**2 * self.rows))

    def plain_product(self, residuals: NDArray[Any]) -> Floats:
        """Xᵀd."""
        return self.engine.total(
            self.engine.submit(_plain_product, *run, residuals[rows])
            for run, rows in self._with_rows()
        )

    def product(self, values: Floats) -> Floats:
        """Xᵀv for the standardised features."""
        return np.asarray(self.plain_product(values) / SCALE)

    def encrypted_product(
        self, residuals: EncryptedRows, boosts: Floats, bound: int
    ) -> EncryptedArray:
        """Xᵀ[[d]]. Each feature is rounded after its boost, and is then within the `bound`."""
        pairs = zip(self.runs, residuals.shards, strict=True)
        return self.engine.total(
            self.engine.submit(_encrypted_product, *run, d, boosts, bound) for run, d in pairs
        )


def blocks_of(width: int) -> list[slice]:
    """The features that are taken together where work grows with the square of their number."""
    return shards.cut(width, _BLOCK)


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
        precision: Precision,
        intercept: bool = False,
    ) -> None:
        self._engine, self._rows, self.features = rows.engine, len(rows), features
        self.width = len(features) + 1 if intercept else len(features)
        self._sizes = [len(rows) if isinstance(each, slice) else len(each) for each in batches]
        self.rows_of_batches = batches
        # The rows of `whole`.
        self.order: Batch = slice(None)
        if len(batches) > 1:
            self.order = np.concatenate([np.asarray(batch) for batch in batches])
            rows = rows.take(self.order)
        shard_rows, self._places = _pack(self._sizes)
        self._lengths = [each.stop - each.start for each in shard_rows]
        bundles = [
            rows.submit(encode, _names(some), some, precision) for some in rows.bundles(features)
        ]
        join = _join_with_ones if intercept else _join
        self._shards = shards.by_rows(self._engine, bundles, shard_rows, join)

    @property
    def batches(self) -> list[BatchMatrix]:
        return [
            BatchMatrix(self._engine, size, [(self._shards[at], among) for at, among in own])
            for size, own in zip(self._sizes, self._places, strict=True)
        ]

    @property
    def whole(self) -> BatchMatrix:
        """All rows, one batch after another."""
        runs = zip(self._shards, (slice(0, length) for length in self._lengths), strict=True)
        return BatchMatrix(self._engine, self._rows, list(runs))

    def drop(self, places: Collection[int]) -> None:
        """Takes out these features."""
        if places:
            self.features = [each for at, each in enumerate(self.features) if at not in places]
            self.width -= len(places)
            submit = self._engine.submit
            self._shards = [submit(np.delete, shard, sorted(places), 0) for shard in self._shards]

    def sizes(self) -> Floats:
        """The largest of each feature, whatever its sign."""
        parts = self._engine.stream(self._engine.submit(_sizes, shard) for shard in self._shards)
        return np.asarray(np.max(list(parts), axis=0))

    def gram(self, features: slice, row_weights: Floats | None) -> Floats:
        """XᵀX/n, or XᵀSX/n with row weights, whose mean must be near 1."""
        if row_weights is None:
            return self.whole.gram(features)
        # Whole counts, few enough for the sums to stay exact.
        unit = max(1, min(256, 2**29 // self._rows))
        return self.whole.gram(features, np.ceil(row_weights[self.order] * unit)) / unit


def _terms(
    columns: Columns, features: Sequence[Feature], grid: Floats, precision: Precision
) -> Iterator[Floats]:
    """Whole numbers, so that a row's score does not depend on how its sum is taken."""
    for feature, weight in zip(features, grid, strict=True):
        yield np.rint(weight * feature.encode(columns[feature.column], precision))


def _sum_of_terms(columns: Columns, *arguments: Any) -> Floats:
    return reduce(operator.add, _terms(columns, *arguments))


def _all_terms(columns: Columns, *arguments: Any) -> Floats:
    return np.stack(list(_terms(columns, *arguments)))


def weigh_by_group(
    rows: Rows,
    features: list[Feature],
    weights: Floats,
    groups: Mapping[str, int],
    precision: Precision,
) -> Floats:
    """For each group of columns, its unrounded part of each row's score. Others are left out."""
    parts = np.zeros((max(groups.values(), default=-1) + 1, len(rows)))
    grid = dict(zip(features, np.rint(weights * WEIGHT_GRID), strict=False))
    bundles = rows.bundles([feature for feature in features if feature.column in groups])
    matrices = rows.engine.stream(
        rows.submit(_all_terms, _names(some), some, np.array([grid[f] for f in some]), precision)
        for some in bundles
    )
    for some, matrix in zip(bundles, matrices, strict=True):
        for feature, terms in zip(some, matrix, strict=True):
            parts[groups[feature.column]] += terms
    return np.asarray(parts / WEIGHT_GRID * 2.0 ** (precision.score_bits - BITS))


def constant_score(intercept: float, precision: Precision) -> int:
    sums = SCALE * np.rint(np.array([intercept]) * WEIGHT_GRID)
    return int(_as_scores(sums, precision.score_bits)[0])


def score_rows(
    rows: Rows, features: list[Feature], weights: Floats, precision: Precision
) -> Integers:
    """For rows that are scored only once. A weight past the features is the intercept."""
    grid = np.rint(weights * WEIGHT_GRID)
    sums = np.full(len(rows), SCALE * grid[len(features) :].sum())
    if features:
        pairs = zip(rows.bundles(features), rows.bundles(range(len(features))), strict=True)
        sums += rows.engine.total(
            rows.submit(_sum_of_terms, _names(some), some, grid[list(at)], precision)
            for some, at in pairs
        )
    return _as_scores(sums, precision.score_bits)
