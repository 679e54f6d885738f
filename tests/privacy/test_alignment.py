"""The set intersection shows which ids are shared, and nothing of the files' order."""

import numpy as np
import pytest

from tests.jobs import customers, holdout, split_job
from tests.privacy.wire import payloads, pieces
from tests.running import run

LINKS = {"guest": ("bank", "host1"), "host": ("host1", "bank")}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """One job trained twice, and a prediction."""
    train, validation = holdout(customers(200))
    job = split_job(train, "vflwc", 1, validation, params={"epochs": 1})
    first, second = (run(job, tmp_path_factory.mktemp("train")) for _ in range(2))
    return first, second, run(job, tmp_path_factory.mktemp("predict"), model=first.out)


def blinded_ids(result, role):
    [payload] = payloads(result, *LINKS[role], "ids")
    return pieces(payload, 33)


@pytest.mark.parametrize("role", LINKS)
def test_blinded_ids_travel_sorted(runs, role):
    for result in runs:
        points = blinded_ids(result, role)
        assert len(points) >= 40
        assert points == sorted(points)


def test_matches_travel_sorted(runs):
    for result in runs:
        for payload in payloads(result, "bank", "host1", "matches"):
            positions = np.frombuffer(payload, "<u4").tolist()
            assert len(positions) >= 40
            assert positions == sorted(positions)


@pytest.mark.parametrize("role", LINKS)
def test_each_run_blinds_with_a_new_secret(runs, role):
    points = [point for result in runs for point in blinded_ids(result, role)]
    assert len(set(points)) == len(points)
