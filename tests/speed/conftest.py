"""Benchmarks, as ratios to a peer in the same run. scripts/verify runs them, and CI does not."""

import pytest

from tests.speed.baselines import PATH, Baselines, this_machine
from tests.speed.goals import goal_for


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("FASTAHE_THREADS", "1")


@pytest.fixture
def ratios(request):
    """Prints each ratio, and fails at the end if any has fallen below this machine's baseline.

    A goal is only printed. It is that of goals.py under the ratio's name, unless one is given.
    """
    baselines, fallen = Baselines(PATH, this_machine()), []

    def check(name, ratio, goal=None, note=""):
        key, goal = f"{request.node.name}: {name}", goal or goal_for(name)
        if request.config.getoption("--record"):
            baselines.record(key, ratio)
        baseline = baselines.ratios.get(key)
        against = f"baseline {baseline:,}×" if baseline else f"no baseline for {this_machine()}"
        line = f"{name}: {ratio:,.2f}× ({against}; {ratio / goal:.0%} of the goal of {goal:,}×)"
        print(f"\n{line} {note}", end="")
        if baselines.has_fallen(key, ratio):
            fallen.append(line)

    yield check
    assert fallen == []
