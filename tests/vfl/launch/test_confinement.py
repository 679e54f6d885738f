"""Whether a real container thrashes or is killed depends on the kernel, so these are made up."""

import threading
from itertools import accumulate

import pytest

from vfl.launch.confinement import comes_to_thrash

STARVED, IDLE, READING = (300_000, 6000), (300_000, 0), (200_000_000, 6000)


def samples(seconds):
    """Each second is the bytes of cached files, and the major faults in it."""
    caches, faults = zip(IDLE, *seconds, strict=True)
    for cache, total in zip(caches, accumulate(faults), strict=True):
        counters = {"active_file": 0, "inactive_file": cache, "pgmajfault": total}
        yield {"memory_stats": {"stats": counters}}
    yield {"memory_stats": {}}


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        pytest.param([READING] + [STARVED] * 5, True, id="starved"),
        pytest.param(([STARVED] * 4 + [IDLE]) * 3, False, id="short peaks"),
        pytest.param([(7_000_000, 3000)] * 20, False, id="tight, but enough to finish"),
        pytest.param([READING] * 20, False, id="reading a mapped file"),
        pytest.param([IDLE] * 20, False, id="code cached by another container"),
    ],
)
def test_only_lasting_faults_without_a_cache_are_thrashing(seconds, expected):
    assert comes_to_thrash(samples(seconds), threading.Event()) is expected


@pytest.mark.parametrize(("until", "expected"), [(20, False), (10, True)])
def test_a_starved_party_lives_while_it_reports_progress(until, expected):
    progress = threading.Event()

    def reporting():
        for second, sample in enumerate(samples([STARVED] * 20)):
            if second % 4 == 0 and second <= until:
                progress.set()
            yield sample

    assert comes_to_thrash(reporting(), progress) is expected
