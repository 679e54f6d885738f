"""No encryption: the same integers in the clear, for debugging."""

from __future__ import annotations

import math
import secrets
import warnings

import numpy as np

from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._core.encoding import INT64_MAX, magnitude
from fastahe._errors import FormatError, InsecureWarning, RangeError

_SIZE = 32


def _fits(*sizes: int) -> bool:
    return math.prod(max(size, 1) for size in sizes) <= INT64_MAX


class PlainCipher(Cipher):
    """A cell is a Python integer, so nothing overflows."""

    width = 1
    cell_bytes = _SIZE

    def embed(self, values: Integers) -> Cells:
        return values.ravel().astype(object)

    def rerandomize(self, cells: Cells) -> Cells:
        return cells

    def add(self, a: Cells, b: Cells) -> Cells:
        return np.asarray(a + b)

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        return np.asarray(cells * factors.astype(object))

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        kind = np.int64 if _fits(magnitude(weights), magnitude(cells), len(cells)) else object
        return np.asarray(np.einsum("kn,nm->km", weights.astype(kind), cells.astype(kind)), object)

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        rows = cells.astype(np.int64 if _fits(magnitude(cells), len(cells)) else object)
        out = np.zeros((bins.shape[1], cells.shape[1], n_bins), rows.dtype)
        for sums, column in zip(out, np.ascontiguousarray(bins.T), strict=True):
            for part, values in zip(sums, rows.T, strict=True):
                np.add.at(part, column, values)
        return out.transpose(0, 2, 1).astype(object)

    def dump(self, cells: Cells) -> bytes:
        if magnitude(cells).bit_length() >= 8 * _SIZE:
            raise RangeError("A result is far past max_bits. Use fewer frac_bits.")
        return b"".join(cell.to_bytes(_SIZE, "big", signed=True) for cell in cells)

    def load(self, data: memoryview) -> Cells:
        starts = range(0, len(data), _SIZE)
        return objects(int.from_bytes(data[at : at + _SIZE], "big", signed=True) for at in starts)

    def decrypt(self, secret: None, cells: Cells, search: Search) -> Integers:
        return cells.reshape(-1, 1)

    def blind(self, cells: Cells) -> tuple[bytes, Cells]:
        return b"", cells

    def open(self, secret: None, request: memoryview) -> bytes:
        return b""

    def unblind(self, secrets: Cells, reply: memoryview, search: Search) -> Integers:
        return secrets.reshape(-1, 1)


class Plain(Backend):
    name = wire_name = "plain"
    encrypts = False

    def __init__(self, max_bits: int, label: bytes) -> None:
        message = "The backend 'plain' does not encrypt. Use it for debugging only."
        warnings.warn(message, InsecureWarning, stacklevel=4)
        self.max_bits, self._label = max_bits, label

    @classmethod
    def generate(cls, max_bits: int) -> tuple[Plain, None]:
        # The label tells keys apart, so that mixing them fails here as it would elsewhere.
        return cls(max_bits, secrets.token_bytes(16)), None

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Plain:
        return cls(max_bits, data)

    def dump(self) -> bytes:
        return self._label

    def load_secret(self, data: bytes) -> None:
        if data:
            raise FormatError("A key of 'plain' has no secret.")

    def dump_secret(self, secret: None) -> bytes:
        return b""

    def singles(self) -> Cipher:
        return PlainCipher()
