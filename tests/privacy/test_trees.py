"""What the parties of a tree protocol keep from each other."""

import json

import numpy as np
import pytest

from tests.jobs import TREES, customers, split_job
from tests.privacy.wire import declared_bound, decrypt, payloads
from tests.running import run

STUMPS = {"n_estimators": 2, "max_depth": 1, "guest_only_trees": 0}


@pytest.fixture(params=TREES)
def candidate_orders(request, folder, secret_keys):
    """Trains anew on each call, and gives each tree's candidates as ranks of their thresholds.

    In a regression H counts the rows on the left, so for one column it grows with the threshold.
    """
    params = STUMPS | {"objective": "regression", "max_bin": 32}
    job = split_job(customers(200, 2), request.param, params=params)

    def train():
        roots = payloads(run(job, folder()), "host1", "bank", "candidates")
        counts = [decrypt(secret_keys[-1], root)[:, 1] for root in roots]
        assert [len(set(each)) for each in counts] == [31, 31]
        return [np.argsort(np.argsort(each)).tolist() for each in counts]

    return train


def test_candidates_come_in_no_order_of_their_thresholds(candidate_orders):
    for ranks in candidate_orders():
        # A uniform order of 31 has about two neighbours side by side.
        assert np.sum(np.abs(np.diff(ranks)) == 1) < 20


def test_each_tree_has_a_new_order_of_candidates(candidate_orders):
    first, second = candidate_orders()
    assert first != second


def test_the_order_of_candidates_does_not_follow_from_the_seed(candidate_orders):
    assert candidate_orders()[0] != candidate_orders()[0]


def test_the_bound_on_gradients_does_not_depend_on_them(tmp_path):
    result = run(split_job(customers(200), "secureboost", params=STUMPS), tmp_path)
    sent = payloads(result, "bank", "host1", "gradients")
    assert [declared_bound(each) for each in sent] == [2**16, 2**16]


def test_the_scale_of_targets_and_weights_stays_with_the_guest(folder, secret_keys):
    """The integers fill the public bound whatever the scale, so nothing about it is sent."""
    frame = customers(200)

    def gradients(scale):
        scaled = frame.assign(y=(frame.x0 + frame.x3) * scale, w=(1 + frame.y) * scale)
        job = split_job(scaled, "secureboost", params=STUMPS | {"objective": "regression"})
        sent, *further_digits = payloads(run(job, folder()), "bank", "host1", "0/gradients")
        assert not further_digits
        return declared_bound(sent), decrypt(secret_keys[-1], sent).tolist()

    assert gradients(1 / 4) == gradients(1 / 64)


def test_a_host_gets_its_shares_of_the_gain_rounded(tmp_path):
    result = run(split_job(customers(), "secureboost", params={"n_estimators": 3}), tmp_path)
    shares = json.loads(payloads(result, "bank", "host1", "importance")[0])
    assert len(shares) > 3
    assert shares == [round(share, 6) for share in shares]


@pytest.mark.parametrize("protocol", TREES)
def test_a_hosts_tickets_do_not_count_the_splits_of_another(tmp_path, protocol):
    params = {"n_estimators": 1, "max_depth": 4, "guest_only_trees": 0, "partitions": "shown"}
    result = run(split_job(customers(600, 6), protocol, 2, params=params), tmp_path)
    for host in ("host1", "host2"):
        orders = map(json.loads, payloads(result, "bank", host, "order"))
        tickets = [order["ticket"] for order in orders if order["kind"] in ("build", "divide")]
        assert result.part(host)["model"]["splits"]
        assert tickets == list(range(1, len(tickets) + 1))
