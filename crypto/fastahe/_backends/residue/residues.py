"""What the two Paillier backends share: keys, bytes, validation and blind opening.

A ciphertext is (1 + m·n) · rⁿ modulo n².
"""

from __future__ import annotations

import secrets
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import gmpy2
from gmpy2 import mpz

from fastahe._backends.groups import AllUnits, Group
from fastahe._backends.moduli import (
    centred,
    check_modulus,
    read_numbers,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.slots import Slots
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._errors import FormatError, secret_mismatch


def from_integer(value: int) -> bytes:
    return int(value).to_bytes((value.bit_length() + 7) // 8, "big")


class Primes(NamedTuple):
    p: Any
    q: Any

    def __repr__(self) -> str:
        return "<Primes>"


class Modulus(Backend):
    def __init__(self, max_bits: int, n: int) -> None:
        self.max_bits, self.n, self.square = max_bits, mpz(n), mpz(n) ** 2
        self.key_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.group, self.slots = AllUnits(n, degree=2), Slots(max_bits, self.key_bits)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Modulus:
        n = int.from_bytes(data, "big")
        check_modulus(n)
        return cls(max_bits, n)

    def dump(self) -> bytes:
        return from_integer(self.n)

    def load_secret(self, data: bytes) -> Primes:
        p = mpz.from_bytes(data, "big")
        if not (
            1 < p < self.n and self.n % p == 0 and gmpy2.is_prime(p) and gmpy2.is_prime(self.n // p)
        ):
            raise secret_mismatch()
        return Primes(p, self.n // p)

    def dump_secret(self, secret: Primes) -> bytes:
        return from_integer(secret.p)


class ResidueCipher(Cipher):
    """A cell is an integer modulo n²."""

    def __init__(self, key: Modulus, slots: Slots) -> None:
        self._n, self._slots, self.width = key.n, slots, slots.width
        self._group: Group = key.group
        self.cell_bytes = self.request_bytes = key.group.element_bytes
        self.reply_bytes = self.cell_bytes // 2

    @abstractmethod
    def _decrypt_residues(self, secret: Primes, cells: Cells) -> Sequence[Any]:
        """The plaintexts modulo n."""

    def _embed_residues(self, plaintexts: Iterable[Any]) -> Cells:
        return objects(1 + m % self._n * self._n for m in plaintexts)

    def embed(self, values: Integers) -> Cells:
        return self._embed_residues(self._slots.join(values))

    def _digits(self, residues: Iterable[Any]) -> Integers:
        return self._slots.split(centred(residue, self._n) for residue in residues)

    def dump(self, cells: Cells) -> bytes:
        return self._group.dump(cells)

    def load(self, data: memoryview) -> Cells:
        return objects(self._group.load(data))

    def decrypt(self, secret: Primes, cells: Cells, search: Search) -> Integers:
        return self._digits(self._decrypt_residues(secret, cells))

    def blind(self, cells: Cells) -> tuple[bytes, list[int]]:
        masks = [secrets.randbelow(int(self._n)) for _ in cells]
        return self.dump(self.rerandomize(self.add(cells, self._embed_residues(masks)))), masks

    def open(self, secret: Primes, request: memoryview) -> bytes:
        return write_numbers(self._decrypt_residues(secret, self.load(request)), self.reply_bytes)

    def unblind(self, secrets: list[int], reply: memoryview, search: Search) -> Integers:
        masked = read_numbers(reply, self.reply_bytes)
        if max(masked, default=0) >= self._n:
            raise FormatError("The reply is not below n. Ask the key holder for a new one.")
        return self._digits(m - mask for m, mask in zip(masked, secrets, strict=True))
