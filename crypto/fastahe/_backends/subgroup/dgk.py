"""Damgård, Geisler and Krøigaard (2007, as corrected in 2009): gᵐ·hʳ modulo n = pq.

h has the order v_p·v_q, of two secret primes, and g has u times that. The prime u is far wider than
any plaintext that the search can find, so an overflow wraps into the range with a chance of 2⁻¹⁵¹.
"""

from __future__ import annotations

from typing import Any

import gmpy2

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    check_modulus,
    joined,
    random_prime,
    random_unit,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.subgroup.base import PowerNoise, invalid_key, key_element, key_numbers
from fastahe._backends.subgroup.logarithms import TableSearch
from fastahe._core.settings import whole_number
from fastahe._errors import secret_mismatch

_KEY_BITS = range(1024, KEY_BITS.stop)
_U_BITS, _V_BITS = 192, 256


def _of_order(prime: Any, *factors: Any) -> Any:
    """A unit whose order is the product of the factors, unless with a chance of 2⁻¹⁹⁰."""
    exponent = prime - 1
    for factor in factors:
        exponent //= factor
    return gmpy2.powmod(random_unit(prime), exponent, prime)


class Dgk(PowerNoise):
    name = wire_name = "dgk"
    plaintext_bits = TableSearch.BITS
    order_bits = 2 * _V_BITS
    digit_bits = 4

    def __init__(self, max_bits: int, n: int, u: int, g: int, h: int) -> None:
        self.key_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.u, self.group = max_bits, n, u, Units(n)
        self.g, self.h = key_element(self.group, g), key_element(self.group, h)

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[Dgk, TableSearch]:
        bits = whole_number("key_bits", key_bits, _KEY_BITS)
        u, v_p, v_q = random_prime(_U_BITS), random_prime(_V_BITS), random_prime(_V_BITS)
        p = random_prime(bits // 2, step=2 * u * v_p, residue=1)
        q = random_prime(bits - bits // 2, step=2 * u * v_q, residue=1)
        g = joined(_of_order(p, u, v_p), p, _of_order(q, u, v_q), q)
        h = joined(_of_order(p, v_p), p, _of_order(q, v_q), q)
        return cls(max_bits, p * q, u, g, h), TableSearch(p, v_p, g)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Dgk:
        n, u, g, h = key_numbers(data, 4)
        check_modulus(n, _KEY_BITS)
        if u.bit_length() != _U_BITS or not gmpy2.is_prime(u) or n % u != 1:
            raise invalid_key()
        return cls(max_bits, n, u, g, h)

    def dump(self) -> bytes:
        return write_numbers([self.n, self.u, self.g, self.h])

    def load_secret(self, data: bytes) -> TableSearch:
        p, v = int.from_bytes(data[: len(data) // 2], "big"), data[len(data) // 2 :]
        if not 1 < p < self.n or self.n % p or not gmpy2.is_prime(p):
            raise secret_mismatch()
        secret = TableSearch(p, int.from_bytes(v, "big"), self.g)
        vanishing = gmpy2.powmod(self.h, secret.exponent, p), gmpy2.powmod(secret.base, self.u, p)
        if vanishing != (1, 1) or secret.base == 1:
            raise secret_mismatch()
        return secret

    def dump_secret(self, secret: TableSearch) -> bytes:
        return write_numbers([secret.p, secret.exponent])

    @property
    def noise_base(self) -> Any:
        return self.h

    def embed(self, value: int) -> Any:
        return self.group.power(self.g, value)

    def solve(self, secret: TableSearch, ciphertext: Any, limit: int) -> int | None:
        return secret.logarithm(ciphertext, limit)
