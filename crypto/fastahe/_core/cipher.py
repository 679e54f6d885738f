"""A backend's arithmetic. Shapes, scales, bounds and freshness are not its concern."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# One numpy item for each ciphertext, of any dtype. Flat unless a method says otherwise.
Cells = NDArray[Any]
# int64, or Python integers where a result may not fit.
Integers = NDArray[Any]


class Search(NamedTuple):
    """Plaintexts lie within ±limit. If `bounded`, the work should not depend on them."""

    # The largest magnitude that the caller accepts.
    limit: int
    # Whether the limit comes from a declared bound, and not from `max_bits`.
    bounded: bool


class Packing(IntEnum):
    """How much room `Cipher.pack` must leave for each value."""

    # The values are known to fit max_bits.
    TIGHT = 1
    # They are only said to, so a slot must be wide enough to show when they do not.
    WIDE = 2


def objects(items: Iterable[object]) -> Cells:
    """Cells that are Python objects, even if those are lists."""
    return np.fromiter(items, object)


class Cipher(ABC):
    """Arithmetic on one kind of ciphertext. No method changes its arguments."""

    # Values in each ciphertext. Plaintexts have the shape (cells, width).
    width: int
    # What `dump` writes for each ciphertext.
    cell_bytes: int
    # For each ciphertext, in the request for a blind opening.
    request_bytes = 0
    # For each ciphertext, in the reply.
    reply_bytes = 0
    # Whether cells that are Python objects go between a party's own processes as they are.
    _pickles_cells = False

    @abstractmethod
    def embed(self, values: Integers) -> Cells:
        """Ciphertexts without noise."""

    @abstractmethod
    def rerandomize(self, cells: Cells) -> Cells:
        """Makes each ciphertext uniform among those of its plaintext."""

    @abstractmethod
    def add(self, a: Cells, b: Cells) -> Cells:
        """Cell by cell."""

    @abstractmethod
    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        """Each cell by its own plain factor, which may be negative or zero."""

    @abstractmethod
    def dump(self, cells: Cells) -> bytes:
        """`cell_bytes` for each cell, as it is."""

    @abstractmethod
    def load(self, data: memoryview) -> Cells:
        """Reads whole ciphertexts, and raises FormatError for an invalid one."""

    @abstractmethod
    def decrypt(self, secret: Any, cells: Cells, search: Search) -> Integers:
        """For a value past the limit, either raises RangeError or returns one past the limit."""

    def blind(self, cells: Cells) -> tuple[bytes, Any]:
        """A request that is independent of the cells, and the secrets that `unblind` needs, as
        a list or an array with an item for each cell, which can be pickled.

        This and the next two are needed if the backend `opens`.
        """
        raise NotImplementedError

    def open(self, secret: Any, request: memoryview) -> bytes:
        """The key holder's reply to a request."""
        raise NotImplementedError

    def unblind(self, secrets: Any, reply: memoryview, search: Search) -> Integers:
        """The plaintexts, from a reply and the secrets of its request."""
        raise NotImplementedError

    def encrypt(self, values: Integers) -> Cells:
        """Fresh ciphertexts."""
        return self.rerandomize(self.embed(values))

    def zeros(self, count: int) -> Cells:
        """Ciphertexts of zero, without noise."""
        return self.embed(np.zeros((1, self.width), np.int64)).repeat(count)

    def negate(self, cells: Cells) -> Cells:
        """By default, a product with −1."""
        return self.multiply(cells, np.full(len(cells), -1, np.int64))

    def subtract(self, a: Cells, b: Cells) -> Cells:
        """By default, a sum with the negated cells."""
        return self.add(a, self.negate(b))

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        """Weights of shape (k, n) times cells of shape (n, m)."""
        n, m = cells.shape
        out = self.zeros(len(weights) * m).reshape(len(weights), m)
        for row, line in enumerate(weights):
            terms = self.multiply(cells.ravel(), line.astype(np.int64).repeat(m))
            out[row] = self.bucket_sum(terms.reshape(n, m), np.zeros((n, 1), np.uint8), 1)[0, 0]
        return out

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        """Cells of shape (n, m) and bins of shape (n, f) give (f, n_bins, m)."""
        m, features = cells.shape[1], bins.shape[1]
        out = self.zeros(features * n_bins * m).reshape(features, n_bins, m)
        for feature, column in enumerate(bins.T):
            order = np.argsort(column, kind="stable")
            keys, rows = column[order], cells[order]
            # Each pass adds every second row of a bin to the row before it.
            while len(
                second := np.flatnonzero((np.arange(len(keys)) - keys.searchsorted(keys)) % 2)
            ):
                sums = self.add(rows[second - 1].ravel(), rows[second].ravel())
                rows[second - 1] = sums.reshape(len(second), m)
                keys, rows = np.delete(keys, second), np.delete(rows, second, axis=0)
            out[feature, keys] = rows
        return out

    def _running_sums(self, cells: Cells) -> Cells:
        """Down the rows of cells of shape (n, m)."""
        out = cells.copy()
        for row in range(1, len(cells)):
            out[row] = self.add(out[row - 1], cells[row].ravel())
        return out

    def packed(self, packing: Packing) -> Cipher | None:
        """The cipher of what `pack` returns, or None if that is this one."""
        return None

    def pack(self, cells: Cells, packing: Packing) -> Cells:
        """Fewer cells with the same values in order, padded with zeros. By default, the same."""
        return cells

    def _dump_size(self, count: int) -> int:
        """In bytes, for `count` times `width` values."""
        return count * self.cell_bytes

    def _request_size(self, count: int) -> int:
        return count * self.request_bytes

    def _memory_size(self, cells: Cells) -> int:
        in_objects = cells.size * self.cell_bytes if cells.dtype.hasobject else 0
        return cells.nbytes + in_objects

    def within(self, cells: Cells, bound: int) -> Cells:
        """Tells a cipher that tracks the size of plaintexts what was declared for them."""
        return cells

    def require_unbounded_export(self, cells: Cells) -> None:  # noqa: B027
        """Such a cipher raises if the receiver could not do without a declared bound."""
