"""Times one library in a process of its own, and checks every result."""

import json
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from vfl.bench.libraries import LIBRARIES, Integers, Library

_FEATURES, _BINS = 16, 32


class Stopwatch:
    def __init__(self, library: Library, seconds: float) -> None:
        self._library, self._seconds = library, seconds
        self.microseconds: dict[str, float] = {}

    def time(
        self, name: str, elements: int, setup: Callable[[], Callable[[], Any]], expected: Integers
    ) -> None:
        """Keeps the best of at least three calls. `setup` runs before each, off the clock."""
        best, spent, calls = math.inf, 0.0, 0
        while calls < 3 or spent < self._seconds:
            outer = time.perf_counter()
            call, start = setup(), time.perf_counter()
            result = call()
            best, calls = min(best, time.perf_counter() - start), calls + 1
            spent += time.perf_counter() - outer
        found = result if name.startswith("decrypt") else self._library.decrypt(result)
        if not np.array_equal(np.ravel(found), expected.ravel()):
            raise AssertionError(f"{name} gave a wrong result")
        self.microseconds[name] = best / elements * 1e6


def measure(name: str, seconds: float) -> dict[str, float]:
    entry, random = LIBRARIES[name], np.random.default_rng(0)
    library, n = entry.make(), entry.rows
    watch = Stopwatch(library, seconds)
    # Small, so that sums fit every library's range and are quick to check.
    small = min(100, entry.largest // 2)
    values = random.integers(-small, small, n)
    wide = values * min(600, entry.largest // small)
    full = random.integers(1 - entry.largest, entry.largest, entry.decryptions)

    watch.time("encrypt", n, lambda: partial(library.encrypt, wide), wide)
    a, b = library.encrypt(values), library.encrypt(values[::-1].copy())
    watch.time("add", n, lambda: partial(library.add, a, b), values + values[::-1])
    weights = random.integers(0, 4096, (_FEATURES, n)) - 2048 * library.signed_weights
    with suppress(NotImplementedError):
        product = library.matmul(weights, a)
        watch.time("matrix term", weights.size, lambda: product, weights @ values)

    pairs = random.integers(-100, 100, (n, 2))
    flat = random.integers(0, _BINS, (n, _FEATURES)).astype(np.int8)
    skewed = np.minimum(random.geometric(0.2, flat.shape) - 1, _BINS - 1).astype(np.int8)
    for title, bins in ("histogram", flat), ("skewed histogram", skewed):
        expected = np.array(
            [[pairs[column == each].sum(axis=0) for each in range(_BINS)] for column in bins.T]
        )
        with suppress(NotImplementedError):
            call = library.histogram(pairs, bins, _BINS)
            watch.time(title, bins.size, partial(lambda same: same, call), expected)

    encrypted = library.encrypt(full)
    watch.time("decrypt", len(full), lambda: partial(library.decrypt, encrypted), full)
    watch.time(
        "serialise and load",
        n,
        lambda: partial(library.round_trip, library.encrypt(values)),
        values,
    )
    return watch.microseconds


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        # Not every peer has a setting for its threads.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["FASTAHE_THREADS"] = "1"
    print("\n" + json.dumps({"microseconds": measure(sys.argv[1], float(sys.argv[2]))}))
