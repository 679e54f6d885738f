"""Bresson, Catalano and Pointcheval (2003): (gʳ, (1 + m·n)·hʳ) among the squares modulo n².

n is a product of safe primes. They would be a second trapdoor, and are not kept.
"""

from __future__ import annotations

import secrets
from typing import Any

import gmpy2
import numpy as np

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    check_modulus,
    random_unit,
    warn_if_weak,
)
from fastahe._backends.subgroup.base import LiftedElGamal, centred, key_numbers, write_numbers
from fastahe._core.settings import whole_number


def safe_prime(bits: int) -> Any:
    """2s + 1 for a prime s, with its top two bits set. A sieve rules out most candidates."""
    while True:
        start = gmpy2.mpz(secrets.randbits(bits - 1) | 3 << (bits - 3) | 1)
        alive, small = np.ones(bits * bits // 4, bool), 3
        while small < len(alive):
            # s = start + 2i may be neither 0 nor −½ modulo a small prime.
            for residue in (0, small // 2):
                alive[int((residue - start) * (small // 2 + 1) % small) :: small] = False
            small = int(gmpy2.next_prime(small))
        for step in np.flatnonzero(alive).tolist():
            half = start + 2 * step
            prime = 2 * half + 1
            if gmpy2.is_prime(half, 40) and gmpy2.is_prime(prime, 40) and prime >> bits == 0:
                return prime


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
