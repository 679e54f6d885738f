"""`vfl train` and `vfl predict`, with every party a process."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vfl
from tests.jobs import customers, holdout, split_job, write_job
from tests.running import ROOT, children_of, command, finish, start, wait_until

QUICKSTART = ROOT / "configs" / "quickstart.yaml"


def test_the_quickstart_writes_what_the_interface_promises(tmp_path):
    printed = command("train", QUICKSTART, cwd=tmp_path, FASTAHE_CACHE=str(tmp_path / "cache"))
    [out] = (tmp_path / "runs").iterdir()
    report = json.loads((out / "report.json").read_text())
    assert (report["format"], report["protocol"], report["backend"], report["iterations"]) == (
        1,
        "stackboost",
        "elgamal",
        2,
    )
    assert (report["rows"]["train"], report["rows"]["validation"]) == (455, 114)
    assert set(report["metrics"]["guest_only"]) == {"auc", "accuracy", "ks", "logloss"}
    assert f"{report['metrics']['validation']['auc']:.4f}" in printed
    assert report["metrics"]["validation"]["auc"] > 0.97
    assert (report["warnings"], "warning" in printed) == ([], False)
    # On a terminal, a bar takes the place of the lines of progress.
    assert len([line for line in printed.splitlines() if "Z stage " not in line]) <= 13
    assert printed.count("Exposure: ") == 2
    sizes = report["bytes"]
    assert sum(sizes["rounds"]) == sizes["train"] < sizes["total"] == sum(sizes["links"].values())
    assert 0 < report["seconds"]["train"] < report["seconds"]["total"]
    assert list(pd.read_csv(out / "guest" / "scores.csv")) == [
        "id",
        "matched",
        "score",
        "prediction",
    ]
    assert (out / "host1" / "model.json").exists()
    assert (out / "report.html").exists()

    before = (out / "guest" / "model.json").read_bytes()
    assert "earlier run" in command("train", QUICKSTART, "--out", out, status=2)
    assert (out / "guest" / "model.json").read_bytes() == before


@pytest.mark.full
def test_python_trains_on_frames_and_new_processes_repeat_the_scores(tmp_path):
    frame = customers(300, 6)
    frame["y"] = pd.cut(frame.x0 + frame.x5, 3, labels=["=low()", "mid", "high"]).astype(str)
    frame.loc[0, "id"] = "=HYPERLINK(1)"
    train, validation = holdout(frame)
    job = split_job(
        train, "vf2boost", 2, validation, params={"objective": "multiclass", "n_estimators": 3}
    )
    assert vfl.train(job, tmp_path / "model")["metrics"]["validation"]["accuracy"] > 0.7
    for party in job["parties"].values():
        party["predict"] = (
            party.get("predict", party["data"]).iloc[::-1, ::-1].drop(columns="y", errors="ignore")
        )
    scores = vfl.predict(job, tmp_path / "model", tmp_path / "scores")
    written = (tmp_path / "scores" / "bank" / "scores.csv").read_text()
    assert written == (tmp_path / "model" / "bank" / "scores.csv").read_text()
    assert list(scores) == [
        "id",
        "matched",
        "score_=low()",
        "score_high",
        "score_mid",
        "prediction",
    ]
    assert np.allclose(scores.filter(like="score_").sum(axis=1), 1)
    assert (scores.id[0], set(scores.prediction)) == ("=HYPERLINK(1)", {"=low()", "mid", "high"})
    assert "\n'=HYPERLINK(1)," in written
    assert ",=" not in written


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("parties.host1.data=gone.csv", "gone.csv does not exist"),
        ("parties.bank.label=z", "no column 'z'"),
        ("backend=elgamel", "'elgamal'?"),
        ("backend.table_bits=99", "table_bits"),
    ],
)
def test_wrong_input_gets_one_error_and_status_2(tmp_path, setting, words):
    path = write_job(split_job(customers(), "hetero_lr"), tmp_path)
    printed = command("train", path, "--set", setting, "--out", tmp_path / "out", status=2)
    assert printed.count("error:") == 1
    assert words in printed


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@pytest.mark.full
@pytest.mark.skipif(not Path("/proc").exists(), reason="reads /proc")
@pytest.mark.parametrize(
    ("victim", "how", "status", "words"),
    [
        (None, signal.SIGINT, 130, "all parties have stopped"),
        (None, signal.SIGKILL, -9, ""),
        ("host1", signal.SIGKILL, 1, "host1 was killed"),
    ],
)
def test_no_process_is_left(tmp_path, victim, how, status, words):
    settings = ["--set=protocol=hetero_lr", "--set=params.epochs=100000"]
    process = start("train", QUICKSTART, *settings, "--out", tmp_path)
    wait_until(lambda: any(tmp_path.glob("guest/checkpoints/*")))
    children = children_of(process)
    os.kill(children.get(f"vfl-party={victim}", process.pid), how)
    assert words in finish(process, status, patience=30)
    assert set(children) == {
        "vfl-log",
        *(f"vfl-party={each}" for each in ("guest", "host1", "coordinator")),
    }
    wait_until(lambda: all(map(is_gone, children.values())), 10)
