"""A party's columns as bins, at its engine: by rows for sums, and by columns for splits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.party import shards
from vfl.party.outcome import Split
from vfl.trees.binning import Cut, apply_bins, fit_bins

Bins = NDArray[Any]
Bits = NDArray[np.bool_]


def _join(parts: list[Bins], rows: int) -> Bins:
    """A row's bins lie together, since nodes pick rows."""
    return np.ascontiguousarray(np.concatenate([np.empty((0, rows), np.uint8), *parts]).T)


def _sides(bundles: list[Bins], line: int, categorical: bool, cut: Cut) -> NDArray[np.uint8]:
    bins = np.concatenate([bundle[line] for bundle in bundles])
    left = bins == cut.bin if categorical else (bins <= cut.bin) & (bins > 0)
    return np.packbits(left | (bins == 0) if cut.rule.missing_left else left)


class BinnedTable:
    def __init__(self, split: Split, max_bin: int) -> None:
        train, validation = split.train, split.validation
        self.engine, self._count = train.engine, len(train) + len(validation)
        self.columns = [each for some in train.survey(fit_bins, max_bin) for each in some]
        groups = train.bundles(self.columns)
        bundles = [
            [
                rows.submit(apply_bins, [each.column for each in some], some)
                for rows in (train, validation)
            ]
            for some in groups
        ]
        self._lines = [
            (both, line)
            for both, some in zip(bundles, groups, strict=True)
            for line in range(len(some))
        ]
        self.runs = shards.cut(len(train))
        self.shards = shards.by_rows(self.engine, [both[0] for both in bundles], self.runs, _join)

    def goes_left(self, column: int, cut: Cut) -> Bits:
        """For the training rows, and then the validation rows."""
        packed = self.engine.run(
            _sides, *self._lines[column], self.columns[column].categorical, cut
        )
        return np.unpackbits(packed, count=self._count).view(bool)
