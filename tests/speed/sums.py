"""Prints the nanoseconds for each entry of some encrypted sums, by the public interface alone."""

import json
import timeit

import numpy as np

import fastahe

ROWS, COLUMNS = 65_536, 60


def main():
    random, (pk, sk) = np.random.default_rng(0), fastahe.generate_keys()
    values = random.integers(-100, 100, (ROWS, 2))
    pairs, singles = pk.encrypt(values, bound=100, lanes=True), pk.encrypt(values[:, 0])
    bins = random.integers(0, 32, (ROWS, COLUMNS), np.uint8)
    flags = (random.random((ROWS, COLUMNS)) < 1 / 3).astype(np.uint8)
    weights = fastahe.encode(flags.T.copy(), bound=1)
    assert np.array_equal(sk.decrypt(weights @ singles), flags.T @ values[:, 0])
    calls = {
        "histogram, 32 bins": lambda: pairs.bucket_sum(bins, 32),
        "histogram, 0/1": lambda: pairs.bucket_sum(flags, 2),
        "matrix product, 0/1": lambda: weights @ singles,
    }
    best = {name: min(timeit.repeat(call, number=1, repeat=5)) for name, call in calls.items()}
    print(json.dumps({name: seconds / bins.size * 1e9 for name, seconds in best.items()}))


if __name__ == "__main__":
    main()
