"""The arithmetic that FATE's tensors and histograms ask of a cipher, under FATE's names.

A vector knows its key, and a plain tensor its type. So the arguments for those go unused.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from fastahe._core.array import EncryptedArray, concatenate
from fastahe._errors import UsageError
from fastahe.fate._keys import PublicKey, as_values
from fastahe.fate._scales import Scaled, Values, on_one_scale
from fastahe.fate._vector import Vector

_Operation = Callable[[EncryptedArray, EncryptedArray], EncryptedArray]
_Intervals = Sequence[tuple[int, int]]


def _combine(operation: _Operation, a: Vector, b: Vector) -> Vector:
    if len(a) != len(b):
        raise UsageError(f"Vectors of {len(a)} and {len(b)} numbers cannot be combined.")
    if (model := a.content() or b.content()) is None:
        return Vector(len(a))
    left, right = on_one_scale([a.content_like(model), b.content_like(model)])
    return Vector.of(left.with_integers(operation(left.integers, right.integers)))


def _combine_in_place(
    operation: _Operation, a: Vector, b: Vector, start: int, source: int, size: int | None
) -> None:
    size = min(len(a) - start, len(b) - source) if size is None else size
    changed = _combine(operation, a.slice(start, size), b.slice(source, size))
    a.become(a.slice(0, start).cat([changed, a.slice(start + size, len(a) - start - size)]))


def _unpacked(a: Vector, pk: PublicKey) -> Scaled:
    content = a.content() or Scaled.encrypt(pk.key, np.zeros(len(a), np.int64), Fraction(1))
    if content.integers.ndim > 1:
        raise UsageError("Packed pairs only add to each other. Encrypt them unpacked.")
    return content


def _plus(a: Vector, values: Values, pk: PublicKey) -> Vector:
    return Vector.of(_unpacked(a, pk).plus(values))


def _negated(a: Vector) -> Vector:
    return a.mapped(len(a), operator.neg)


def _running_sums(integers: EncryptedArray, step: int) -> EncryptedArray:
    """Of every `step`th number. Row i has the sums before row i."""
    rows = integers.reshape(len(integers) // step, step, *integers.shape[1:])
    return concatenate([rows[:1] * 0, rows]).cumsum(axis=0)


def _flat(rows: EncryptedArray) -> EncryptedArray:
    return rows.reshape(math.prod(rows.shape[:2]), *rows.shape[2:])


class Evaluator:
    @staticmethod
    def add(a: Vector, b: Vector, pk: PublicKey) -> Vector:
        return _combine(operator.add, a, b)

    @staticmethod
    def sub(a: Vector, b: Vector, pk: PublicKey) -> Vector:
        return _combine(operator.sub, a, b)

    @staticmethod
    def rsub(a: Vector, b: Vector, pk: PublicKey) -> Vector:
        return _combine(operator.sub, b, a)

    @staticmethod
    def add_plain(a: Vector, b: Any, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return _plus(a, as_values(b), pk)

    @staticmethod
    def sub_plain(a: Vector, b: Any, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return _plus(a, -as_values(b), pk)

    @staticmethod
    def rsub_plain(a: Vector, b: Any, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return _plus(_negated(a), as_values(b), pk)

    @staticmethod
    def add_plain_scalar(a: Vector, b: float, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return _plus(a, np.asarray([b]), pk)

    @staticmethod
    def sub_plain_scalar(a: Vector, b: float, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return _plus(a, np.asarray([-b]), pk)

    @staticmethod
    def rsub_plain_scalar(a: Vector, b: float, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return _plus(_negated(a), np.asarray([b]), pk)

    @staticmethod
    def mul_plain(a: Vector, b: Any, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return Vector.of(_unpacked(a, pk).times_tensor(as_values(b)))

    @staticmethod
    def mul_plain_scalar(a: Vector, b: float, pk: PublicKey, *_: Any, **__: Any) -> Vector:
        return Vector.of(_unpacked(a, pk).times_scalar(b))

    @staticmethod
    def matmul(
        a: Vector, b: Any, a_shape: Any, b_shape: Any, pk: PublicKey, *_: Any, **__: Any
    ) -> Vector:
        matrix = as_values(b).reshape(a_shape[-1], math.prod(b_shape[1:]))
        return Vector.of(_unpacked(a, pk).right_product(matrix, math.prod(a_shape[:-1])))

    @staticmethod
    def rmatmul(
        a: Vector, b: Any, a_shape: Any, b_shape: Any, pk: PublicKey, *_: Any, **__: Any
    ) -> Vector:
        matrix = as_values(b).reshape(math.prod(b_shape[:-1]), a_shape[0])
        return Vector.of(_unpacked(a, pk).left_product(matrix, math.prod(a_shape[1:])))

    @staticmethod
    def zeros(size: int, dtype: Any = None) -> Vector:
        return Vector(size)

    @staticmethod
    def i_add(
        pk: PublicKey, a: Vector, b: Vector, sa: int = 0, sb: int = 0, size: int | None = None
    ) -> None:
        _combine_in_place(operator.add, a, b, sa, sb, size)

    @staticmethod
    def i_sub(
        pk: PublicKey, a: Vector, b: Vector, sa: int = 0, sb: int = 0, size: int | None = None
    ) -> None:
        _combine_in_place(operator.sub, a, b, sa, sb, size)

    @staticmethod
    def slice(a: Vector, start: int, size: int) -> Vector:
        return a.slice(start, size)

    @staticmethod
    def intervals_slice(a: Vector, intervals: _Intervals) -> Vector:
        return a.slice_indexes([at for start, end in intervals for at in range(start, end)])

    @staticmethod
    def cat(list: Sequence[Vector]) -> Vector:
        return list[0].cat(list[1:]) if list else Vector(0)

    @staticmethod
    def shuffle(pk: PublicKey, a: Vector, indices: Any) -> Vector:
        return a.slice_indexes(indices)

    @staticmethod
    def i_shuffle(pk: PublicKey, a: Vector, indices: Any) -> None:
        a.become(a.slice_indexes(indices))

    @staticmethod
    def i_update(pk: PublicKey, a: Vector, b: Vector, positions: Any, stride: int) -> None:
        """Adds row i of b to a at each of positions[i]."""
        places = np.asarray(positions, np.int64)
        if places.size and (rows := b.content()) is not None:
            a.add_rows(rows, places, stride)

    @staticmethod
    def i_update_with_masks(
        pk: PublicKey, a: Vector, b: Vector, positions: Any, masks: Any, stride: int
    ) -> None:
        """Only the rows of b whose mask is set have positions."""
        chosen = b.slice_indexes(np.flatnonzero(np.repeat(masks, stride)))
        Evaluator.i_update(pk, a, chosen, positions, stride)

    @staticmethod
    def chunking_cumsum_with_step(
        pk: PublicKey, a: Vector, chunk_sizes: Sequence[int], step: int
    ) -> None:
        rows = np.asarray(chunk_sizes) // step
        starts = np.repeat(np.cumsum(rows) - rows, rows)

        def within_chunks(integers: EncryptedArray) -> EncryptedArray:
            sums = _running_sums(integers, step)
            return _flat(sums[1:] - sums[starts])

        a.become(a.mapped(len(a), within_chunks))

    @staticmethod
    def pack_squeeze(a: Vector, pack_num: int, shift_bit: int, pk: PublicKey) -> Vector:
        """A ciphertext has no room for more pairs, and unpacking needs none."""
        return a.slice(0, len(a))
