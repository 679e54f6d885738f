import json

import pytest

from tests.jobs import customers, split_job, write_job
from tests.running import ROOT, command
from tests.stacked import crossed, stack_job
from vfl import InputError
from vfl.commands.compare import compare
from vfl.compare.cells import split_backends
from vfl.compare.extrapolation import extrapolate
from vfl.launch.out_folder import lock_out_folder
from vfl.results import Bytes, PartyView, Report
from vfl.run.loading import load_job


def test_backends_take_several_options():
    assert split_backends("phe, paillier:key_bits=2048,max_bits=40,elgamal") == [
        "phe",
        "paillier:key_bits=2048:max_bits=40",
        "elgamal",
    ]


def test_the_estimate_follows_the_longest_chain_of_messages():
    job = load_job({"protocol": "vflwc", "dataset": "synthetic", "network": {"latency": "1s"}})
    traces = {
        "a": [["a->b", 10, 7], ["b->a", 3, 0], ["", 2, 0]],
        "b": [["a->b", 4, 0], ["b->a", 20, 5]],
    }
    rehearsal = Report.model_construct(
        parties={name: PartyView.model_construct(trace=trace) for name, trace in traces.items()},
        bytes=Bytes.model_construct(train=100),
    )
    assert extrapolate(job, rehearsal) == (10 + 1 + 20 + 1 + 2, 112)


def test_a_second_comparison_in_one_folder_is_refused(tmp_path):
    with lock_out_folder(tmp_path, []):
        printed = command("compare", ROOT / "configs/quickstart.yaml", "--out", tmp_path, status=2)
    assert "in use by another run" in printed


def test_a_comparison_leaves_another_commands_report_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAHE_THREADS", "1")
    (tmp_path / "report.html").write_text("trained")
    with pytest.raises(InputError, match="holds another report"):
        compare([ROOT / "configs/quickstart.yaml"], out=tmp_path)


@pytest.mark.full
def test_a_comparison_marks_extrapolated_cells_and_goes_on_where_it_was(tmp_path):
    path = write_job(
        split_job(customers(100), "secureboost", params={"n_estimators": 2, "max_depth": 2}),
        tmp_path,
    )

    def compare(limit):
        printed = command(
            "compare",
            path,
            "--backends",
            "paillier:key_bits=512,elgamal",
            "--limit",
            limit,
            "--out",
            tmp_path / "out",
        )
        return printed, json.loads((tmp_path / "out" / "compare.json").read_text())["cells"]

    printed, (estimated, fast) = compare(0)
    assert (estimated["extrapolated"], fast["extrapolated"], estimated["metrics"]) == (
        True,
        False,
        fast["metrics"],
    )
    for text in (
        printed,
        *((tmp_path / "out" / name).read_text() for name in ("compare.md", "report.html")),
    ):
        assert "Extrapolated" in text
    _, (measured, again) = compare(600)
    assert (measured["extrapolated"], again) == (False, fast)
    # Opaque ids are random, and so is the number of their digits.
    assert measured["bytes"] == pytest.approx(estimated["bytes"], abs=20)


@pytest.mark.long
def test_a_rehearsal_of_stackboost_has_its_scores_and_its_bytes(tmp_path):
    job = stack_job(crossed(), [["x2"]], objective="regression", n_estimators=2, max_bin=4)
    path, out = write_job(job, tmp_path), tmp_path / "out"
    found = []
    for limit in (0, 600):
        backends = "paillier:key_bits=512,plain"
        printed = command("compare", path, "--backends", backends, "--limit", limit, "--out", out)
        found += json.loads((out / "compare.json").read_text())["cells"]
    estimated, plain, measured, _ = found
    assert (estimated["extrapolated"], measured["extrapolated"]) == (True, False)
    assert estimated["metrics"] == measured["metrics"] == plain["metrics"]
    assert estimated["bytes"] == pytest.approx(measured["bytes"], rel=0.001)
    assert (measured["rounds"], printed.count("B a stage")) == (2, 2)
