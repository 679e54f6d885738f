"""Correlations between two parties' columns, at a cost that does not grow with the rows.

A column of numbers counts as the ranks of its bins, and a category as a 0 or 1 for each of its
most common bins. Each such feature is centred, and its rows are folded into `LENGTH` sums with
random signs that all parties share (Charikar, Chen and Farach-Colton's count sketch). The cosine of
two sketches is their features' correlation: exactly for few rows and for a copy, and otherwise
with a standard error of at most 1/64.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats, Integers
from vfl.data.headcount import Headcount
from vfl.screening.bins import Bins, Codes

LENGTH = 4096
MOST_FEATURES_OF_A_COLUMN = 10
# A sketch is rounded at this root mean square.
_SCALE = 64
LARGEST_ENTRY = _SCALE * math.isqrt(LENGTH)
# With fewer customers for each of its features, the guest could solve for a host's bins.
_ROWS_FOR_A_FEATURE = 8
Signs = NDArray[np.int8]
Sketches = NDArray[np.int16]


def length(rows: int) -> int:
    return min(rows, LENGTH)


def most_guest_features(customers: int) -> int:
    return length(customers) // _ROWS_FOR_A_FEATURE


def product_bound(rows: int) -> int:
    """By Cauchy–Schwarz, with room for the rounding."""
    return length(rows) * (_SCALE + 1) ** 2


def draw_signs(seed: int, rows: int) -> Signs:
    """They are no secret. Unlike NumPy's generators, a hash is the same in every version."""
    stream = hashlib.shake_128(f"vfl sketch {seed}".encode()).digest(rows)
    return np.asarray(1 - 2 * (np.frombuffer(stream, np.int8) & 1), np.int8)


def features_of(bins: Bins) -> Floats:
    """Each feature's value in each bin, centred. A constant column has none."""
    rows, filled = np.array(bins.rows, np.float64), len(bins.rows) - bins.has_gap_bin
    if len(rows) <= 2:
        values = np.eye(len(rows))[1:]
    elif bins.is_categorical:
        values = np.eye(len(rows))[: min(filled, MOST_FEATURES_OF_A_COLUMN)]
    else:
        values = ranks_of(bins.rows, bins.has_gap_bin)[None]
    return np.asarray(values - (values * rows).sum(axis=1, keepdims=True) / rows.sum())


def ranks_of(rows: list[int], has_gap_bin: bool) -> Floats:
    """The middle rank of each bin. A bin of gaps gets the middle of all others."""
    ranks = np.cumsum(rows) - np.array(rows) / 2
    if has_gap_bin and len(rows) > 2:
        ranks[-1] = sum(rows[:-1]) / 2
    return np.asarray(ranks)


def count_exceptions(bins: Bins, codes: Codes, customers: Headcount) -> Integers:
    """For each feature, the customers that differ from its usual value.

    If they are few, then a few times as many products single them out, however many there are in
    all (compressed sensing). So a host compares a feature with at most as many of the guest's.
    """
    rows = np.array(bins.rows)
    if customers.numbers is not None:
        codes, customers = codes[once := customers.once_for_each(codes)], customers.take(once)
        rows = np.bincount(codes)

    def count(is_in: Bits) -> int:
        return rows[is_in].sum() if customers.numbers is None else customers.among(is_in[codes])

    found = [min(count(each != value) for value in set(each)) for each in features_of(bins)]
    return np.array(found, np.int64)


def sketch(bins: Bins, codes: Codes, signs: Signs) -> Sketches:
    """Of the shape (features, length)."""
    size, features = length(len(codes)), features_of(bins)
    places = np.arange(len(codes)) % size
    sums = np.zeros((len(features), size))
    for values, own in zip(features, sums, strict=True):
        own += np.bincount(places, values[codes] * signs)
        own *= _SCALE / max(math.sqrt(np.mean(own**2)), 1e-300)
    return np.rint(sums).astype(np.int16)


def correlations(products: NDArray[np.int64], own: Sketches) -> Floats:
    """`products` has a row for each of some features, and a column for each of the `own`.

    Rounding has changed the others' norms a little, and only their owner knows how.
    """
    norms = np.sqrt(np.sum(own.astype(np.float64) ** 2, axis=1) * own.shape[1]) * _SCALE
    return np.asarray(np.minimum(np.abs(products) / np.maximum(norms, 1), 1))
