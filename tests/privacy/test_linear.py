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


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    frame = customers(400, 6, intercept=-1)
    job = split_job(frame, "hetero_lr", 2, backend="plain", params={"scale_pos_weight": 2.3})
    return run(job | {"validation_fraction": 0}, tmp_path_factory.mktemp("train"))


def test_a_search_tells_hosts_its_scales_only_to_a_power_of_two(searched):
    def told(name):
        return [json.loads(each) for each in payloads(searched, "bank", "host1", name)]

    [(penalty, _, _)], numbers = told("scales"), [n for each in told("units") for n in each]
    numbers += [n for _, unit, curvatures in told("stride") for n in (unit, *curvatures)]
    assert all(math.log2(each).is_integer() for each in (*numbers, round(400 * penalty, 9)))


def test_the_guest_sees_only_the_hosts_rough_sum_and_only_in_late_rounds(searched):
    first, second = (
        np.array(
            [np.frombuffer(each, "<i8") for each in payloads(searched, host, "bank", "grid scores")]
        )
        for host in ("host1", "host2")
    )
    assert 1 < len(first) <= searched.report["iterations"] - 2
    assert len(np.unique(first + second)) < 100
    # Each mask is new, or the difference of two rounds would show one host's step.
    assert np.median(np.abs(1.0 * first)) > 2**60 < np.median(np.abs(1.0 * np.diff(first, axis=0)))


def test_the_rough_scores_count_toward_exposure(tmp_path):
    """One score cannot give both of a host's columns away."""
    frame = customers(1000, 3).assign(x2=lambda it: 1 * (it.x2 > 1.5))
    frame["y"] = 1 * (
        frame.x1 + 3 * frame.x2 - 3 + np.random.default_rng(1).logistic(size=1000) > 0
    )
    done = run(split_job(frame, "hetero_lr", [["x1", "x2"]], backend="plain"), tmp_path)
    assert sum(done.report["exposure"]["columns"]["host1"]["r2"].values()) > 1.5
