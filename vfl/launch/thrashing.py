"""Tells when a container has run out of memory although the kernel does not kill it.

At its limit, a container can still give up the pages of its own code, and then reads them back at
once. The kernel counts that as progress, so the program may crawl for ever.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

# Too little to hold the code of Python and numpy.
_LEAST_CACHE = 8 << 20
_FAULTS_A_SECOND = 50
_SECONDS = 5


def comes_to_thrash(samples: Iterable[dict[str, Any]]) -> bool:
    """Reads Docker's statistics, which come once a second, until they show it or end."""
    # Both versions of cgroups have these counters. A stopped container has none.
    counters = (sample.get("memory_stats", {}).get("stats") or {} for sample in samples)
    seconds = 0
    for before, now in pairwise(counters):
        cache = now.get("active_file", 0) + now.get("inactive_file", 0)
        faults = now.get("pgmajfault", 0) - before.get("pgmajfault", 0)
        seconds = seconds + 1 if cache < _LEAST_CACHE and faults >= _FAULTS_A_SECOND else 0
        if seconds == _SECONDS:
            return True
    return False
