"""Lanes for a backend that has none of its own: a pair is two ciphertexts."""

from typing import Any

import numpy as np

from fastahe._core.cipher import Cells, Cipher, Integers, Search


def _split(pairs: Cells) -> Cells:
    """Gives the cells a last axis of two."""
    return np.asarray(pairs["pair"])


def _join(cells: Cells, shape: tuple[int, ...] | None = None) -> Cells:
    pairs = np.empty(shape or cells.size // 2, [("pair", cells.dtype, 2)])
    pairs["pair"] = cells.reshape(*pairs.shape, 2)
    return pairs


class SideBySide(Cipher):
    width = 2

    def __init__(self, single: Cipher) -> None:
        self._single, self._pickles_cells = single, single._pickles_cells
        self.cell_bytes = 2 * single.cell_bytes
        self.request_bytes = 2 * single.request_bytes
        self.reply_bytes = 2 * single.reply_bytes

    def embed(self, values: Integers) -> Cells:
        return _join(self._single.embed(values.reshape(-1, 1)))

    def encrypt(self, values: Integers) -> Cells:
        return _join(self._single.encrypt(values.reshape(-1, 1)))

    def rerandomize(self, cells: Cells) -> Cells:
        return _join(self._single.rerandomize(_split(cells).ravel()))

    def add(self, a: Cells, b: Cells) -> Cells:
        return _join(self._single.add(_split(a).ravel(), _split(b).ravel()))

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        return _join(self._single.multiply(_split(cells).ravel(), factors.repeat(2)))

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        n, m = cells.shape
        return _join(
            self._single.matmul(weights, _split(cells).reshape(n, 2 * m)), (len(weights), m)
        )

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        n, m = cells.shape
        sums = self._single.bucket_sum(_split(cells).reshape(n, 2 * m), bins, n_bins)
        return _join(sums, (bins.shape[1], n_bins, m))

    def dump(self, cells: Cells) -> bytes:
        return self._single.dump(_split(cells).ravel())

    def load(self, data: memoryview) -> Cells:
        return _join(self._single.load(data))

    def decrypt(self, secret: Any, cells: Cells, search: Search) -> Integers:
        return self._single.decrypt(secret, _split(cells).ravel(), search).reshape(-1, 2)

    def blind(self, cells: Cells) -> tuple[bytes, Any]:
        return self._single.blind(_split(cells).ravel())

    def open(self, secret: Any, request: memoryview) -> bytes:
        return self._single.open(secret, request)

    def unblind(self, secrets: Any, reply: memoryview, search: Search) -> Integers:
        return self._single.unblind(secrets, reply, search).reshape(-1, 2)
