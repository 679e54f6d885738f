"""Finite abelian groups, written multiplicatively, and fixed-base powers in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, TypeVar

import gmpy2

from fastahe._core.settings import threads

T = TypeVar("T")


def parallel(function: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    """Maps on all threads, with gmpy2 releasing the GIL."""

    def call(item: T) -> Any:
        with gmpy2.context(allow_release_gil=True):
            return function(item)

    work = list(items)
    if min(threads(), len(work)) < 2:
        return [function(item) for item in work]
    pool = ThreadPoolExecutor(threads())
    try:
        return list(pool.map(call, work))
    finally:
        pool.shutdown(cancel_futures=True)


class Group(ABC):
    one: Any
    element_bytes: int

    @abstractmethod
    def times(self, left: Any, right: Any) -> Any: ...

    @abstractmethod
    def power(self, base: Any, exponent: int) -> Any:
        """The exponent may be negative."""

    @abstractmethod
    def to_number(self, element: Any) -> int:
        """One that fits `element_bytes`."""

    @abstractmethod
    def from_number(self, number: int) -> Any | None:
        """None if it stands for no element that an honest party could make."""

    def map(self, function: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
        """For work on the scale of a power."""
        return parallel(function, items)


class Units(Group):
    """The units modulo a power of n. Only those of Jacobi symbol 1 are read."""

    def __init__(self, n: int, degree: int = 1) -> None:
        self.n, self.modulus, self.one = gmpy2.mpz(n), gmpy2.mpz(n) ** degree, gmpy2.mpz(1)
        self.element_bytes = degree * -(-n.bit_length() // 8)

    def times(self, left: Any, right: Any) -> Any:
        return left * right % self.modulus

    def power(self, base: Any, exponent: int) -> Any:
        return gmpy2.powmod(base, exponent, self.modulus)

    def to_number(self, element: Any) -> int:
        return int(element)

    def from_number(self, number: int) -> Any | None:
        valid = number < self.modulus and gmpy2.jacobi(number, self.n) == 1
        return gmpy2.mpz(number) if valid else None


class FixedBase:
    """Powers of one base, at one multiplication for each digit of the exponent."""

    def __init__(self, base: Any, group: Group, exponent_bytes: int, digit_bits: int) -> None:
        def row(first: Any) -> list[Any]:
            powers = [group.one]
            while len(powers) < 2**digit_bits:
                powers.append(group.times(powers[-1], first))
            return powers

        firsts = [base]
        while len(firsts) * digit_bits < 8 * exponent_bytes:
            firsts.append(group.power(firsts[-1], 2**digit_bits))
        self._rows, self._group, self._digit_bits = group.map(row, firsts), group, digit_bits
        self.exponent_bytes = exponent_bytes

    def power(self, exponent: bytes) -> Any:
        """The exponent is little-endian."""
        digits = gmpy2.unpack(gmpy2.mpz.from_bytes(exponent, "little"), self._digit_bits)
        factors = (self._rows[place][digit] for place, digit in enumerate(digits))
        return reduce(self._group.times, factors)
