"""The test at a split, which only the column's owner knows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfl.data.rows import Column
from vfl_datasets.categories import Categories


@dataclass(frozen=True)
class Rule:
    column: str
    # Numbers below it go left, and with None all numbers do.
    threshold: float | None
    # This category goes left, and all others right, new ones too.
    category: str | None
    missing_left: bool

    def goes_left(self, column: Column) -> NDArray[np.bool_]:
        if isinstance(column, Categories):
            known = [] if self.category is None else [self.category]
            left, right = 0, 1
            sides = column.recode(known, other=right, missing=left if self.missing_left else right)
            return np.asarray(sides == left)
        below = column < (np.inf if self.threshold is None else self.threshold)
        return np.asarray(below | np.isnan(column)) if self.missing_left else below
