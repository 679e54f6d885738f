"""Boneh, Goh and Nissim (2005), the additive part: gᵐ·hʳ in a group of order n = pq.

g generates the group, and h has the order p. Decryption raises to p, which leaves a power of gᵖ,
and searches a table for its exponent. The assumption is that nobody can tell the subgroup of h from
the whole group. Plaintexts live modulo q, which is so wide that no overflow wraps into the range.

The group is the squares modulo the prime 2n + 1. The scheme's own group is a curve with a pairing,
but only its one multiplication needs that. n must resist factoring, so the 264 bits that the
FastECDLP paper gives for a ciphertext cannot be had. With an order of 3072 bits, a point of that
curve is no shorter than a residue, and adding two costs several products where residues need one.
And a Jacobi symbol shows that a residue is in the group, where a point needs a whole power.

There is no blind opening. Only a mask that is uniform modulo q would hide a value, and the key's
holder could not find the logarithm of that. It would have to hand back the p-th power of whatever
it was sent, which is the very test for the subgroup that the assumption denies to others.
"""

from __future__ import annotations

from typing import Any

import gmpy2

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    check_modulus,
    linked_prime,
    random_prime,
    random_unit,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.subgroup.base import PowerNoise, invalid_key, key_element, key_numbers
from fastahe._backends.subgroup.logarithms import TableSearch
from fastahe._core.settings import whole_number
from fastahe._errors import secret_mismatch


class Bgn(PowerNoise):
    name = wire_name = "bgn"
    plaintext_bits = TableSearch.BITS

    def __init__(self, max_bits: int, n: int, g: int, h: int) -> None:
        self.key_bits = self.order_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.group = max_bits, n, Units(2 * n + 1)
        self.g, self.h = key_element(self.group, g), key_element(self.group, h)

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[Bgn, TableSearch]:
        bits = whole_number("key_bits", key_bits, KEY_BITS)
        p = random_prime(bits // 2)
        q = linked_prime(bits - bits // 2, factor=2 * p)
        prime = 2 * p * q + 1
        g, h = (gmpy2.powmod(random_unit(prime), power, prime) for power in (2, 2 * q))
        return cls(max_bits, p * q, g, h), TableSearch(prime, p, g)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Bgn:
        n, g, h = key_numbers(data, 3)
        check_modulus(n)
        if not gmpy2.is_prime(2 * n + 1):
            raise invalid_key()
        return cls(max_bits, n, g, h)

    def dump(self) -> bytes:
        return write_numbers([self.n, self.g, self.h])

    def load_secret(self, data: bytes) -> TableSearch:
        p, power = int.from_bytes(data, "big"), self.group.power
        if (
            p.bit_length() != self.n.bit_length() // 2
            or self.n % p
            or not (gmpy2.is_prime(p) and gmpy2.is_prime(self.n // p))
            or power(self.h, p) != 1
            or power(self.g, p) == 1
        ):
            raise secret_mismatch()
        return TableSearch(2 * self.n + 1, p, self.g)

    def dump_secret(self, secret: TableSearch) -> bytes:
        return write_numbers([secret.exponent])

    @property
    def noise_base(self) -> Any:
        return self.h

    def embed(self, value: int) -> Any:
        return self.group.power(self.g, value)

    def solve(self, secret: TableSearch, ciphertext: Any, limit: int) -> int | None:
        return secret.logarithm(ciphertext, limit)
