"""Exponential ElGamal on the native core.

A ciphertext is c₁ = r·G followed by r·pkᵢ + mᵢ·G for each lane, under independent keys.
"""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from fastahe import _native
from fastahe._backends.curve import logarithms
from fastahe._backends.curve import points as curve
from fastahe._backends.curve.points import POINT, POINT_BYTES, Points, words
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search
from fastahe._core.keeping import KeepingBackend, KeepingCipher, incomplete
from fastahe._core.settings import TABLE_BITS, runtime, whole_number
from fastahe._errors import FormatError, secret_mismatch

Secrets = tuple[_native.Secret, ...]


def read_points(data: bytes | memoryview) -> Points:
    try:
        return curve.decompress(data)
    except FormatError as error:
        raise FormatError(f"The bytes are invalid: {error}. Ask the sender for new ones.") from None


def _public(secrets: Secrets) -> bytes:
    return b"".join(_native.compress(secret.public()) for secret in secrets)


class ElGamalCipher(KeepingCipher):
    # Whether a ciphertext starts with c₁.
    whole = True

    def __init__(self, key: _native.PublicKey, lanes: int, table_bits: int | None) -> None:
        self._key, self._table_bits = key, table_bits
        self.width, self._points = lanes, lanes + self.whole
        self._dtype = np.dtype(f"V{POINT.itemsize * self._points}")
        self.cell_bytes = POINT_BYTES * self._points
        self.request_bytes, self.reply_bytes = POINT_BYTES, POINT_BYTES * lanes

    def embed(self, values: Integers) -> Cells:
        out = curve.empty((len(values),), self._dtype)
        _native.embed(runtime(), values.ravel(), self.width, self.whole, words(out))
        return out

    def _add_noise(self, own: Cells) -> Cells:
        self._key.rerandomize(runtime(), self.width, words(own))
        return own

    def encrypt(self, values: Integers) -> Cells:
        return self._add_noise(self.embed(values))

    def rerandomize(self, cells: Cells) -> Cells:
        return self._add_noise(curve.copy(cells))

    def add_kept_noise(self, own: Cells, seed: bytes, first: int) -> Cells:
        self._key.add_kept_noise(runtime(), self.width, self.whole, seed, first, words(own))
        return own

    def copy(self, cells: Cells) -> Cells:
        return curve.copy(cells)

    def firsts(self, cells: Cells) -> Points:
        return self._split(cells)[0].reshape(cells.shape).copy()

    def completed(self, bare: Cells, firsts: Points) -> Cells:
        cells = curve.empty(bare.shape, self._dtype)
        first, rest = self._split(cells)
        first[:], rest[:] = firsts.ravel(), bare.ravel().view(POINT).reshape(rest.shape)
        return cells

    def add(self, a: Cells, b: Cells) -> Cells:
        return curve.add(a, b)

    def subtract(self, a: Cells, b: Cells) -> Cells:
        return curve.add(a, b, subtract=True)

    def negate(self, cells: Cells) -> Cells:
        out = curve.copy(cells)
        _native.negate(words(out))
        return out

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        out = curve.empty(cells.shape, self._dtype)
        _native.scale(runtime(), words(cells), self._points, factors, words(out))
        return out

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        out = curve.empty((len(weights), cells.shape[1]), self._dtype)
        if out.size:
            width = cells.shape[1] * self._points
            _native.matmul(runtime(), weights.ravel(), words(cells), width, words(out))
        return out

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        out = curve.empty((bins.shape[1], n_bins, cells.shape[1]), self._dtype)
        if out.size:
            width = cells.shape[1] * self._points
            _native.bucket_sum(runtime(), words(cells), width, bins.ravel(), n_bins, words(out))
        return out

    def _running_sums(self, cells: Cells) -> Cells:
        out = curve.copy(cells)
        if out.size:
            _native.running_sums(runtime(), words(out), cells.shape[1] * self._points)
        return out

    def dump(self, cells: Cells) -> bytes:
        return curve.compress(cells)

    def load(self, data: memoryview) -> Cells:
        return read_points(data).view(self._dtype)

    def _split(self, cells: Cells) -> tuple[Points, Points]:
        points = cells.ravel().view(POINT).reshape(-1, self._points)
        return points[:, 0], points[:, 1:]

    def _shares(self, secrets: Secrets, first: Points) -> Points:
        """skᵢ·c₁ for each lane."""
        return np.stack([curve.multiply(secret, first) for secret in secrets[: self.width]], 1)

    def _solve(self, rest: Points, shares: Points, search: Search) -> Integers:
        points = curve.add(rest.ravel(), shares.ravel(), subtract=True)
        solver = logarithms.solver(self._table_bits)
        solve = solver.bounded if search.bounded else solver.outward
        return solve(points, search.limit).reshape(-1, self.width)

    def decrypt(self, secret: Secrets, cells: Cells, search: Search) -> Integers:
        first, rest = self._split(cells)
        return self._solve(rest, self._shares(secret, first), search)

    def decrypt_sum(self, secret: Secrets, terms: list[tuple[Cells, int]], limit: int) -> int:
        """The sum of a few single values, each with its weight."""
        pairs = [(cell.tobytes(), weight) for cell, weight in terms]
        return logarithms.solver(self._table_bits).decrypt_sum(secret[0], pairs, limit)

    def blind(self, cells: Cells) -> tuple[bytes, Points]:
        # Sends c₁ + t·G, and keeps c₂ + t·pk.
        first, rest = self._split(self.rerandomize(cells))
        return curve.compress(first), rest

    def open(self, secret: Secrets, request: memoryview) -> bytes:
        return curve.compress(self._shares(secret, read_points(request)))

    def unblind(self, secrets: Points, reply: memoryview, search: Search) -> Integers:
        return self._solve(secrets, read_points(reply), search)


