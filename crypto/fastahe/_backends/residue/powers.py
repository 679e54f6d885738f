"""Products of many modular powers.

The methods are surveyed by Haenni, Locher and Gailly in "Improving the
Performance of Cryptographic Voting Protocols" (2019).
"""

from collections.abc import Iterable, Sequence
from typing import Any

import gmpy2


def product(factors: Iterable[Any], modulus: Any) -> Any:
    result = gmpy2.mpz(1)
    for factor in factors:
        result = result * factor % modulus
    return result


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
