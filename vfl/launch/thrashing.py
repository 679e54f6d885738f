"""Tells when a container has run out of memory although the kernel does not kill it.

At its limit, a container can still give up the pages of its own code, and then reads them back at
once. The kernel counts that as progress, so the program may crawl for ever.
"""

import threading
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

# A party that is stuck has under 1 MiB of cached files. With 7 MiB it is slow, but finishes.
_LEAST_CACHE = 2 << 20
_FAULTS_A_SECOND = 50
_SECONDS = 5


def comes_to_thrash(samples: Iterable[dict[str, Any]], progress: threading.Event) -> bool:
    """Reads Docker's statistics, which come once a second, until they show it or end.

    A party that keeps setting `progress` is only slow, and may finish.
    """
    # Both versions of cgroups have these counters. A stopped container has none.
    counters = (sample.get("memory_stats", {}).get("stats") or {} for sample in samples)
    seconds = 0
    for before, now in pairwise(counters):
        cache = now.get("active_file", 0) + now.get("inactive_file", 0)
        faults = now.get("pgmajfault", 0) - before.get("pgmajfault", 0)
        starved = cache < _LEAST_CACHE and faults >= _FAULTS_A_SECOND
        seconds = seconds + 1 if starved and not progress.is_set() else 0
        progress.clear()
        if seconds == _SECONDS:
            return True
    return False
