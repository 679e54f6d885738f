"""Paillier on gmpy2, tuned as far as full-width randomness allows."""

from __future__ import annotations

import secrets
from typing import Any

import gmpy2

from fastahe._backends.group_cipher import GroupCipher
from fastahe._backends.groups import FixedBase, parallel
from fastahe._backends.moduli import DEFAULT_KEY_BITS, KEY_BITS, centred, random_prime, random_unit
from fastahe._backends.residue.residues import Modulus, Primes, ResidueCipher, from_integer
from fastahe._backends.slots import Slots
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._core.settings import whole_number

# About as many plain encryptions as take the time of building the noise table.
_TABLE_AFTER = 32


def _modulo(p: Any, over_q: Any, cell: Any) -> Any:
    """The plaintext modulo one prime, since c^(p−1) = 1 − m·q·p modulo p²."""
    return (1 - gmpy2.powmod(cell, p - 1, p * p)) // p * over_q % p


class PaillierCipher(ResidueCipher, GroupCipher):
    def __init__(self, key: Paillier, slots: Slots) -> None:
        super().__init__(key, slots)
        self._key = key

    def _with_slots(self, slots: Slots) -> Cipher:
        return PaillierCipher(self._key, slots)

    def encrypt(self, values: Integers) -> Cells:
        return self.add(self.embed(values), self._key.new_noise(len(values)))

    def rerandomize(self, cells: Cells) -> Cells:
        return self.add(cells, self._key.uniform_noise(len(cells)))

    def decrypt(self, secret: Primes, cells: Cells, search: Search) -> Integers:
        """A single value needs only one prime. One that is out of range passes for one within
        with a chance below 2⁻²⁵⁶.
        """
        p, q = secret
        if self.width > 1 or p.bit_length() < 256 + 66:
            return super().decrypt(secret, cells, search)
        over_q = gmpy2.invert(q, p)
        values = parallel(lambda cell: centred(_modulo(p, over_q, cell), p), cells)
        return objects(values).reshape(-1, 1)

    def _decrypt_residues(self, secret: Primes, cells: Cells) -> list[Any]:
        p, q = secret
        over_q, over_p = gmpy2.invert(q, p), gmpy2.invert(p, q)

        def decrypt(cell: Any) -> Any:
            low, high = _modulo(p, over_q, cell), _modulo(q, over_p, cell)
            return low + (high - low) * over_p % q * p

        return parallel(decrypt, cells)


class Paillier(Modulus):
    name = wire_name = "paillier"
    _table: FixedBase | None = None
    _encryptions = 0

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[Paillier, Primes]:
        bits = whole_number("key_bits", key_bits, KEY_BITS)
        while True:
            # With gcd(p − 1, q − 1) = 2, the units of Jacobi symbol 1 form one cyclic group.
            p, q = random_prime(bits // 2), random_prime(bits - bits // 2)
            if gmpy2.gcd(p - 1, q - 1) == 2 and gmpy2.gcd(p * q, (p - 1) * (q - 1)) == 1:
                return cls(max_bits, p * q), Primes(p, q)

    def uniform_noise(self, count: int) -> Cells:
        units = [random_unit(self.n) for _ in range(count)]
        return objects(parallel(lambda r: gmpy2.powmod(r, self.n, self.square), units))

    def new_noise(self, count: int) -> Cells:
        """Uniform powers of h = (−x²)ⁿ (Damgård, Jurik and Nielsen, with full-length exponents).

        They cover only a subgroup, so they may hide a new plaintext but never old noise.
        """
        self._encryptions += count
        self.prepare(self._encryptions, 0, 0)
        if self._table is None:
            return self.uniform_noise(count)
        exponents = (secrets.token_bytes(self._table.exponent_bytes) for _ in range(count))
        return objects(parallel(self._table.power, exponents))

    def prepare(self, encryptions: int, decryptions: int, bound: int) -> None:
        if self._table is None and encryptions >= _TABLE_AFTER:
            exponent_bytes = len(from_integer(self.n)) + 16
            base = gmpy2.powmod(-(random_unit(self.n) ** 2) % self.n, self.n, self.square)
            self._table = FixedBase(base, self.group, exponent_bytes, digit_bits=8)

    def singles(self) -> Cipher:
        return PaillierCipher(self, self.slots)

    def pairs(self) -> Cipher:
        return PaillierCipher(self, self.slots.pairs())
