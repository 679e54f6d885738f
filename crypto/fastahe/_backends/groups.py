"""Finite abelian groups, written multiplicatively, and fixed-base powers in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, TypeVar

import gmpy2

from fastahe._backends.moduli import read_numbers, write_numbers
from fastahe._core.settings import threads
from fastahe._errors import FormatError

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


def _invalid_ciphertext() -> FormatError:
    return FormatError("A ciphertext is out of range for its key. Ask the sender for new bytes.")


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

    def product(self, factors: Iterable[Any]) -> Any:
        return reduce(self.times, factors, self.one)

    def dump(self, elements: Iterable[Any]) -> bytes:
        return write_numbers([self.to_number(each) for each in elements], self.element_bytes)

    def load(self, data: memoryview) -> list[Any]:
        elements = [self.from_number(each) for each in read_numbers(data, self.element_bytes)]
        if any(element is None for element in elements):
            raise _invalid_ciphertext()
        return elements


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


class AllUnits(Units):
    """Every unit is read."""

    def from_number(self, number: int) -> Any | None:
        valid = number < self.modulus and gmpy2.gcd(number, self.n) == 1
        return gmpy2.mpz(number) if valid else None

    def dump(self, elements: Iterable[Any]) -> bytes:
        return write_numbers(list(elements), self.element_bytes)

    def load(self, data: memoryview) -> list[Any]:
        """They are all units if their product is one."""
        units, product = read_numbers(data, self.element_bytes, gmpy2.mpz), self.one
        for unit in units:
            product = product * unit % self.n
        if self.from_number(product) is None or max(units, default=0) >= self.modulus:
            raise _invalid_ciphertext()
        return units


class Pairs(Group):
    """Two elements of a group, side by side."""

    def __init__(self, group: Group) -> None:
        self._group, self.one = group, (group.one, group.one)
        self.element_bytes, self._shift = 2 * group.element_bytes, 8 * group.element_bytes

    def times(self, left: Any, right: Any) -> Any:
        return tuple(map(self._group.times, left, right))

    def power(self, base: Any, exponent: int) -> Any:
        return tuple(self._group.power(part, exponent) for part in base)

    def to_number(self, element: Any) -> int:
        first, second = map(self._group.to_number, element)
        return first << self._shift | second

    def from_number(self, number: int) -> Any | None:
        pair = tuple(
            map(self._group.from_number, (number >> self._shift, number % (1 << self._shift)))
        )
        return None if any(part is None for part in pair) else pair

    def map(self, function: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
        return self._group.map(function, items)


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
        return self._group.product(factors)
