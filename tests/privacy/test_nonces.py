"""Runs that keep their nonces, and have a new key for each round or tree."""

import numpy as np
import pytest

from tests.jobs import HIDDEN, PAIR, customers, rounds, split_job
from tests.privacy.nonce_audit import audit
from tests.privacy.wire import bare_name, declared_bound, payloads
from tests.running import run
from vfl import RunError
from vfl.data import shards
from vfl.linear.features import RESIDUAL_BOUND
from vfl.role import round_keys

BATCHES = {"epochs": 3, "optimizer": "sgd", "batch_size": 100}
TREES = {"n_estimators": 3, "max_depth": 3, "max_bin": 8, "guest_only_trees": 0}
# The protocol, the hosts, the parameters, and what the rows have.
CASES = {
    "hetero_lr": ("hetero_lr", 1, {"epochs": 3}, ""),
    "hetero_lr, two hosts, batches and weights": ("hetero_lr", 2, BATCHES, "weights"),
    "no coordinator, batches": (PAIR, 1, BATCHES, ""),
    "no coordinator, weights": (PAIR, 1, {"epochs": 3}, "weights"),
    "vflwc, two hosts and batches": ("vflwc", 2, BATCHES, ""),
    "secureboost, classes": ("secureboost", 1, TREES | {"objective": "multiclass"}, "classes"),
    "secureboost, samples": (
        "secureboost",
        1,
        TREES | {"subsample": 0.7, "colsample_bytree": 0.7},
        "",
    ),
    "vf2boost, two hosts": ("vf2boost", 2, TREES, ""),
    "vf2boost, goss": ("vf2boost", 1, TREES | {"goss": True}, ""),
    "hidden partitions, goss": (HIDDEN[1], 2, TREES | {"goss": True, "guest_only_trees": 1}, ""),
}


@pytest.fixture
def renewing(monkeypatch):
    """Small jobs keep their nonces too, in several shards."""
    monkeypatch.setattr(round_keys, "MIN_ROWS_TO_RENEW", 1)
    monkeypatch.setattr(shards, "ROWS", 90)


def job_of(case):
    protocol, hosts, params, has = CASES[case]
    frame = customers(400, 6)
    if has == "weights":
        frame["w"] = 1 + np.arange(400) % 3
    if has == "classes":
        frame["y"] += frame.x4 > 0
    keys = {"backend": {"max_bits": 40}, "accept_label_leakage": True}
    return split_job(frame, protocol, hosts, params=params, **keys)


@pytest.mark.parametrize("case", CASES)
def test_no_key_serves_a_row_twice_and_the_scores_stay(folder, secret_keys, renewing, case):
    done = run(job_of(case), folder())
    found = audit(done.messages, secret_keys)
    found.require_no_nonce_twice()
    pairs = "n_estimators" in CASES[case][2]
    sizes = sorted(size for sizes in found.sizes.values() for size in sizes)
    # Each holder's first key takes whole ciphertexts, and all others bare ones.
    whole = 2 if CASES[case][0] == PAIR else 1
    assert sizes[-whole:] == [66 + 33 * pairs] * whole
    assert set(sizes[:-whole]) == {33 + 33 * pairs}
    if case == "vf2boost, two hosts":
        assert done.report["optimistic_splits"]["rolled_back"] > 0

    plain = run(job_of(case) | {"backend": "plain"}, folder())
    assert done.scores_file.read_bytes() == plain.scores_file.read_bytes()


def test_a_large_job_renews_its_key_by_itself_across_the_chunks_of_a_shard(folder, secret_keys):
    job = split_job(customers(5500), "vf2boost", params=TREES, backend={"max_bits": 40})
    done = run(job, folder())
    assert len(payloads(done, "bank", "host1", "1/gradients")) > 1
    found = audit(done.messages, secret_keys)
    found.require_no_nonce_twice()
    assert list(found.sizes.values()) == [{99}, {66}, {66}]


@pytest.mark.parametrize(
    ("rows", "backend"), [(3700, "elgamal"), (4000, "twisted-elgamal"), (4000, "plain")]
)
def test_a_small_job_and_other_backends_have_one_key(tmp_path, rows, backend):
    job = split_job(customers(rows), "vflwc", params=rounds("vflwc", 2), backend=backend)
    assert len(payloads(run(job, tmp_path), "bank", "host1", "key")) == 1


@pytest.mark.parametrize("case", ["hetero_lr", "no coordinator, batches", "vf2boost, two hosts"])
def test_a_resumed_run_has_new_keys_and_new_nonces(folder, secret_keys, renewing, case):
    """It is cut off in its last round, which has been sent in part and is then sent again."""
    job, out, before = job_of(case), folder(), []

    def cut_off(sender, receiver, packet):
        if packet.name in ("2/opened", "2/candidates"):
            raise RunError("The link is cut.")
        before.append((sender, receiver, packet))
        return packet

    with pytest.raises(RunError):
        run(job, out, alter=cut_off)
    resumed = run(job, out, resume=True)
    assert not any(packet.name.startswith("0/") for *_, packet in resumed.messages)
    first, second = audit(before, secret_keys), audit(resumed.messages, secret_keys)
    second.require_no_nonce_twice()
    for part in (0, 1):
        assert {row[part] for row in first.rows}.isdisjoint(row[part] for row in second.rows)
    plain = run(job | {"backend": "plain"}, folder())
    assert resumed.scores_file.read_bytes() == plain.scores_file.read_bytes()


def test_bare_residuals_tell_only_the_public_bound(tmp_path, renewing):
    sent = payloads(run(job_of("hetero_lr"), tmp_path), "bank", "host1", "residuals")
    assert {declared_bound(each) for each in sent} == {RESIDUAL_BOUND}


def test_a_key_that_comes_again_names_its_holder(tmp_path, renewing):
    first = {}

    def repeat_the_key(sender, receiver, packet):
        if bare_name(packet) != "key":
            return packet
        return packet._replace(payload=first.setdefault(receiver, packet.payload))

    with pytest.raises(RunError, match="coordinator sent a key that it has used before"):
        run(job_of("hetero_lr"), tmp_path, alter=repeat_the_key)
