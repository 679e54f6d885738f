"""The two forms of a BFV ciphertext: a whole vector, and a single value such as a product gives."""

from __future__ import annotations

import operator
import secrets
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastahe._backends.lattice.ciphertext import (
    DEGREE,
    MOST_NOISE,
    PLAINTEXT_MODULUS,
    Ciphertext,
    Coefficients,
    added,
    embedded,
    read_coefficients,
    zeros,
)
from fastahe._core.cipher import Cells, Integers, Search, objects
from fastahe._core.encoding import magnitude
from fastahe._core.keeping import KeepingCipher, incomplete
from fastahe._core.settings import runtime
from fastahe._core.vectors import VectorCipher
from fastahe._errors import FormatError, RangeError
from fastahe._native import Lattice, LatticeKey, LatticeSecret

# What a plaintext stays within if it travels without a declared bound.
UNDECLARED_SIZE = 2**57
_NOISE_BYTES = 13


class Secret:
    def __init__(self, seed: bytes) -> None:
        self.seed, self.native = seed, LatticeSecret(seed)


def _stacked(cells: Cells) -> tuple[Coefficients, Coefficients]:
    """New arrays, of all the cells' polynomials a and of all their coefficients of b."""
    firsts = np.concatenate([zeros(0), *(cell.firsts for cell in cells)])
    return firsts, np.concatenate([zeros(0), *(cell.seconds for cell in cells)])


