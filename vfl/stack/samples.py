"""The rows on which splits are chosen and multipliers are tried. Both sides draw them alike."""

import math

import numpy as np

from vfl.arrays import Bits, Integers, as_bits
from vfl.data.rows import Rows
from vfl.role.context import Site
from vfl.stack.params import StackParams
from vfl.stack.terms import LEAST_CUSTOMERS

# The leaves are always taken from all rows.
_MOST_ROWS_FOR_SPLITS = 1 << 16
# Gradients of a smaller spread, as with a rare label, have their signal in few rows.
_USUAL_SPREAD = 8
_MOST_ROWS_TO_PROBE, _LEAST_ROWS_TO_PROBE = 8000, 2000
# They set these uses of the seed apart from others.
_SPLITS, _PROBES, _PERIODS = 5, 6, 7


def _usual_loans(loans: Integers) -> float:
    """The rows of the customer of a usual row, if none counts with over twice as many."""
    usual, most = 1.0, 0
    while most < round(2 * usual):
        most = round(2 * usual)
        counted = np.minimum(loans, most)
        usual = float(np.sum(counted**2) / np.sum(counted))
    return usual


class Customers:
    """Those of the training rows. With `join` or periods, one has many rows, and counts once."""

    def __init__(self, site: Site, rows: Rows) -> None:
        self._site, self._params = site, site.params(StackParams)
        self.count, places = rows.count_customers(), rows.headcount.places
        # Each row's customer, in the order of their ids.
        self.of_rows, self.loans = np.arange(len(rows)), 1.0
        if rows.is_joined or self.count < len(rows):
            _, self.of_rows = rows.by_subject()
            self.loans = _usual_loans(np.bincount(self.of_rows))
        if rows.lasting_parts and self.count < len(rows):
            # A host's values change with the period, so the first rows are not like the others.
            order = site.random(_PERIODS).permutation(len(rows))
            places = rows.headcount.take(order).places[np.argsort(order)]
        # A customer counts on the side of this one row.
        self.is_first = places == 0
        # Only these rows count in a host's trees. A customer with many more rows than is usual
        # would stand out of the noise on both sides.
        self.is_counted = places < round(2 * self.loans)

    def _sample(self, most_rows: int, purpose: int, stage: int) -> Bits:
        """It has all, or leaves out many. The guest could else subtract the counts of a few."""
        rows = len(self.of_rows)
        wanted = min(most_rows * self.count // rows, self.count - LEAST_CUSTOMERS)
        if most_rows >= rows or wanted < 2 * LEAST_CUSTOMERS:
            return np.ones(rows, bool)
        chosen = self._site.random(purpose, stage).permutation(self.count)[:wanted]
        return as_bits(chosen, self.count)[self.of_rows]

    def for_splits(self, stage: int, spread: float) -> Bits:
        rows = math.ceil(self._params.subsample * len(self.of_rows))
        enough = _MOST_ROWS_FOR_SPLITS * max(1.0, _USUAL_SPREAD / spread) ** 2
        return self._sample(round(min(rows, enough)), _SPLITS, stage)

    def for_probes(self, stage: int) -> Bits | None:
        """None if the stage has no multiplier."""
        if stage and self._params.finds_interactions and len(self.of_rows) >= _LEAST_ROWS_TO_PROBE:
            return self._sample(_MOST_ROWS_TO_PROBE, _PROBES, stage) & self.is_counted
        return None
