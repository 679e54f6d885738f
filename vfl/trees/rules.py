"""The test at a split, which only the column's owner knows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.party.rows import Column
from vfl_datasets.categories import Categories


class Rule(NamedTuple):
    column: str
    # Numbers below it go left, and with None all numbers do.
    threshold: float | None
    # This category goes left, and all others right, new ones too.
    category: str | None
    missing_left: bool

    def goes_left(self, column: Column) -> NDArray[np.bool_]:
        if isinstance(column, Categories):
            known = [] if self.category is None else [self.category]
            return np.asarray(
                column.recode(known, other=1, missing=int(not self.missing_left)) == 0
            )
        below = column < (np.inf if self.threshold is None else self.threshold)
        return np.asarray(below | np.isnan(column)) if self.missing_left else below
