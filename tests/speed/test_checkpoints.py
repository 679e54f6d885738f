"""The time spent on checkpoints, as a run gets longer."""

import time

import pytest

from tests.jobs import customers, split_job
from tests.running import run
from vfl.model.checkpoints import Checkpoints

pytestmark = pytest.mark.long


def test_ten_times_the_trees(folder, monkeypatch, ratios):
    spent, save = [], Checkpoints.save

    def timed(*arguments):
        # The parties are threads here, and the clock would count their turns too.
        start = time.thread_time()
        save(*arguments)
        spent.append(time.thread_time() - start)

    def seconds(trees):
        spent.clear()
        params = {"n_estimators": trees, "learning_rate": 0.01}
        run(split_job(customers(), "secureboost", backend="plain", params=params), folder())
        assert len(spent) == 2 * trees
        return sum(spent)

    monkeypatch.setattr(Checkpoints, "save", timed)
    short, long = seconds(100), seconds(1000)
    note = f"{short:.2f} s for 100 trees, {long:.2f} s for 1,000"
    ratios("15 times the checkpoints of 100 trees against 1,000", 15 * short / long, 1, note)
