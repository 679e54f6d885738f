"""Paillier on gmpy2, tuned as far as full-width randomness allows."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import Any

import gmpy2
import numpy as np

from fastahe._backends.groups import FixedBase, Units, parallel
from fastahe._backends.moduli import DEFAULT_KEY_BITS, KEY_BITS, random_prime, random_unit
from fastahe._backends.residue.powers import product, product_of_powers
from fastahe._backends.residue.residues import Modulus, Primes, ResidueCipher, from_integer
from fastahe._core.cipher import Cells, Cipher, Integers, Packing, Search, objects
from fastahe._core.settings import whole_number

# Over 2²⁵⁶. Radices are far from powers of two, whose overflows would pass for a neighbour's value.
_WIDE_RADIX = 3**162
# About as many plain encryptions as take the time of building the noise table.
_TABLE_AFTER = 32


def _modulo(p: Any, over_q: Any, cell: Any) -> Any:
    """The plaintext modulo one prime, since c^(p−1) = 1 − m·q·p modulo p²."""
    return (1 - gmpy2.powmod(cell, p - 1, p * p)) // p * over_q % p


class PaillierCipher(ResidueCipher):
    def __init__(self, key: Paillier, width: int, radix: int, lanes: int) -> None:
        super().__init__(key, width, radix)
        self._key, self._lanes = key, lanes

    def encrypt(self, values: Integers) -> Cells:
        return self.add(self.embed(values), self._key.new_noise(len(values)))

    def rerandomize(self, cells: Cells) -> Cells:
        return self.add(cells, self._key.uniform_noise(len(cells)))

    def add(self, a: Cells, b: Cells) -> Cells:
        return objects(left * right % self._square for left, right in zip(a, b, strict=True))

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        pairs = zip(cells, factors.tolist(), strict=True)
        return objects(parallel(lambda pair: gmpy2.powmod(*pair, self._square), pairs))

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        def entry(pair: tuple[Integers, Cells]) -> Any:
            return product_of_powers(pair[1].tolist(), pair[0].tolist(), self._square)

        entries = parallel(entry, ((line, column) for line in weights for column in cells.T))
        return objects(entries).reshape(len(weights), cells.shape[1])

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        square, columns = self._square, [column.tolist() for column in cells.T]
        totals = [product(column, square) for column in columns]

        def histogram(pair: tuple[Integers, int]) -> list[Any]:
            keys, part = pair
            # The fullest bin is the total over the others.
            sums, fullest = [gmpy2.mpz(1)] * n_bins, int(np.bincount(keys, minlength=1).argmax())
            for key, cell in zip(keys.tolist(), columns[part], strict=True):
                if key != fullest:
                    sums[key] = sums[key] * cell % square
            sums[fullest] = totals[part] * gmpy2.invert(product(sums, square), square) % square
            return sums

        lists = parallel(
            histogram, ((keys, part) for keys in bins.T for part in range(len(columns)))
        )
        flat = objects(cell for sums in lists for cell in sums)
        return flat.reshape(bins.shape[1], len(columns), n_bins).transpose(0, 2, 1)

    def packed(self, packing: Packing) -> PaillierCipher | None:
        radix = self._key.tight_radix if packing is Packing.TIGHT else _WIDE_RADIX
        count = self._key.slots(radix) // self.width
        if count < 2 or (self.width == 2 and packing is Packing.WIDE):
            return None
        return type(self)(self._key, count * self.width, radix, self.width)

    def _digits(self, residues: Iterable[Any]) -> Integers:
        """Packed pairs have all first values in their low half."""
        digits = super()._digits(residues)
        by_lane = digits.reshape(len(digits), self._lanes, self.width // self._lanes)
        return by_lane.transpose(0, 2, 1).reshape(digits.shape)

    def pack(self, cells: Cells, packing: Packing) -> Cells:
        target = self.packed(packing)
        if target is None:
            return cells
        count, shift = target.width // self.width, target._radix

        def horner(start: int) -> Any:
            packed = gmpy2.mpz(1)
            for cell in cells[start : start + count][::-1]:
                packed = gmpy2.powmod(packed, shift, self._square) * cell % self._square
            return packed

        return objects(parallel(horner, range(0, len(cells), count)))

    def decrypt(self, secret: Primes, cells: Cells, search: Search) -> Integers:
        """A single value needs only one prime. One that is out of range passes for one within
        with a chance below 2⁻²⁵⁶.
        """
        p, q = secret
        if self.width > 1 or p.bit_length() < 256 + 66:
            return super().decrypt(secret, cells, search)
        half, over_q = p // 2, gmpy2.invert(q, p)
        values = parallel(lambda cell: int((_modulo(p, over_q, cell) + half) % p - half), cells)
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
    _cipher = PaillierCipher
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
            group = Units(self.square)
            self._table = FixedBase(self._noise_base(), group, exponent_bytes, digit_bits=8)

    def _noise_base(self) -> Any:
        return gmpy2.powmod(-(random_unit(self.n) ** 2) % self.n, self.n, self.square)

    @property
    def tight_radix(self) -> int:
        """The golden ratio times the range."""
        return (1618033988749894848 << self.max_bits) // 10**18 | 1

    def slots(self, radix: int) -> int:
        return int(self.n.bit_length() - 2) // radix.bit_length()

    def singles(self) -> Cipher:
        return self._cipher(self, 1, 1, 1)

    def pairs(self) -> Cipher:
        # Each lane has half of the plaintext, so an overflow shows long before it can spill.
        return self._cipher(self, 2, self.tight_radix ** (self.slots(self.tight_radix) // 2), 2)
