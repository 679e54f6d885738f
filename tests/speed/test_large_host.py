"""A small guest with a large host: whole commands on CSV files, with default settings."""

import json
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
import yaml

from tests.running import command

pytestmark = pytest.mark.long


def write_files(folder, own, theirs, columns):
    """The host has every id of the guest, in another order. Every fifth column matters."""
    random = np.random.default_rng(0)
    numbers = pa.array(10**9 + random.permutation(4 * theirs)[:theirs]).cast(pa.string())
    ids, shared = pc.binary_join_element_wise("C", numbers, ""), random.permutation(theirs)[:own]
    host = {f"h{at}": random.standard_normal(theirs).round(4) for at in range(columns)}
    guest = {f"g{at}": random.standard_normal(own).round(4) for at in range(columns)}
    signal = [*(each[shared] for each in [*host.values()][::5]), *[*guest.values()][::5]]
    margins = 2 * sum(signal) / len(signal) ** 0.5
    guest["y"] = (margins + random.logistic(size=own) > 0).astype(int)
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    for name, table in (
        ("guest", {"id": ids.take(shared), **guest}),
        ("host", {"id": ids, **host}),
    ):
        pyarrow.csv.write_csv(pa.table(table), folder / f"{name}.csv", options)
    parties = {
        "bank": {"role": "guest", "data": "guest.csv", "predict": "guest.csv", "label": "y"},
        "telco": {"role": "host", "data": "host.csv"},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump({"parties": parties}))
    return folder / "job.yaml"


def seconds_of(name, job, out, *more):
    started = time.perf_counter()
    command(name, job, "--out", out, *more)
    seconds, report = time.perf_counter() - started, json.loads((out / "report.json").read_text())
    memory = {name: round(each["peak_memory"] / 2**20) for name, each in report["parties"].items()}
    sent = report["bytes"]["total"] / 1e6
    print(f"\nvfl {name}: {seconds:.1f} s, {sent:.0f} MB, in MiB {memory}", end="")
    return seconds


def train_and_predict(folder, own, theirs, columns):
    print(f"\n{own:,} rows against {theirs:,}, with {columns} columns each", end="")
    job, model = write_files(folder, own, theirs, columns), folder / "model"
    return {
        "train": seconds_of("train", job, model),
        "predict": seconds_of("predict", job, folder / "scores", "--model", model),
    }


@pytest.mark.parametrize(("rows", "columns"), [(2 * 10**6, 20), (10**7, 1)])
def test_time_grows_no_faster_than_the_host(tmp_path_factory, ratios, rows, columns):
    few, many = (
        train_and_predict(tmp_path_factory.mktemp("files"), 100_000, each, columns)
        for each in (rows // 10, rows)
    )
    for name in few:
        ratios(
            f"{name}, ten times the rows against ten times the time", 10 * few[name] / many[name], 1
        )
