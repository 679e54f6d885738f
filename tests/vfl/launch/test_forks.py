"""The commands start soon: they load what they need once, and fork the parties."""

import json
import sys

import pandas as pd
import pyarrow as pa
import pytest
import yaml

from tests.jobs import PAIR, customers, rounds, split_job, write_job
from tests.running import ROOT, command, run
from vfl.launch.staging import count_parties, stage
from vfl.run.loading import load_job

QUICKSTART = ROOT / "configs" / "quickstart.yaml"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="parties are forked only on Linux")


def imports_of(*arguments):
    """Each module, once for each process that loads it."""
    lines = command(*arguments, PYTHONPROFILEIMPORTTIME="1").splitlines()
    return [line.split("|")[-1].strip() for line in lines if "import time:" in line]


@on_linux
@pytest.mark.full
def test_the_quickstart_loads_its_modules_once_and_no_heavy_ones(tmp_path):
    training = imports_of("train", QUICKSTART, "--out", tmp_path / "model")
    prediction = imports_of("predict", QUICKSTART, "--model", tmp_path / "model", "--out", tmp_path)
    # Older versions of Arrow may load pandas for their own reasons.
    heavy = ("sklearn", "scipy", *["pandas."] * (int(pa.__version__.split(".")[0]) >= 27))
    for modules in (training, prediction):
        assert modules.count("numpy") == modules.count("vfl.run.session") == 1
        assert not [name for name in modules if name.startswith(heavy)]
    assert training.count("matplotlib") == 1
    assert "matplotlib" not in prediction


@on_linux
@pytest.mark.full
def test_trees_measure_their_exposure_without_scikit_learn(tmp_path):
    job = write_job(split_job(customers(), "secureboost", params={"n_estimators": 2}), tmp_path)
    modules = imports_of("train", job, "--out", tmp_path / "model")
    assert "vfl.exposure.labels" in modules
    assert "sklearn" not in modules


def test_without_pandas_nanoseconds_are_read_as_with_it(tmp_path):
    frame = customers()
    times = pd.to_datetime(1_600_000_000 * 10**9 + frame.index * (10**14 + 1), unit="ns")
    path = write_job(split_job(frame, "vflwc", params=rounds("vflwc", 2)), tmp_path)
    host = frame[["id", "x2", "x3"]].assign(seen=times, **{"Unnamed: 4": times[::-1]})
    host.to_parquet(tmp_path / "host.parquet")
    job = yaml.safe_load(path.read_text())
    job["parties"]["host1"] |= {"data": "host.parquet", "features": list(host)[1:]}
    path.write_text(yaml.safe_dump(job, sort_keys=False))

    command("train", path, "--out", tmp_path / "forks")
    expected = run(path, tmp_path / "threads")
    assert (tmp_path / "forks/bank/scores.csv").read_text() == expected.scores_file.read_text()


@on_linux
@pytest.mark.full
def test_a_partys_memory_does_not_count_what_the_command_staged(tmp_path):
    def coordinators_peak(features):
        out, dataset = tmp_path / str(features), f"{{name: synthetic, features: {features}}}"
        settings = [f"dataset={dataset}", "dataset.rows=20000", "backend=plain"]
        settings += ["protocol=hetero_lr", "params.epochs=1"]
        command("train", QUICKSTART, *(f"--set={each}" for each in settings), "--out", out)
        report = json.loads((out / "report.json").read_text())
        return report["parties"]["coordinator"]["peak_memory"]

    # The wide table takes 32 MB.
    assert coordinators_peak(400) - coordinators_peak(2) < 16e6


@pytest.mark.parametrize("training", [True, False])
def test_there_is_a_fork_for_each_party(folder, training):
    named = split_job(customers(), "hetero_lr", 2)
    named["parties"]["notary"] = {"role": "coordinator"}
    others = [split_job(customers(), protocol) for protocol in ("hetero_lr", PAIR, "secureboost")]
    dealt = {"protocol": "vflwc", "dataset": {"name": "synthetic", "hosts": 3}}
    for job in map(load_job, (QUICKSTART, named, dealt, *others)):
        assert count_parties(job, training) == len(stage(job, folder(), training).parties)
