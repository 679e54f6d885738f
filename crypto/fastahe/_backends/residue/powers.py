"""Many modular powers at once.

The fixed-base and product methods are surveyed by Haenni, Locher and Gailly in "Improving the
Performance of Cryptographic Voting Protocols" (2019).
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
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


def product(factors: Iterable[Any], modulus: Any) -> Any:
    result = gmpy2.mpz(1)
    for factor in factors:
        result = result * factor % modulus
    return result


class FixedBase:
    """Powers of one base, at one multiplication for each byte of the exponent."""

    def __init__(self, base: Any, modulus: Any, exponent_bytes: int) -> None:
        def row(first: Any) -> list[Any]:
            powers = [gmpy2.mpz(1)]
            for _ in range(255):
                powers.append(powers[-1] * first % modulus)
            return powers

        firsts = [base]
        while len(firsts) < exponent_bytes:
            firsts.append(gmpy2.powmod(firsts[-1], 256, modulus))
        self._rows, self._modulus = parallel(row, firsts), modulus
        self.exponent_bytes = exponent_bytes

    def power(self, exponent: bytes) -> Any:
        """The exponent is little-endian."""
        return product(
            (row[byte] for row, byte in zip(self._rows, exponent, strict=True)), self._modulus
        )


def product_of_powers(bases: Sequence[Any], exponents: Sequence[int], modulus: Any) -> Any:
    """Π baseᵉ, by the method of buckets, with one inversion for all negative exponents."""
    pairs = list(zip(bases, exponents, strict=True))
    above = _buckets([(base, e) for base, e in pairs if e > 0], modulus)
    below = _buckets([(base, -e) for base, e in pairs if e < 0], modulus)
    return above * gmpy2.invert(below, modulus) % modulus


def _buckets(terms: list[tuple[Any, int]], modulus: Any) -> Any:
    bits = max((e for _, e in terms), default=1).bit_length()
    width = min(range(1, 17), key=lambda c: -(-bits // c) * (len(terms) + 2**c))
    result = gmpy2.mpz(1)
    for shift in reversed(range(0, bits, width)):
        buckets = [gmpy2.mpz(1)] * 2**width
        for base, e in terms:
            if digit := (e >> shift) % 2**width:
                buckets[digit] = buckets[digit] * base % modulus
        result, running = gmpy2.powmod(result, 2**width, modulus), gmpy2.mpz(1)
        for bucket in reversed(buckets[1:]):
            running = running * bucket % modulus
            result = result * running % modulus
    return result
