"""The curve and its decryption tables, for vfl's serving and tools. Nothing here is public."""

import numpy as np
from numpy.typing import NDArray

from fastahe import _native
from fastahe._backends.curve import logarithms, points, table_cache
from fastahe._core import settings

__all__: list[str] = []

POINT_BYTES = points.POINT_BYTES
TABLE_BITS = settings.TABLE_BITS
LARGEST_AUTOMATIC_TABLE = logarithms.AUTOMATIC_SIZES[-1]

cache_folder = settings.cache_folder
table_path = table_cache.path
is_table_stored = table_cache.is_stored
open_table = table_cache.open_stored
obtain_table = table_cache.obtain
forget_tables = logarithms.forget_tables


def new_scalar() -> bytes:
    """A secret from the operating system."""
    return _native.Secret().to_bytes()


class Scalar:
    """A secret that has been checked, which takes as long as a product."""

    def __init__(self, scalar: bytes | _native.Secret | None = None) -> None:
        """By default a new one."""
        self._secret = scalar if isinstance(scalar, _native.Secret) else _native.Secret(scalar)
        self._runtime = settings.runtime()

    def inverse(self) -> "Scalar":
        return Scalar(self._secret.inverse())

    def times_hashes(self, tag: bytes, messages: list[bytes]) -> bytes:
        """scalar·H(message) for each, compressed. H is RFC 9380's hash, under this domain tag."""
        words = points.words(points.empty((len(messages),)))
        _native.hash_to_curve(self._runtime, tag, messages, words)
        return self._times(words)

    def times(self, compressed: bytes) -> bytes:
        """scalar·P for each compressed point. An invalid one raises FormatError."""
        words = points.words(points.empty((len(compressed) // POINT_BYTES,)))
        _native.decompress(self._runtime, np.frombuffer(compressed, np.uint8), words)
        return self._times(words)

    def _times(self, words: NDArray[np.uint64]) -> bytes:
        """An applicant waits for three of these, so they take the shortest way."""
        products = points.words(points.empty((words.nbytes // points.POINT.itemsize,)))
        self._secret.multiply(self._runtime, words, products)
        return _native.compress(products)
