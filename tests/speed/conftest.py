"""Benchmarks, as ratios to a peer in the same run. scripts/verify runs them, and CI does not."""

import pytest

import fastahe
from tests.speed.goals import goal_for


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("FASTAHE_THREADS", "1")


@pytest.fixture
def ratios():
    """Prints each ratio beside its goal, and fails at the end if any falls short.

    The goal is the entry of goals.py under the ratio's name, unless the caller gives one.
    """
    short = []

    def check(name, ratio, goal=None, note=""):
        if goal is None:
            goal = goal_for(name)
        line = f"{name}: {ratio:,.2f}× (goal {goal:,}× on {fastahe.kernel()})"
        print(f"\n{line} {note}", end="")
        if ratio < goal:
            short.append(line)

    yield check
    assert short == []
