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

from fastahe._backends.moduli import check_modulus, warn_if_weak
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._errors import FormatError, secret_mismatch


def from_integer(value: int) -> bytes:
    return int(value).to_bytes((value.bit_length() + 7) // 8, "big")


def _write(values: Iterable[Any], size: int) -> bytes:
    return b"".join(value.to_bytes(size, "big") for value in values)


def _read(data: memoryview, size: int) -> list[Any]:
    return [mpz.from_bytes(bytes(data[at : at + size]), "big") for at in range(0, len(data), size)]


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
    """A cell is an integer modulo n². Its plaintext holds `width` signed digits in `radix`."""

    def __init__(self, key: Modulus, width: int, radix: int) -> None:
        self._n, self._square, self.width, self._radix = key.n, key.square, width, radix
        self.reply_bytes = len(from_integer(key.n))
        self.cell_bytes = self.request_bytes = self.reply_bytes * (1 + (key.square > key.n))

    @abstractmethod
    def _decrypt_residues(self, secret: Primes, cells: Cells) -> Sequence[Any]:
        """The plaintexts modulo n."""

    def _embed_residues(self, plaintexts: Iterable[Any]) -> Cells:
        return objects(1 + m % self._n * self._n for m in plaintexts)

    def embed(self, values: Integers) -> Cells:
        places = [self._radix**place for place in range(self.width)]
        return self._embed_residues(sum(map(int.__mul__, row, places)) for row in values.tolist())

    def _digits(self, residues: Iterable[Any]) -> Integers:
        digits, half = [], self._radix // 2
        for residue in residues:
            rest = int(residue if 2 * residue < self._n else residue - self._n)
            for _ in range(self.width - 1):
                rest, digit = divmod(rest + half, self._radix)
                digits.append(digit - half)
            digits.append(rest)
        return objects(digits).reshape(-1, self.width)

    def dump(self, cells: Cells) -> bytes:
        return _write(cells, self.cell_bytes)

    def load(self, data: memoryview) -> Cells:
        cells, product = _read(data, self.cell_bytes), mpz(1)
        for cell in cells:
            product = product * cell % self._n
        if gmpy2.gcd(product, self._n) != 1 or max(cells, default=0) >= self._square:
            raise FormatError(
                "A ciphertext is out of range for its key. Ask the sender for new bytes."
            )
        return objects(cells)

    def decrypt(self, secret: Primes, cells: Cells, search: Search) -> Integers:
        return self._digits(self._decrypt_residues(secret, cells))

    def blind(self, cells: Cells) -> tuple[bytes, list[int]]:
        masks = [secrets.randbelow(int(self._n)) for _ in cells]
        return self.dump(self.rerandomize(self.add(cells, self._embed_residues(masks)))), masks

    def open(self, secret: Primes, request: memoryview) -> bytes:
        return _write(self._decrypt_residues(secret, self.load(request)), self.reply_bytes)

    def unblind(self, secrets: list[int], reply: memoryview, search: Search) -> Integers:
        masked = _read(reply, self.reply_bytes)
        if max(masked, default=0) >= self._n:
            raise FormatError("The reply is not below n. Ask the key holder for a new one.")
        return self._digits((m - mask) % self._n for m, mask in zip(masked, secrets, strict=True))
