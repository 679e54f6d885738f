"""What the parties of a linear protocol keep from each other."""

import json
import math

import numpy as np
import pytest

from tests.jobs import LOGISTIC, customers, split_job
from tests.privacy.wire import declared_bound, decrypt, payloads
from tests.running import run


@pytest.fixture(scope="module", params=LOGISTIC)
def weighted(request, tmp_path_factory):
    frame = customers(200).assign(w=1 + np.arange(200) % 7)
    frame["hosts_rare_column"] = 1.0 * (np.arange(200) < 6)
    job = split_job(frame, request.param, [["x2", "x3", "hosts_rare_column"]], params={"epochs": 3})
    return run(job, tmp_path_factory.mktemp("train"))


def test_hosts_learn_the_curvature_only_to_a_power_of_two(weighted):
    for payload in payloads(weighted, "bank", "host1", "directive"):
        curvature, _, _ = json.loads(payload)
        assert math.log2(curvature).is_integer()


def test_residuals_tell_no_bound_of_their_own(weighted):
    """VFLwC declares one constant for all data, and HeteroLR with weights declares none."""
    sent = payloads(weighted, "bank", "host1", "residuals")
    expected = {"vflwc": 2**26, "hetero_lr": -1}[weighted.report["protocol"]]
    assert {declared_bound(each) for each in sent} == {expected}


def test_the_report_does_not_name_a_column_that_a_host_dropped(weighted):
    assert "hosts_rare_column" not in json.dumps(
        [weighted.views["bank"], weighted.report["warnings"]]
    )
    assert "hosts_rare_column" in weighted.said("note")


def test_mini_batches_are_the_same_in_every_epoch(tmp_path, secret_keys):
    """The sign of a residual σ(z) − y is the row's label, so the signs identify a batch."""
    params = {"optimizer": "sgd", "epochs": 3, "batch_size": 80, "learning_rate": 0.1}
    result = run(split_job(customers(300), "vflwc", params=params), tmp_path)

    def batches(epoch):
        sent = payloads(result, "bank", "host1", f"{epoch}/residuals")
        return {np.sign(decrypt(secret_keys[-1], each)).tobytes() for each in sent}

    assert len(batches(0)) == 3
    assert batches(0) == batches(1) == batches(2)
