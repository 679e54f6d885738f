"""Okamoto–Uchiyama (1998): gᵐ·hʳ modulo n = p²q, where h = gⁿ and plaintexts live modulo p.

Whoever sees the decryption of a value over p can factor n, so there is no blind opening.
The arithmetic is Paillier's, with n in the place of n².
"""

from __future__ import annotations

import secrets
from typing import Any

import gmpy2

from fastahe._backends.groups import parallel
from fastahe._backends.moduli import DEFAULT_KEY_BITS, KEY_BITS, random_prime
from fastahe._backends.residue.paillier import Paillier, PaillierCipher
from fastahe._backends.residue.powers import product
from fastahe._backends.residue.residues import Primes, ResidueCipher, from_integer
from fastahe._core.cipher import Cells, Integers, objects
from fastahe._core.settings import whole_number
from fastahe._errors import FormatError, secret_mismatch

_KEY_BITS = range(768, KEY_BITS.stop)


def _logarithm(value: Any, p: Any) -> Any:
    return (gmpy2.powmod(value, p - 1, p * p) - 1) // p


class OuCipher(PaillierCipher):
    _key: OkamotoUchiyama

    def embed(self, values: Integers) -> Cells:
        n, bases = self._n, [self._key.place(self._radix**place) for place in range(self.width)]
        return objects(
            product((gmpy2.powmod(base, m, n) for base, m in zip(bases, row, strict=True)), n)
            for row in values.tolist()
        )

    decrypt = ResidueCipher.decrypt

    def _decrypt_residues(self, secret: Primes, cells: Cells) -> list[Any]:
        p, scale = secret.p, gmpy2.invert(_logarithm(self._key.g, secret.p), secret.p)
        return parallel(
            lambda cell: ((_logarithm(cell, p) * scale + p // 2) % p - p // 2) % self._n, cells
        )


class OkamotoUchiyama(Paillier):
    name = wire_name = "ou"
    opens = False
    _cipher = OuCipher

    def __init__(self, max_bits: int, n: int, g: int = 0) -> None:
        super().__init__(max_bits, n)
        self.square, self.g, self._places = self.n, gmpy2.mpz(g), dict[int, Any]()

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[OkamotoUchiyama, Primes]:
        bits = whole_number("key_bits", key_bits, _KEY_BITS)
        while True:
            p, q = random_prime(bits // 3), random_prime(bits - bits // 3 * 2)
            g = secrets.randbelow(int(n := p * p * q))
            if n.bit_length() == bits and p != q and gmpy2.gcd(g, n) == 1 and _logarithm(g, p):
                return cls(max_bits, n, g), Primes(p, q)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> OkamotoUchiyama:
        key, g = (
            super().load(max_bits, data[: len(data) // 2]),
            int.from_bytes(data[len(data) // 2 :], "big"),
        )
        if key.n.bit_length() not in _KEY_BITS or not 1 < g < key.n - 1 or gmpy2.gcd(g, key.n) != 1:
            raise FormatError("The key is invalid. Generate a new pair.")
        return cls(max_bits, key.n, g)

    def dump(self) -> bytes:
        modulus = from_integer(self.n)
        return modulus + bytes(self.g.to_bytes(len(modulus), "big"))

    def load_secret(self, data: bytes) -> Primes:
        p = gmpy2.mpz.from_bytes(data, "big")
        if (
            p.bit_length() != self.n.bit_length() // 3
            or self.n % (p * p)
            or not gmpy2.is_prime(p)
            or not _logarithm(self.g, p)
        ):
            raise secret_mismatch()
        return Primes(p, self.n // (p * p))

    def place(self, value: int) -> Any:
        """g to the power of a slot's place value."""
        if value not in self._places:
            self._places[value] = gmpy2.powmod(self.g, value, self.n)
        return self._places[value]

    def slots(self, radix: int) -> int:
        return int(self.n.bit_length() // 3 - 2) // radix.bit_length()

    def _noise_base(self) -> Any:
        return self.place(int(self.n))

    def uniform_noise(self, count: int) -> Cells:
        """All noise is a power of h, so here the table's noise is uniform too."""
        self.prepare(count, 0, 0)
        if self._table is not None:
            return self.new_noise(count)
        exponents = [secrets.randbelow(int(self.n) << 128) for _ in range(count)]
        return objects(parallel(lambda r: gmpy2.powmod(self._noise_base(), r, self.n), exponents))
