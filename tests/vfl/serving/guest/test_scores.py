"""Served scores and reasons are those of `vfl predict`, to the last bit."""

import numpy as np
import pytest

from tests.jobs import HIDDEN, PAIR, STACK, claims, mixed_customers, with_keys
from tests.running import run
from tests.serving import applicants, as_replies, small_job
from tests.stacked import crossed
from tests.stored.jobs import FORMAT1, sample_job

EARLY = {"guest_only_trees": 0}
FALLBACK = {"unmatched": "guest_only"}
NAMES = {"host1": {"disclose": True}}
full = pytest.mark.full


def with_classes(count):
    frame = mixed_customers(900)
    rank = (frame.x0 + frame.x3 + frame.y).rank(pct=True)
    return frame.assign(y=[f"k{at}" for at in np.ceil(rank * count).astype(int)])


def with_amounts():
    frame = mixed_customers(500)
    return frame.assign(y=frame.x0 + 2 * frame.x3 + 0.123)


def with_first_gaps():
    """Of the guest's x0 and the host's x3, only rows that validate lack a value."""
    frame = mixed_customers(500)
    return frame.assign(
        x0=frame.x0.mask(frame.index % 15 == 0), x3=frame.x3.mask(frame.index % 10 == 0)
    )


def job_of(protocol, hosts, frame=None, parties=None, **keys):
    return with_keys(small_job(protocol, hosts, frame, **keys), **parties or {})


def with_loans(protocol):
    """Neighbouring rows have one customer."""
    frame = claims(500, rate=2).assign(
        customer=lambda rows: rows.id[rows.index // 9 * 9].to_numpy()
    )
    keys = {"bank": {"join": "customer", "offset": "exposure"}}
    return job_of(
        protocol, [["x4", "x5"]], frame, keys, params={"objective": "poisson"}, **FALLBACK
    )


def with_multipliers():
    frame = crossed(3000)
    job = job_of(STACK, 2, frame, NAMES, params={"objective": "regression", "n_estimators": 8})
    return with_keys(job, bank={"predict": job["parties"]["bank"]["predict"][:60]})


CASES = {
    "hetero_lr, masks, names": (
        lambda: job_of("hetero_lr", 2, None, NAMES, scorecard=True, **FALLBACK),
        (),
    ),
    "secureboost, two hosts": (
        lambda: job_of("secureboost", 2, None, NAMES, params=EARLY, scorecard=True, **FALLBACK),
        (),
    ),
    "hidden, names": (lambda: job_of(HIDDEN[1], 1, with_first_gaps(), NAMES, params=EARLY), ()),
    "stackboost, names": (
        lambda: job_of(STACK, 2, with_first_gaps(), NAMES, scorecard=True, **FALLBACK),
        (),
    ),
    "stackboost, classes": (
        lambda: job_of(STACK, 2, with_classes(3), NAMES, params={"objective": "multiclass"}),
        pytest.mark.long,
    ),
    "stackboost, multipliers": (with_multipliers, full),
    "stackboost, a host without trees": (
        lambda: job_of(STACK, 1, mixed_customers(70), NAMES),
        full,
    ),
    "nine classes": (
        lambda: job_of(
            "vf2boost", 1, with_classes(9), params={"objective": "multiclass", "n_estimators": 2}
        ),
        (),
    ),
    "linear classes, masks, names": (
        lambda: job_of("vflwc", 2, with_classes(3), NAMES, params={"objective": "multiclass"}),
        (),
    ),
    "counts, offset, join": (lambda: with_loans("vflwc"), ()),
    "trees, offset, join": (lambda: with_loans("vf2boost"), full),
    "linear regression": (
        lambda: job_of("hetero_lr", 2, with_amounts(), params={"objective": "regression"}),
        full,
    ),
    "no coordinator": (lambda: job_of(PAIR, 1), full),
    "vflwc, three hosts": (lambda: job_of("vflwc", 3), full),
    "hidden, two hosts": (lambda: job_of(HIDDEN[0], 2, params=EARLY, **FALLBACK), full),
    "trees, regression": (
        lambda: job_of("vf2boost", 1, with_amounts(), params={"objective": "regression"}),
        full,
    ),
    "a host without splits": (lambda: job_of("vf2boost", 1, params={"n_estimators": 1}), full),
    "a guest without columns": (
        lambda: job_of("secureboost", [[f"x{at}" for at in range(6)]], **FALLBACK),
        full,
    ),
    "on Dask": (
        lambda: job_of("vflwc", 2, None, {"host1": {"engine": {"name": "dask", "workers": 1}}}),
        full,
    ),
}


@pytest.mark.parametrize("case", [pytest.param(name, marks=CASES[name][1]) for name in CASES])
def test_batches_and_single_rows_score_as_in_predict(folder, services, case):
    job = CASES[case][0]()
    # Each run on Dask starts a cluster, and gives the same scores as one without.
    local = with_keys(job, host1={"engine": None})
    model = run(local, folder()).out
    expected = as_replies(run(job, folder(), model=model, reasons=3).scores)
    assert {row["matched"] for row in expected} == {True, False}
    client, rows = (
        services(job, model, by_command="Dask" in case).start_all().client,
        applicants(job),
    )

    assert client.score(rows, reasons=3) == expected
    assert [client.score([row], reasons=3)[0] for row in rows] == expected
    without = as_replies(run(local, folder(), model=model).scores)
    assert client.score([*rows[::-1], *rows[:5]]) == [*without[::-1], *without[:5]]


@pytest.mark.parametrize("protocol", ["hetero_lr", "secureboost"])
def test_models_of_the_first_format(folder, services, protocol):
    job, stored = sample_job(protocol), FORMAT1 / protocol
    expected = {row["id"]: row for row in as_replies(run(job, folder(), model=stored).scores)}
    client, rows = services(job, stored).start_all().client, applicants(job)
    assert client.score(rows) == [expected[str(row["id"])] for row in rows]
    status, reply = client.post({"rows": rows, "reasons": 2})
    if protocol == "secureboost":
        assert status == 422
        assert "Train it anew" in reply["detail"][0]["msg"]
    else:
        assert any(row["reasons"] for row in reply["rows"])
