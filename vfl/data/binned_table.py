"""A party's columns as bins, at its engine: by rows for sums, and by columns for splits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits
from vfl.data import shards
from vfl.data.bins import Cut, apply_bins, fit_bins
from vfl.data.rows import Split
from vfl.engine.base import Held

Bins = NDArray[Any]


def join_bins(parts: list[Bins], rows: int) -> Bins:
    """A row's bins lie together, since nodes pick rows."""
    return np.ascontiguousarray(np.concatenate([np.empty((0, rows), np.uint8), *parts]).T)


def _sides(bundles: list[Bins], place: int, categorical: bool, cut: Cut) -> NDArray[np.uint8]:
    bins = np.concatenate([bundle[place] for bundle in bundles])
    left = bins == cut.bin if categorical else (bins <= cut.bin) & (bins > 0)
    return np.packbits(left | (bins == 0) if cut.rule.missing_left else left)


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

    def goes_left(self, column: int, cut: Cut) -> Bits:
        """For the training rows, and then the validation rows."""
        categorical = self.columns[column].categorical
        packed = self.engine.run(_sides, *self._places[column], categorical, cut)
        return np.unpackbits(packed, count=self._rows).view(bool)
