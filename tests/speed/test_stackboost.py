"""StackBoost against SecureBoost with hidden partitions, and against XGBoost on pooled columns.

They take turns, with 30 trees and one thread a party, and the best pass of each counts. Training is
all from the aligned rows to the model: it has the set-up and the last messages, but no reading,
alignment or report.
"""

import json
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import xgboost

from tests.accuracy import PARAMS
from tests.jobs import features, public_frame, split_job, write_job
from tests.running import command

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("data_dir")]
_PHASES = ("setup", "train", "score")
_ALIGNMENT = ("question", "choices", "store", "challenge", "proof", "tags", "matches")


def synthetic(rows, own, theirs):
    """Normal columns, of which every fifth matters. Every row trains."""
    random, count = np.random.default_rng(0), own + theirs
    x = random.standard_normal((count, rows), np.float32)
    weights = random.normal(size=count) * (np.arange(count) % 5 == 0)
    margins = (3 * weights / np.linalg.norm(weights)).astype(np.float32) @ x
    frame = pd.DataFrame(x.T).add_prefix("x")
    y = (margins + random.logistic(size=rows) > 0).astype(int)
    return frame.assign(id=np.arange(rows), y=y), None, [list(frame)[own:]]


TABLES = {
    "default_credit": lambda: public_frame(Path(os.environ["VFL_DATA_DIR"]), "default_credit"),
    "30 + 300 columns": lambda: synthetic(100_000, 30, 300),
    "a million rows": lambda: synthetic(1_000_000, 50, 50),
}


class Figures(NamedTuple):
    seconds: float
    size: int
    memory: int


def _train(job, settings):
    with tempfile.TemporaryDirectory() as out:
        command("train", job, "--out", out, *settings)
        report = json.loads(Path(out, "report.json").read_text())
    parties, sizes = report["parties"], report["bytes"]
    phases = parties[report["guest"]]["phases"]
    seconds = sum(each["seconds"] for each in phases if each["phase"] in _PHASES)
    of_alignment = sum(
        link.get(name, 0) for link in sizes["messages"].values() for name in _ALIGNMENT
    )
    memory = max(each["peak_memory"] for each in parties.values())
    return Figures(seconds, sizes["total"] - of_alignment, memory)


def _pooled_seconds(train):
    """Of the trees alone, without the binning."""
    x, params = features(train).to_numpy(np.float32), PARAMS | {"objective": "binary:logistic"}
    binned, trees = xgboost.QuantileDMatrix(x, train.y, max_bin=32), params.pop("n_estimators")
    started = time.perf_counter()
    xgboost.train(params | {"nthread": 1}, binned, trees)
    return time.perf_counter() - started


@pytest.mark.parametrize(
    ("name", "goal", "passes"),
    [("default_credit", 2.5, 3), ("30 + 300 columns", 8, 1), ("a million rows", 5, 1)],
)
def test_training_against_hidden_secureboost(tmp_path, ratios, name, goal, passes):
    train, validation, hosts = TABLES[name]()
    keys = {"validation_fraction": 0} if validation is None else {}
    hidden = ["--set", "protocol=secureboost", "--set", "params.partitions=hidden"]
    path = write_job(split_job(train, "stackboost", hosts, validation, **keys), tmp_path, "parquet")
    runs = [(_train(path, []), _train(path, hidden), _pooled_seconds(train)) for _ in range(passes)]
    ours, theirs, pooled = map(min, zip(*runs, strict=True))
    ratios("time", theirs.seconds / ours.seconds, goal, note=f"{name}, {ours.seconds:.2f} s")
    ratios("bytes", theirs.size / ours.size, 5, note=f"{ours.size / 1e6:.1f} MB")
    note = f"{ours.seconds / pooled:.1f} times its {pooled:.2f} s"
    ratios("20 runs of XGBoost against one", 20 * pooled / ours.seconds, 1, note=note)
    note = f"{ours.memory / 2**20:,.0f} MiB"
    ratios("2 GiB against the largest party", 2**31 / ours.memory, 1, note=note)
