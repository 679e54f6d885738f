"""Benchmarks, as ratios to a peer in the same run. scripts/verify runs them, and CI does not."""

import pytest


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("FASTAHE_THREADS", "1")


@pytest.fixture
def ratios():
    """Prints each ratio beside its goal, and fails at the end if any falls short.

    The goals are those of the IFMA kernel. docs/performance.md says which the portable one misses.
    """
    short = []

    def check(name, ratio, goal, note=""):
        print(f"\n{name}: {ratio:,.2f}× (goal {goal:,}×) {note}", end="")
        if ratio < goal:
            short.append(name)

    yield check
    assert short == []
