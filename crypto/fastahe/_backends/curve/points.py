"""Arrays of curve points. An item is 64 opaque bytes a point, so numpy can index and copy them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastahe import _native
from fastahe._core.settings import runtime

Points = NDArray[np.void]
POINT = np.dtype("V64")
POINT_BYTES = 33


def empty(shape: tuple[int, ...], dtype: np.dtype[np.void] = POINT) -> Points:
    """Uninitialised, with each point in one cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size <= 1024:
        # Finding the address would cost more than the alignment saves.
        return np.empty(shape, dtype)
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def copy(points: Points) -> Points:
    out = empty(points.shape, points.dtype)
    out[...] = points
    return out


def words(points: NDArray[Any]) -> NDArray[np.uint64]:
    """The native module's view, which shares memory if the points are contiguous."""
    return points.ravel().view(np.uint64)


def add(a: Points, b: Points, *, subtract: bool = False) -> Points:
    out = empty(a.shape, a.dtype)
    _native.add(runtime(), words(a), words(b), subtract, words(out))
    return out


def multiply(secret: _native.Secret, points: Points) -> Points:
    out = empty(points.shape)
    secret.multiply(runtime(), words(points), words(out))
    return out


def compress(points: Points) -> bytes:
    return _native.compress(words(points))


def decompress(data: bytes | memoryview) -> Points:
    out = empty((len(data) // POINT_BYTES,))
    _native.decompress(runtime(), np.frombuffer(data, np.uint8), words(out))
    return out


def hash_to_curve(tag: bytes, messages: list[bytes]) -> Points:
    out = empty((len(messages),))
    _native.hash_to_curve(runtime(), tag, messages, words(out))
    return out
