"""Products of many powers.

The methods are surveyed by Haenni, Locher and Gailly in "Improving the
Performance of Cryptographic Voting Protocols" (2019).
"""

from collections.abc import Sequence
from typing import Any

from fastahe._backends.groups import Group


def product_of_powers(group: Group, bases: Sequence[Any], exponents: Sequence[int]) -> Any:
    """Π baseᵉ, by the method of buckets, with one inversion for all negative exponents."""
    pairs = list(zip(bases, exponents, strict=True))
    above = _buckets(group, [(base, e) for base, e in pairs if e > 0])
    below = _buckets(group, [(base, -e) for base, e in pairs if e < 0])
    return group.times(above, group.power(below, -1))


def _buckets(group: Group, terms: list[tuple[Any, int]]) -> Any:
    bits = max((e for _, e in terms), default=1).bit_length()
    width = min(range(1, 17), key=lambda c: -(-bits // c) * (len(terms) + 2**c))
    result, times, count = group.one, group.times, 2**width
    for shift in reversed(range(0, bits, width)):
        buckets = [group.one] * count
        for base, e in terms:
            if digit := (e >> shift) % count:
                buckets[digit] = times(buckets[digit], base)
        result, running = group.power(result, count), group.one
        for bucket in reversed(buckets[1:]):
            running = times(running, bucket)
            result = times(result, running)
    return result
