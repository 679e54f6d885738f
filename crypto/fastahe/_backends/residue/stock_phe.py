"""Stock python-paillier, a number at a time and with no packing: the baseline."""

from __future__ import annotations

from typing import Any

from phe import paillier

from fastahe._backends.moduli import DEFAULT_KEY_BITS, KEY_BITS
from fastahe._backends.residue.residues import Modulus, Primes, ResidueCipher
from fastahe._core.cipher import Cells, Cipher, Integers, objects
from fastahe._core.settings import whole_number
from fastahe._errors import UsageError


class StockCipher(ResidueCipher):
    def __init__(self, key: Modulus) -> None:
        super().__init__(key, key.slots)
        self._key = paillier.PaillierPublicKey(int(key.n))

    def _number(self, cell: Any) -> Any:
        return paillier.EncryptedNumber(self._key, int(cell))

    def encrypt(self, values: Integers) -> Cells:
        return objects(self._key.encrypt(value).ciphertext() for value in values.ravel().tolist())

    def rerandomize(self, cells: Cells) -> Cells:
        return objects(self._number(cell).ciphertext(be_secure=True) for cell in cells)

    def add(self, a: Cells, b: Cells) -> Cells:
        sums = (self._number(left) + self._number(right) for left, right in zip(a, b, strict=True))
        return objects(number.ciphertext(be_secure=False) for number in sums)

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        pairs = zip(cells, factors.tolist(), strict=True)
        return objects((self._number(cell) * k).ciphertext(be_secure=False) for cell, k in pairs)

    def _decrypt_residues(self, secret: Primes, cells: Cells) -> list[int]:
        key = paillier.PaillierPrivateKey(self._key, int(secret.p), int(secret.q))
        return [key.raw_decrypt(int(cell)) for cell in cells]


class StockPhe(Modulus):
    name = wire_name = "phe"

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[StockPhe, Primes]:
        if whole_number("key_bits", key_bits, KEY_BITS) % 2:
            raise UsageError("key_bits must be even on 'phe'.")
        public, secret = paillier.generate_paillier_keypair(n_length=key_bits)
        return cls(max_bits, public.n), Primes(secret.p, secret.q)

    def singles(self) -> Cipher:
        return StockCipher(self)
