"""Okamoto–Uchiyama (1998): gᵐ·hʳ modulo n = p²q, where h = gⁿ and plaintexts live modulo p.

Whoever sees the decryption of a value over p can factor n, so there is no blind opening.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gmpy2

from fastahe._backends.groups import AllUnits
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    centred,
    check_modulus,
    random_prime,
    random_unit,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.subgroup.base import PowerNoise, key_element, key_numbers
from fastahe._backends.subgroup.logarithms import ModuloSquare
from fastahe._core.settings import whole_number
from fastahe._errors import secret_mismatch

_KEY_BITS = range(768, KEY_BITS.stop)


class OkamotoUchiyama(PowerNoise):
    name = wire_name = "ou"

    def __init__(self, max_bits: int, n: int, g: int) -> None:
        self.key_bits = self.order_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.room_bits = max_bits, n, n.bit_length() // 3
        self.group = AllUnits(n)
        self.g = key_element(self.group, g)
        # g to the power of each slot's place value.
        self._bases = {1: self.g}

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[OkamotoUchiyama, ModuloSquare]:
        bits = whole_number("key_bits", key_bits, _KEY_BITS)
        while True:
            p, q = random_prime(bits // 3), random_prime(bits - bits // 3 * 2)
            g = random_unit(n := p * p * q)
            if n.bit_length() == bits and p != q and gmpy2.powmod(g, p - 1, p * p) != 1:
                return cls(max_bits, n, g), ModuloSquare(p, p - 1, g)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> OkamotoUchiyama:
        n, g = key_numbers(data, 2)
        check_modulus(n, _KEY_BITS)
        return cls(max_bits, n, g)

    def dump(self) -> bytes:
        return write_numbers([self.n, self.g], self.group.element_bytes)

    def load_secret(self, data: bytes) -> ModuloSquare:
        p = int.from_bytes(data, "big")
        divides = p.bit_length() == self.room_bits and self.n % (p * p) == 0 and gmpy2.is_prime(p)
        if not divides or gmpy2.powmod(self.g, p - 1, p * p) == 1:
            raise secret_mismatch()
        return ModuloSquare(p, p - 1, self.g)

    def dump_secret(self, secret: ModuloSquare) -> bytes:
        return write_numbers([secret.p], -(-self.room_bits // 8))

    @cached_property
    def noise_base(self) -> Any:
        return self.embed(self.n)

    def embed(self, value: int) -> Any:
        return self.group.power(self.g, value)

    def embed_digits(self, digits: Sequence[int], places: Sequence[int]) -> Any:
        """With a base for each place, every exponent is short."""
        self._bases |= {place: self.embed(place) for place in places if place not in self._bases}
        return self.group.product(map(self.group.power, map(self._bases.get, places), digits))

    def solve(self, secret: ModuloSquare, ciphertext: Any, limit: int) -> int | None:
        residue = secret.logarithm(ciphertext)
        return None if residue is None else centred(residue, secret.p)
