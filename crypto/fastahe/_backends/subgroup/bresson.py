"""Bresson, Catalano and Pointcheval (2003): (gʳ, (1 + m·n)·hʳ) among the squares modulo n².

n is a product of safe primes. They would be a second trapdoor, and are not kept.
"""

from __future__ import annotations

from typing import Any

import gmpy2

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    centred,
    check_modulus,
    linked_prime,
    random_unit,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.subgroup.base import LiftedElGamal, key_numbers
from fastahe._core.settings import whole_number


def safe_prime(bits: int) -> Any:
    """2s + 1 for a prime s, with its top two bits set."""
    return 2 * linked_prime(bits - 1, factor=2) + 1


class Bcp(LiftedElGamal):
    name = wire_name = "bcp"

    def __init__(self, max_bits: int, n: int) -> None:
        self.key_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.group = max_bits, gmpy2.mpz(n), Units(n, degree=2)
        self.order_bits = 2 * n.bit_length()

    @classmethod
    def generate(cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS) -> tuple[Bcp, int]:
        bits = whole_number("key_bits", key_bits, KEY_BITS)
        key = cls(max_bits, safe_prime(bits // 2) * safe_prime(bits - bits // 2))
        key.g = key.group.power(random_unit(key.n**2), 2)
        return key, key.draw_secret()

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Bcp:
        n, g, h = key_numbers(data, 3)
        check_modulus(n)
        key = cls(max_bits, n)
        key.load_bases(g, h)
        return key

    def dump(self) -> bytes:
        return write_numbers([self.n, self.g, self.h])

    def exponential(self, value: int) -> Any:
        return 1 + value % self.n * self.n

    def logarithm(self, element: Any) -> int | None:
        value, rest = divmod(element, self.n)
        return centred(value, self.n) if rest == 1 else None
