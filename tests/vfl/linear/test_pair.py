"""HeteroLR without a coordinator."""

import errno
import json
import re

import numpy as np
import pytest

from tests.jobs import PAIR, consenting, customers, features, holdout, split_job, write_job
from tests.ports import free_port
from tests.running import command, finish, run, start
from vfl import InputError, RunError
from vfl.data import shards
from vfl.estimators import VerticalLogisticRegression
from vfl.transport.frames import Type


def job_of(protocol, weights=False, **params):
    frame = customers(500, 6)
    if weights:
        frame["w"] = np.random.default_rng(0).choice([0, 0.5, 1, 7], 500)
    train, validation = holdout(frame)
    return split_job(train, protocol, 1, validation, params={"epochs": 4} | params)


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("params", [{}, {"batch_size": 130, "optimizer": "adam"}], ids=str)
def test_the_scores_are_those_with_a_coordinator(folder, monkeypatch, weights, params):
    monkeypatch.setattr(shards, "ROWS", 150)
    pair, trio = (run(job_of(each, weights, **params), folder()) for each in (PAIR, "hetero_lr"))
    assert pair.scores_file.read_bytes() == trio.scores_file.read_bytes()
    assert pair.report["history"] == trio.report["history"]
    assert list(pair.report["parties"]) == ["bank", "host1"]
    # What the rounds send in the clear is a few numbers, and nothing for a row.
    clear = [
        packet
        for *_, packet in pair.messages
        if "/" in packet.name and packet.type not in (Type.CIPHERTEXT, Type.OPENING)
    ]
    assert {packet.name.partition("/")[2] for packet in clear} == {"product", "directive"}
    assert max(len(packet.payload) for packet in clear) < 40


def test_no_party_is_sent_a_row_under_its_own_key(tmp_path):
    """A ciphertext names its key by a fingerprint, and so does a request to open."""
    done = run(job_of(PAIR, weights=True), tmp_path)
    for name in ("bank", "host1"):
        received = [packet for _, receiver, packet in done.messages if receiver == name]
        own = {each.payload[6:22] for each in received if each.name.endswith("opening")}
        rows = {each.payload[6:22] for each in received if each.type is Type.CIPHERTEXT}
        assert (len(own), len(rows), own & rows) == (1, 1, set())


def test_it_resumes_and_predicts(folder):
    job, out = job_of(PAIR, weights=True, epochs=6), folder()
    expected = run(job, folder()).scores_file.read_bytes()

    def fail(name, event):
        if (name, event.get("round")) == ("bank", 3):
            raise OSError(errno.EIO, "the test pulls the plug")

    with pytest.raises(RunError):
        run(job, out, watch=fail)
    assert run(job, out, resume=True).scores_file.read_bytes() == expected
    assert run(job, folder(), model=out).scores_file.read_bytes() == expected


def test_more_hosts_or_a_coordinator_are_refused_with_the_reason(tmp_path):
    job = split_job(customers(100, 6), "hetero_lr", 2, coordinator=False)
    dealt = {
        "protocol": "hetero_lr",
        "coordinator": False,
        "dataset": {"name": "synthetic", "hosts": 3},
    }
    for each in (job, dealt):
        with pytest.raises(InputError, match=r"one host only.*under the guest's key"):
            run(each, tmp_path)
    job = job_of(PAIR)
    job["parties"]["notary"] = {"role": "coordinator"}
    with pytest.raises(InputError, match="notary is a coordinator, but `coordinator` is false"):
        run(job, tmp_path)


def test_an_estimator_needs_no_coordinator():
    frame = customers(300)
    model = VerticalLogisticRegression(epochs=3, coordinator=False).fit(features(frame), frame.y)
    assert list(model.report_["parties"]) == ["guest", "host1"]


@pytest.mark.full
def test_in_a_deployment_each_report_has_its_own_risk_and_all_that_everyone_learns(tmp_path):
    job = job_of(PAIR, batch_size=80)
    expected = run(job, tmp_path / "together").scores_file.read_bytes()
    job["parties"]["bank"]["address"] = f"127.0.0.1:{free_port()}"
    path = write_job(consenting(job), tmp_path)
    parties = {
        name: start("party", path, "--name", name, "--out", tmp_path / name)
        for name in job["parties"]
    }
    printed = {name: finish(party) for name, party in parties.items()}
    bank, host = (json.loads((tmp_path / name / "report.json").read_text()) for name in parties)
    assert (tmp_path / "bank/bank/scores.csv").read_bytes() == expected

    assert (list(bank["exposure"]), list(host["exposure"])) == (["labels"], ["columns"])
    assert not re.search(r"\bx5\b", json.dumps(bank))
    assert "x5" in host["exposure"]["columns"]["host1"]["r2"]
    assert list(bank["learns"]) == ["bank", "host1"]
    assert bank["learns"] == host["learns"]
    for name, view in (("bank", bank), ("host1", host)):
        [[entry]] = (section.values() for section in view["exposure"].values())
        page = (tmp_path / name / "report.html").read_text()
        assert all(entry["finding"] in text for text in (printed[name], page))
        assert "<h3>bank</h3>" in page
        assert "<h3>host1</h3>" in page
        endangered = "its gradients say much" in " ".join(view["warnings"])
        assert endangered == ("its gradients say much" in printed[name]) == (name == "bank")


@pytest.mark.full
@pytest.mark.parametrize(
    ("protocol", "setting", "key"),
    [
        ("secureboost", "params.partitions=hidden", "params.partitions"),
        ("hetero_lr", "coordinator=false", "coordinator"),
    ],
)
def test_a_party_that_lacks_a_key_stops_everyone_and_names_it(tmp_path, protocol, setting, key):
    job = split_job(customers(), protocol)
    job["parties"]["bank"]["address"] = f"127.0.0.1:{free_port()}"
    path = write_job(consenting(job), tmp_path)
    notary = f"parties.notary={{role: coordinator, address: '127.0.0.1:{free_port()}'}}"
    other = notary if protocol == "hetero_lr" else "seed=0"
    host = start("party", path, "--name", "host1", "--set", other, "--out", tmp_path / "out")
    guest = command(
        "party", path, "--name", "bank", "--set", setting, "--out", tmp_path / "out", status=2
    )
    assert all(f"`{key}`" in text for text in (guest, finish(host, 2)))
