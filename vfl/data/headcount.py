"""Counts the customers behind rows. Thresholds go by those, since a customer's rows are alike."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Positions, as_bits
from vfl.engine.base import Engine, Held


@dataclass(frozen=True)
class Headcount:
    total: int
    # Each row's customer, from 0 to under the total. None if each customer has one row.
    numbers: Positions | None = None

    @classmethod
    def of(cls, keys: NDArray[Any]) -> Headcount:
        """Rows with the same key are one customer's."""
        distinct, numbers = np.unique(keys, return_inverse=True)
        return cls(len(distinct), numbers if len(distinct) < len(keys) else None)

    @property
    def noun(self) -> str:
        """What a message calls those that were counted."""
        return "rows" if self.numbers is None else "customers"

    def for_tasks(self, engine: Engine) -> Headcount | Held[Headcount]:
        if self.numbers is None:
            return self
        return engine.submit(Headcount, self.total, engine.keep(self.numbers))

    def take(self, rows: Bits | Positions | slice) -> Headcount:
        if self.numbers is not None:
            return Headcount.of(self.numbers[rows])
        return Headcount(
            len(range(self.total)[rows]) if isinstance(rows, slice) else self.among(rows)
        )

    def among(self, rows: Bits | Positions) -> int:
        """The customers that have any of these rows."""
        if self.numbers is not None:
            return int(np.count_nonzero(as_bits(self.numbers[rows], self.total)))
        return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)

    def by_group(self, groups: NDArray[Any], size: int = 0) -> Positions:
        """The customers in each group, where each row has its group's number."""
        return np.bincount(groups[self.once_for_each(groups)], minlength=size)

    def once_for_each(self, values: NDArray[Any]) -> Positions | slice:
        """A row for each customer and each value that it has. Gaps are alike."""
        if self.numbers is None:
            return slice(None)
        codes = np.unique(values, return_inverse=True)[1]
        return np.sort(np.unique(codes * self.total + self.numbers, return_index=True)[1])

    @cached_property
    def places(self) -> Positions:
        """Of each row among its customer's."""
        if self.numbers is None:
            return np.zeros(self.total, np.int64)
        order, rows = np.argsort(self.numbers, kind="stable"), np.bincount(self.numbers)
        places = np.empty_like(order)
        places[order] = np.arange(len(order)) - np.repeat(rows.cumsum() - rows, rows)
        return places

    @cached_property
    def firsts(self) -> Positions | slice:
        """Each customer's first row."""
        return slice(None) if self.numbers is None else np.flatnonzero(self.places == 0)
