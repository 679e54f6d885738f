"""The whole of StackBoost's training, against SecureBoost with hidden partitions."""

import pytest

from tests.running import ROOT
from tests.speed.stackboost import measure

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("data_dir")]


@pytest.mark.parametrize(
    ("name", "goal", "passes"),
    [("default_credit", 2.5, 3), ("30 + 300 columns", 8, 1), ("a million rows", 5, 1)],
)
def test_training_against_hidden_secureboost(ratios, name, goal, passes):
    ours, theirs, pooled = measure(name, ROOT, passes)
    ratios("time", theirs.seconds / ours.seconds, goal, note=f"{ours.seconds:.1f} s")
    ratios("bytes", theirs.size / ours.size, 5)
    ratios("20 runs of XGBoost against one", 20 * pooled / ours.seconds, 1)
    ratios("2 GiB against the largest party", 2**31 / ours.memory, 1)