class ElGamal(KeepingBackend):
    name = wire_name = "elgamal"

    def __init__(self, max_bits: int, public: bytes, table_bits: int | None) -> None:
        if table_bits is not None:
            table_bits = whole_number("table_bits", table_bits, TABLE_BITS)
        if len(public) != 2 * POINT_BYTES:
            raise FormatError("The key is invalid: it must hold two points.")
        points = words(read_points(public))
        try:
            self.native_key = key = _native.PublicKey(points)
        except ValueError as error:
            raise FormatError(f"The key is invalid: {error}. Generate a new pair.") from None
        self.max_bits, self._public, self._table_bits = max_bits, public, table_bits
        self._singles, self._pairs = (ElGamalCipher(key, lanes, table_bits) for lanes in (1, 2))

    @classmethod
    def generate(cls, max_bits: int, *, table_bits: int | None = None) -> tuple[ElGamal, Secrets]:
        secrets = (_native.Secret(), _native.Secret())
        return cls(max_bits, _public(secrets), table_bits), secrets

    @classmethod
    def load(cls, max_bits: int, data: bytes, *, table_bits: int | None = None) -> ElGamal:
        return cls(max_bits, data, table_bits)

    def dump(self) -> bytes:
        return self._public

    def load_secret(self, data: bytes) -> Secrets:
        try:
            secrets = (_native.Secret(data[:32]), _native.Secret(data[32:]))
            if len(data) == 64 and _public(secrets) == self._public:
                return secrets
        except ValueError:
            pass
        raise secret_mismatch()

    def dump_secret(self, secret: Secrets) -> bytes:
        return b"".join(part.to_bytes() for part in secret)

    def singles(self) -> Cipher:
        return self._singles

    def pairs(self) -> Cipher:
        return self._pairs

    def prepare(self, encryptions: int, decryptions: int, bound: int) -> None:
        self._pairs.encrypt(np.zeros((1, 2), np.int64))
        if decryptions:
            logarithms.solver(self._table_bits).expect(decryptions, bound)

    def bare(self) -> Backend:
        return _Bare(self)

    def hiding_parts(self) -> list[bytes]:
        """A point is known by its x, whatever its sign."""
        public = self._public
        return [public[1:POINT_BYTES], public[POINT_BYTES + 1 :]]


class _BareCipher(ElGamalCipher):
    """Without c₁, arithmetic costs a half or two thirds."""

    whole = False

    def _add_noise(self, own: Cells) -> NoReturn:
        raise incomplete()


class _Bare(ElGamal):
    wire_name = "elgamal without nonces"

    def __init__(self, whole: ElGamal) -> None:
        self.max_bits, self._public = whole.max_bits, whole.dump()
        self._singles, self._pairs = (
            _BareCipher(whole.native_key, lanes, None) for lanes in (1, 2)
        )
