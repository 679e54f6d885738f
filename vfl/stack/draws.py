"""Rounding and noise that a peer cannot guess, and that the same job draws again.

A party's key is a hash of its own training rows. It is never stored, sent or reported.
"""

import hashlib
import json
import math
from functools import cached_property

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import NDArray

from vfl.arrays import Floats, Integers
from vfl.data.rows import Column, Columns, Rows
from vfl.job.schema import Job
from vfl.metrics import or_ones
from vfl_datasets.categories import Categories

# A draw of noise is the sum of 8 numbers of 16 bits. It is about normal, within 5 deviations.
MOST_DEVIATIONS = 5
_MEAN, _DEVIATION = 8 * (2**16 - 1) / 2, math.sqrt(8 * (2**32 - 1) / 12)


def _hash(column: Column) -> bytes:
    if isinstance(column, Categories):
        # By the order in which they first occur, so that other rows of the file play no part.
        _, firsts, places = np.unique(column.codes, return_index=True, return_inverse=True)
        column = firsts[places].astype(np.float64)
    return hashlib.sha256(np.where(np.isnan(column), np.inf, column + 0.0).data).digest()


def _hashes(columns: Columns) -> list[bytes]:
    return [_hash(column) for column in columns.values()]


class Draws:
    """AES under a secret key, as a function from what is drawn for to the draw."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    @classmethod
    def of(cls, rows: Rows, is_guest: bool) -> "Draws":
        """The names and the order of the columns play no part."""
        hashes = sorted(each for bundle in rows.survey(_hashes) for each in bundle)
        if is_guest:
            own = rows.labels, or_ones(rows.weights, len(rows)), rows.offsets[:, 0]
            hashes += map(_hash, own)
        domain = b"vfl stackboost guest" if is_guest else b"vfl stackboost host"
        return cls(hashlib.sha256(domain + b"".join(hashes)).digest())

    def under(self, *purposes: str | int | bytes) -> "Draws":
        """Others, which are independent for each purpose."""
        key = self._key
        for each in purposes:
            data = each if isinstance(each, bytes) else repr(each).encode()
            key = hashlib.blake2b(data, key=key, digest_size=32).digest()
        return Draws(key)

    def under_job(self, job: Job) -> "Draws":
        """By all that shapes the model, of which the backend is no part."""
        return self.under(job.seed, json.dumps(job.params.agreed(), sort_keys=True))

    def token(self) -> str:
        """It stands for this key, and gives no draw away."""
        return self.under("token")._key[:16].hex()

    def integers(self, count: int) -> Integers:
        stream = Cipher(algorithms.AES(self._key), modes.CTR(bytes(16))).encryptor()
        return np.frombuffer(stream.update(bytes(8 * count)), "<i8")

    def uniform(self, count: int) -> Floats:
        """From 0 to under 1."""
        return np.asarray((self.integers(count) & (2**52 - 1)) / 2**52)

    def block(self, first: Integers, second: Integers | int = 0) -> NDArray[np.uint8]:
        """16 bytes for each pair of numbers. The same pair gets the same ones."""
        pairs = np.empty((*np.broadcast(first, second).shape, 2), "<i8")
        pairs[..., 0], pairs[..., 1] = first, second
        drawn = np.frombuffer(self._of_blocks.update(pairs.tobytes()), np.uint8)
        return drawn.reshape(*pairs.shape[:-1], 16)

    def noise(
        self, deviation: Floats | float, first: Integers, second: Integers | int = 0
    ) -> Integers:
        """For each pair of numbers. The same pair gets the same noise."""
        sums = np.einsum("...i->...", self.block(first, second).view("<u2"), dtype=np.int64)
        return np.asarray(np.rint((sums - _MEAN) * (deviation / _DEVIATION)), np.int64)

    @cached_property
    def _of_blocks(self) -> CipherContext:
        return Cipher(algorithms.AES(self._key), modes.ECB()).encryptor()
