"""Counting a scorecard's bands shows neither side anything new."""

import json

import numpy as np
import pytest

from tests.jobs import HIDDEN, STACK, TREES, mixed_customers, split_job
from tests.privacy.wire import payloads
from tests.running import run


def stumps_job(protocol, **keys):
    params = {"n_estimators": 12, "max_depth": 1}
    return split_job(mixed_customers(), protocol, params=params, backend="plain", **keys)


@pytest.mark.parametrize("protocol", [TREES[0], HIDDEN[0]])
def test_the_band_of_a_row_follows_from_the_sides_that_the_guest_was_told(tmp_path, protocol):
    done = run(stumps_job(protocol, scorecard=True), tmp_path)
    [layouts], rows = payloads(done, "host1", "bank", "bands"), done.report["rows"]["train"]
    sides = [
        np.unpackbits(np.frombuffer(each, np.uint8), count=rows).astype(bool).tolist()
        for each in payloads(done, "host1", "bank", "sides")
    ]
    told = payloads(done, "host1", "bank", "bands of rows")
    for (_, splits, bands), of_rows in zip(json.loads(layouts), told, strict=True):
        derived = [bands.index([sides[split][row] for split in splits]) for row in range(rows)]
        assert np.frombuffer(of_rows, "<u2").tolist() == derived


def test_a_host_of_stackboost_tells_only_the_levels_of_its_bands(folder):
    without, with_card = (
        [(sender, packet.name) for sender, _, packet in run(job, folder()).messages]
        for job in (stumps_job(STACK), stumps_job(STACK, scorecard=True))
    )
    assert sorted(with_card) == sorted([*without, ("host1", "bands")])
