"""Benchmarks, as ratios to a peer in the same run. scripts/verify runs them, and CI does not."""

import json
import time

import coincurve
import numpy as np
import pandas as pd
import pytest

import vfl
from tests.jobs import LOGISTIC, public_frame, split_job
from tests.running import ROOT, figures, start

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("FASTAHE_THREADS", "1")


def seconds_a_round(job, out):
    report = vfl.train(job, out)
    return report["seconds"]["train"] / report["iterations"]


def test_primitives_against_the_fastest_peer():
    result = json.loads(start("bench", "--json").communicate()[0])
    print(json.dumps(result))
    ratios = {
        name: found["ratio"] for name, found in result["elgamal_against_fastest_peer"].items()
    }
    least = {"encrypt": 5, "add": 3, "matrix term": 20, "histogram": 2.5, "decrypt": 10}
    assert {name: ratios[name] for name in least if ratios[name] < least[name]} == {}


@pytest.mark.parametrize("protocol", LOGISTIC)
def test_a_round_on_breast_cancer_against_phe(folder, protocol):
    job = {"protocol": protocol, "dataset": "breast_cancer"}
    ours, theirs = (
        seconds_a_round(job | each, folder())
        for each in ({}, {"backend": "phe", "params": {"epochs": 1}})
    )
    print(f"{protocol}: {ours * 1000:.1f} ms against {theirs:.1f} s, {theirs / ours:.0f}×")
    assert theirs / ours >= 500


def tree_job(data_dir, protocol, trees, rows=None, **keys):
    train, validation, hosts = public_frame(data_dir, "default_credit")
    return split_job(
        train[:rows],
        protocol,
        hosts,
        validation,
        params={"n_estimators": trees, "guest_only_trees": 0} | keys.pop("params", {}),
        **keys,
    )


def test_a_tree_on_default_credit_against_phe(folder, data_dir):
    """phe is timed on 400 of the 24,000 rows. Only its time to encrypt is scaled up, so the ratio
    is a floor.
    """
    report = vfl.train(
        tree_job(
            data_dir, "secureboost", 1, 400, backend="phe", params={"max_depth": 1, "max_bin": 2}
        ),
        folder(),
    )
    [encrypting] = [
        phase["computing"]
        for phase in report["parties"]["bank"]["phases"]
        if phase["phase"] == "train"
    ]
    theirs = encrypting * 24_000 / 400
    for protocol in ("secureboost", "vf2boost"):
        ours = seconds_a_round(tree_job(data_dir, protocol, 10), folder())
        print(
            f"{protocol}: {ours * 1000:.0f} ms against at least {theirs:.0f} s, "
            f"{theirs / ours:.0f}×"
        )
        assert theirs / ours >= 500


@pytest.mark.parametrize(
    ("trees", "keys"),
    [(1, {"backend": "paillier"}), (10, {"network": {"latency": "50ms"}})],
    ids=["paillier", "50ms"],
)
def test_vf2boost_against_secureboost(folder, data_dir, trees, keys):
    plain, tuned = (
        seconds_a_round(tree_job(data_dir, protocol, trees, **keys), folder())
        for protocol in ("secureboost", "vf2boost")
    )
    print(f"{keys}: {plain:.2f} s against {tuned:.2f} s a tree")
    assert tuned < plain


def test_aligning_a_million_ids_against_coincurve(tmp_path):
    """Each side multiplies its own ids and the other's. Both sides' processor time counts."""
    count, random = 1_000_000, np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": random.permutation(count) + 10**17, "x0": 1.0, "x1": 1.0, "y": np.arange(count) % 2}
    )
    report = vfl.train(
        split_job(frame, "secureboost", backend="plain", params={"n_estimators": 1}), tmp_path
    )
    parties = report["parties"].values()
    ours = sum(
        phase["cpu"] for party in parties for phase in party["phases"] if phase["phase"] == "align"
    )

    points, scalar = [coincurve.PrivateKey().public_key for _ in range(20_000)], random.bytes(32)
    started = time.process_time()
    for point in points:
        point.multiply(scalar)
    theirs = (time.process_time() - started) / len(points) * 4 * count
    memory = max(party["peak_memory"] for party in parties)
    print(f"{ours:.1f} s against {theirs:.1f} s, {theirs / ours:.1f}×, in {memory / 2**20:.0f} MiB")
    assert (theirs / ours >= 3, memory < 2**30) == (True, True)


@pytest.mark.parametrize(
    "name", ["federated_averaging", "vertical_regression", "encrypted_scoring"]
)
def test_unchanged_programs_against_phe(name):
    """Whole processes, with start-up. Ours runs once beforehand, to fill the table cache."""

    def timed(*runner):
        started = time.perf_counter()
        return figures(
            *runner, ROOT / "examples" / "phe" / f"{name}.py"
        ), time.perf_counter() - started

    timed("-m", "fastahe", "run")
    (ours, our_seconds), (theirs, their_seconds) = timed("-m", "fastahe", "run"), timed()
    print(
        f"{name}: {our_seconds:.2f} s against {their_seconds:.0f} s, "
        f"{their_seconds / our_seconds:.0f}×",
        ours,
        theirs,
    )
    assert ours == pytest.approx(theirs, rel=5e-4)
    assert their_seconds / our_seconds >= 100
