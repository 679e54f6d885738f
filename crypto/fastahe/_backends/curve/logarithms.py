"""Finds m from m·G, on a table that grows with the work.

A table of twice the size halves every search. Nobody knows how much work is to come, so the solver
takes a larger table once the lookups that it has made would have paid for it.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fastahe._backends.curve import points as curve
from fastahe._backends.curve import table_cache
from fastahe._core import settings
from fastahe._native import Secret, Table

# ℓ₁ = 25 takes 166 MiB, and is the largest under the cap of 256 MiB.
AUTOMATIC_SIZES = (16, 20, 22, 24, 25)
_NO_BUDGET = 2**64 - 1
# These lookups take less time than asking the disk which larger tables it holds.
_FEW_LOOKUPS = 128
# In lookups for each entry.
_TO_MAP, _TO_BUILD = 0.1, 3


def _price(bits: int) -> float:
    """The lookups that take as long as mapping and checking the table, or building it."""
    return float(2 ** (bits - 1) * (_TO_MAP if table_cache.is_stored(bits) else _TO_BUILD))


class Solver:
    def __init__(self, sizes: tuple[int, ...]) -> None:
        self._sizes = sizes
        self._table = table_cache.obtain(sizes[0])
        self._lookups = 0

    def _larger(self) -> list[int]:
        return [bits for bits in self._sizes if bits > self._table.bits]

    def _grow(self, bits: int) -> Table:
        if bits > self._table.bits:
            self._table, self._lookups = table_cache.obtain(bits), 0
        return self._table

    def _run(
        self, table: Table, points: curve.Points, limit: int, budget: int | None
    ) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        values, found, lookups = table.solve(settings.runtime(), curve.words(points), limit, budget)
        self._lookups += lookups
        return values, found

    def expect(self, count: int, bound: int) -> Table:
        """The best table for this work, if the work so far comes again too."""
        best = self._table.bits
        work = (self._lookups << best) + 2 * bound * count
        least = work / 2**best
        for bits in self._larger():
            # The disk is asked only about a table that would pay if it were there.
            may_pay = _TO_MAP * 2 ** (bits - 1) < least
            if may_pay and (cost := _price(bits) + work / 2**bits) < least:
                best, least = bits, cost
        return self._grow(best)

    def bounded(self, points: curve.Points, bound: int) -> NDArray[np.int64]:
        return self._run(self.expect(len(points), bound), points, bound, None)[0]

    def outward(self, points: curve.Points, limit: int) -> NDArray[np.int64]:
        values = np.empty(len(points), np.int64)
        waiting = np.arange(len(points))
        while True:
            price, bits = min(((_price(b), b) for b in self._larger()), default=(_NO_BUDGET, 0))
            budget = max(0, int(price) - self._lookups)
            values[waiting], found = self._run(self._table, points, limit, budget)
            if found.all():
                return values
            waiting, points = waiting[~found], points[~found]
            self._grow(bits)

    def decrypt_sum(self, secret: Secret, terms: list[tuple[bytes, int]], limit: int) -> int:
        """One weighted sum of ciphertexts. A small value takes a single native call."""
        value, point, lookups = self._table.decrypt_sum(
            settings.runtime(), secret, terms, limit, _FEW_LOOKUPS
        )
        self._lookups += lookups
        if value is None:
            return int(self.outward(np.frombuffer(point, curve.POINT), limit)[0])
        return value


@lru_cache(maxsize=4)
def _solver(bits: int | None) -> Solver:
    return Solver(AUTOMATIC_SIZES if bits is None else (bits,))


def forget_tables() -> None:
    """Lets go of the tables that this process has mapped or built."""
    _solver.cache_clear()


def solver(table_bits: int | None) -> Solver:
    """This process's solver, which all keys share."""
    return _solver(table_bits or settings.table_bits())
