"""How far two samples differ, and whether chance can explain it."""

from collections.abc import Sequence
from math import exp, lgamma

import numpy as np

# From here a shift is usually called moderate, and from the second figure large.
MODERATE_PSI = 0.1
LARGE_PSI = 0.25


def psi(before: Sequence[int], now: Sequence[int]) -> float:
    """The population stability index of two samples' counts in the same bins.

    Each sample gets one more row, spread as both together are, so that an empty bin is finite.
    """
    counts = np.array([before, now], np.float64)
    counts = counts[:, counts.any(axis=0)]
    counts += counts.sum(axis=0) / counts.sum()
    p, q = counts / counts.sum(axis=1, keepdims=True)
    return float(np.sum((q - p) * np.log(q / p)))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def chance_of_rise(a: int, m: int, b: int, n: int) -> float:
    """The chance that one population gives a of m rows, and then as many as b of n.

    It bounds Fisher's one-sided test from above, so it holds for a single row too. The terms of
    that test's tail fall ever faster, which puts their sum below a geometric series.
    """
    if b * m <= a * n:
        return 1.0
    first = exp(_log_choose(m, a) + _log_choose(n, b) - _log_choose(m + n, a + b))
    ratio = a * (n - b) / ((b + 1) * (m - a + 1))
    return min(1.0, first / (1 - ratio))


def _chance_of_difference(samples: Sequence[Sequence[int]], now: Sequence[int], at: slice) -> float:
    b, n = sum(now[at]), sum(now)
    earlier = [(sum(counts[at]), sum(counts)) for counts in samples]
    rise = max(chance_of_rise(a, m, b, n) for a, m in earlier)
    fall = max(chance_of_rise(b, n, a, m) for a, m in earlier)
    return 2 * min(rise, fall)


def chance_of_shift(samples: Sequence[Sequence[int]], now: Sequence[int], ordered: bool) -> float:
    """The chance that some bin, or some run of ordered bins, gains or loses this much.

    It must gain against all the earlier samples, or lose against all, so no mixture of them is a
    shift. Bonferroni's factor pays for the many tries.
    """
    runs = [
        slice(start, stop)
        for start in range(len(now))
        for stop in (range(start + 1, len(now) + 1) if ordered else [start + 1])
    ]
    return min(1.0, len(runs) * min(_chance_of_difference(samples, now, run) for run in runs))
