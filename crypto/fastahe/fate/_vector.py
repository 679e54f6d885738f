"""FATE's vector of ciphertexts, which puts off its work so as to do it in large batches.

FATE encrypts a row at a time, and adds a few rows at a time to a histogram. It pickles a vector for
its own workers just as it does for another party, so every pickle is an export, and re-randomises.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastahe._core.array import EncryptedArray, concatenate
from fastahe._core.keys import PublicKey, load_public_key
from fastahe._errors import FormatError
from fastahe.fate._scales import Scaled, Values, on_one_scale

_FORMAT = 1
# Rows that may wait to be added to a histogram.
_MOST_WAITING = 2**16


@lru_cache(maxsize=8)
def load_key(data: bytes) -> PublicKey:
    """Once in each process, so that the key keeps its tables."""
    return load_public_key(data)


class Plaintext(NamedTuple):
    """Numbers, or pairs of them, with the unit that they will be rounded to."""

    values: Values
    unit: Fraction

    def __repr__(self) -> str:
        return f"<Plaintext of {len(self.values)}>"


class Unencrypted(NamedTuple):
    key: PublicKey
    plaintext: Plaintext


class Vector:
    """Its content is None while it holds only zeros, which FATE makes without a key."""

    def __init__(self, size: int, content: Scaled | Unencrypted | None = None) -> None:
        self._size, self._content = size, content
        self._waiting: list[tuple[Scaled, NDArray[np.int64]]] = []
        self._waiting_rows, self._stride = 0, 1

    @classmethod
    def of(cls, content: Scaled) -> Vector:
        return cls(len(content.integers), content)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<fastahe vector of {self._size}>"

    def content(self) -> Scaled | None:
        """Does all that was put off."""
        if isinstance(self._content, Unencrypted):
            self._content = Scaled.encrypt(self._content.key, *self._content.plaintext)
        if self._waiting:
            parts, places = zip(*self._waiting, strict=True)
            sums = _scatter(_joined(list(parts)), np.concatenate(places), self._size, self._stride)
            if self._content is not None:
                own, sums = on_one_scale([self._content, sums])
                sums = sums.with_integers(own.integers + sums.integers)
            self._content, self._waiting, self._waiting_rows = sums, [], 0
        return self._content

    def content_like(self, model: Scaled) -> Scaled:
        """Zeros take their key and their lanes from `model`."""
        no_rows = np.zeros(0, int)
        return self.content() or model.with_integers(
            model.integers[:0].bucket_sum(no_rows, self._size or 1)[: self._size]
        )

    def become(self, other: Vector) -> None:
        self._size, self._content = len(other), other.content()

    def mapped(self, size: int, change: Callable[[EncryptedArray], EncryptedArray]) -> Vector:
        content = self.content()
        return Vector(size, content and content.with_integers(change(content.integers)))

    def add_rows(self, rows: Scaled, places: NDArray[np.int64], stride: int) -> None:
        """Each row of `stride` numbers goes to several places."""
        if self._waiting and (stride, places.shape[1]) != (
            self._stride,
            self._waiting[0][1].shape[1],
        ):
            self.content()
        self._waiting.append((rows, places))
        self._waiting_rows, self._stride = self._waiting_rows + len(places), stride
        if self._waiting_rows > _MOST_WAITING:
            self.content()

    def slice_indexes(self, indexes: Any) -> Vector:
        chosen = np.arange(self._size)[np.asarray(indexes, np.int64)]
        return self.mapped(len(chosen), lambda integers: integers[chosen])

    def slice(self, start: int, size: int) -> Vector:
        if not 0 <= start <= start + size <= self._size:
            raise IndexError(f"A vector of {self._size} has no {size} numbers from {start} on.")
        return self.mapped(size, lambda integers: integers[start : start + size])

    def tolist(self) -> list[Vector]:
        return [self.slice(start, 1) for start in range(self._size)]

    def cat(self, others: Sequence[Vector]) -> Vector:
        vectors = [self, *others]
        size = sum(map(len, vectors))
        if (unencrypted := _joined_unencrypted(vectors)) is not None:
            return Vector(size, unencrypted)
        model = next(filter(None, (each.content() for each in vectors)), None)
        return Vector(size, model and _joined([each.content_like(model) for each in vectors]))

    def __getstate__(self) -> tuple[Any, ...]:
        if (content := self.content()) is None:
            return _FORMAT, self._size
        key, integers, unit, spent = content.for_export()
        scale = unit.numerator, unit.denominator, spent
        return _FORMAT, self._size, key.to_bytes(), integers.to_bytes(), *scale

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        match state:
            case (1, int(size)) if size >= 0:
                Vector.__init__(self, size)
                return
            case (1, int(size), bytes(key), bytes(data), int(over), int(under), int() | None):
                integers = load_key(key).from_bytes(data)
                if integers.shape in ((size,), (size, 2)) and over > 0 and under > 0:
                    content = Scaled(load_key(key), integers, Fraction(over, under), state[-1])
                    Vector.__init__(self, size, content)
                    return
        raise FormatError(
            "A vector is damaged, or of another format. Give all parties one fastahe."
        )

    def _unencrypted(self) -> Unencrypted | None:
        return (
            self._content if isinstance(self._content, Unencrypted) and not self._waiting else None
        )


def _joined_unencrypted(vectors: list[Vector]) -> Unencrypted | None:
    """None unless all still wait for encryption, and are alike."""
    parts = [part for each in vectors if (part := each._unencrypted()) is not None]
    kinds = {(key, plain.values.dtype, plain.values.ndim) for key, plain in parts}
    if len(parts) < len(vectors) or len(kinds) > 1:
        return None
    values = np.concatenate([plain.values for _, plain in parts])
    return Unencrypted(parts[0].key, Plaintext(values, min(plain.unit for _, plain in parts)))


def _joined(parts: list[Scaled]) -> Scaled:
    parts = on_one_scale(parts)
    return parts[0].with_integers(concatenate(part.integers for part in parts))


def _scatter(rows: Scaled, places: NDArray[np.int64], size: int, stride: int) -> Scaled:
    """A column of `places` is a feature, and reaches only a small part of the histogram."""
    lanes = rows.integers.shape[1:]
    reached, bins = zip(*(np.unique(each, return_inverse=True) for each in places.T), strict=True)
    counts = np.array([len(each) for each in reached])
    by_row = rows.integers.reshape(len(places), stride, *lanes)
    by_feature = by_row.bucket_sum(np.stack(bins, axis=1), int(counts.max()))
    sums = by_feature[np.nonzero(np.arange(counts.max()) < counts[:, None])]
    histogram = sums.bucket_sum(np.concatenate(reached), size // stride)
    return rows.with_integers(histogram.reshape(size, *lanes))