class _BfvCipher(KeepingCipher):
    width = 1
    reply_bytes = 8
    _pickles_cells = True
    # The values that share a polynomial a.
    _sharing: ClassVar[int]

    def __init__(self, key: LatticeKey, digest: bytes, is_bare: bool) -> None:
        self._key, self._digest, self._is_bare = key, digest, is_bare

    def _first_count(self, values: int) -> int:
        return 0 if self._is_bare else DEGREE * -(-values // self._sharing)

    def _embed(self, values: Integers) -> Ciphertext:
        firsts = zeros(self._first_count(len(values)))
        return Ciphertext(firsts, embedded(values), magnitude(values)).checked()

    def add(self, a: Cells, b: Cells) -> Cells:
        return objects(map(operator.add, a, b))

    def negate(self, cells: Cells) -> Cells:
        return objects(map(operator.neg, cells))

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        return objects(map(operator.mul, cells, factors.tolist()))

    def within(self, cells: Cells, bound: int) -> Cells:
        return objects(replace(cell, size=bound) for cell in cells)

    def require_unbounded_export(self, cells: Cells) -> None:
        if any(cell.size > UNDECLARED_SIZE for cell in cells):
            raise RangeError("On 'bfv', a result this large needs a bound. Pass it to to_bytes.")

    def _hide(self, cells: Cells, nonces: tuple[bytes, bytes, int], flood: bool) -> Cells:
        firsts, seconds = _stacked(cells)
        self._key.add_zeros(runtime(), nonces, flood, self._sharing, (firsts, seconds))
        count = max(1, len(cells))
        parts = zip(cells, np.split(firsts, count), np.split(seconds, count), strict=False)
        return objects(cell.hidden(first, second, flood) for cell, first, second in parts)

    def _hide_afresh(self, cells: Cells, flood: bool) -> Cells:
        if self._is_bare:
            raise incomplete()
        return self._hide(cells, (secrets.token_bytes(32), secrets.token_bytes(32), 0), flood)

    def rerandomize(self, cells: Cells) -> Cells:
        return self._hide_afresh(cells, flood=any(cell.weighted_noise for cell in cells))

    def add_kept_noise(self, own: Cells, seed: bytes, first: int) -> Cells:
        """The error e₂ is new under each key, or two keys' ciphertexts could cancel it."""
        flood = any(cell.weighted_noise for cell in own)
        return self._hide(own, (seed, seed + self._digest, first), flood)

    def firsts(self, cells: Cells) -> NDArray[Any]:
        return objects(cell.firsts for cell in cells.flat).reshape(cells.shape)

    def completed(self, bare: Cells, firsts: NDArray[Any]) -> Cells:
        pairs = zip(bare.flat, firsts.flat, strict=True)
        return objects(replace(cell, firsts=first) for cell, first in pairs).reshape(bare.shape)

    def dump(self, cells: Cells) -> bytes:
        return b"".join(
            part
            for cell in cells
            for part in (
                cell.noise.to_bytes(_NOISE_BYTES, "little"),
                Lattice.to_bytes(cell.firsts),
                Lattice.to_bytes(cell.seconds),
            )
        )

    def _size_of(self, values: int) -> int:
        return _NOISE_BYTES + (self._first_count(values) + values) * Lattice.COEFFICIENT_BYTES

    def _read(self, data: memoryview, values: int) -> Ciphertext:
        noise = int.from_bytes(data[:_NOISE_BYTES], "little")
        if noise > MOST_NOISE:
            raise FormatError("A ciphertext is too noisy to decrypt. Ask the sender for a new one.")
        firsts, seconds = np.split(
            read_coefficients(data[_NOISE_BYTES:]), [self._first_count(values)]
        )
        return Ciphertext(firsts, seconds, UNDECLARED_SIZE, noise)

    def decrypt(self, secret: Secret, cells: Cells, search: Search) -> Integers:
        firsts, seconds = _stacked(cells)
        values = np.empty(len(seconds), np.int64)
        secret.native.decrypt(runtime(), self._sharing, (firsts, seconds), values)
        return values.reshape(-1, 1)

    def _request_size(self, count: int) -> int:
        return (self._first_count(count) + count) * Lattice.SWITCHED_BYTES

    def blind(self, cells: Cells) -> tuple[bytes, Integers]:
        firsts, seconds = _stacked(self._hide_afresh(cells, flood=True))
        masks = np.array([secrets.randbelow(PLAINTEXT_MODULUS) for _ in seconds], np.int64)
        masked, step = added(seconds, embedded(masks)), self._sharing
        parts = (
            Lattice.switch(part)
            for at, first in enumerate(firsts.reshape(-1, DEGREE, 3))
            for part in (first, masked[at * step : (at + 1) * step])
        )
        return b"".join(parts), masks

    def _count_values(self, coefficients: int) -> int:
        """Of ciphertexts that have so many coefficients in all."""
        polynomials = 0 if self._is_bare else -(-coefficients // (DEGREE + self._sharing))
        return coefficients - DEGREE * polynomials

    def open(self, secret: Secret, request: memoryview) -> bytes:
        """Every string of the right length is a valid request."""
        values = np.empty(self._count_values(len(request) // Lattice.SWITCHED_BYTES), np.uint64)
        secret.native.open(runtime(), self._sharing, np.frombuffer(request, np.uint8), values)
        return values.astype("<u8").tobytes()

    def unblind(self, secrets: Integers, reply: memoryview, search: Search) -> Integers:
        masked, half = np.frombuffer(reply, "<u8"), PLAINTEXT_MODULUS // 2
        if np.any(masked >= np.uint64(PLAINTEXT_MODULUS)):
            raise FormatError("The reply is out of range. Ask the key holder for a new one.")
        values: Integers = (masked.astype(np.int64) - secrets + half) % PLAINTEXT_MODULUS - half
        return values.reshape(-1, 1)

    def _memory_size(self, cells: Cells) -> int:
        return sum(cell.firsts.nbytes + cell.seconds.nbytes for cell in cells.flat)


class Singles(_BfvCipher):
    _sharing = 1

    def embed(self, values: Integers) -> Cells:
        return objects(map(self._embed, values))

    def _dump_size(self, count: int) -> int:
        return count * self._size_of(1)

    def load(self, data: memoryview) -> Cells:
        size = self._size_of(1)
        return objects(self._read(data[at : at + size], 1) for at in range(0, len(data), size))


class Vectors(_BfvCipher, VectorCipher):
    _sharing = DEGREE

    def embed(self, values: Integers) -> Cells:
        return objects([self._embed(values.ravel())])

    def _dump_size(self, count: int) -> int:
        return self._size_of(count)

    def load(self, data: memoryview) -> Cells:
        values = self._count_values((len(data) - _NOISE_BYTES) // Lattice.COEFFICIENT_BYTES)
        return objects([self._read(data, values)])

    def product(self, weights: Integers, bound: int, cells: Cells) -> Cells:
        return objects(cells[0].products(weights, bound, self._is_bare))

    def apart(self, cells: Cells) -> Cells:
        return objects(map(cells[0].value_at, range(len(cells[0].seconds))))
