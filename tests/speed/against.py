"""Times this checkout against another: python -m tests.speed.against OTHER [PASSES] [PATTERN]

OTHER is a checkout whose native module is built. The two take turns on the same work, with one
thread a party, and the largest difference of their scores is printed. The best pass of each counts.
PATTERN is a regular expression that picks the measurements by name.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from tests.jobs import (
    HIDDEN,
    LOGISTIC,
    PAIR,
    PROTOCOLS,
    TREES,
    customers,
    holdout,
    partitions,
    rounds,
    split_job,
    with_keys,
    write_job,
)
from tests.ports import free_port
from tests.running import ROOT, VFL, read_table, wait_until
from tests.serving import TOKEN, Client, applicants
from tests.speed.jobs import credit_job, lasting, million_rows, wide_job


def environment_of(checkout):
    path = os.pathsep.join(str(checkout / part) for part in ("", "crypto", "datasets"))
    return os.environ | {"PYTHONPATH": path, "FASTAHE_THREADS": "1", "VFL_API_TOKEN": TOKEN}


def python(checkout, *arguments):
    """What it prints, and the seconds that it takes."""
    environment = environment_of(checkout)
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=checkout, env=environment, check=True, capture_output=True
    )
    return done.stdout, time.perf_counter() - started


def scores_in(out):
    guest = json.loads((out / "report.json").read_text())["guest"]
    return read_table(out / guest / "scores.csv").score.dropna().to_numpy()


def time_sums(checkout, folder):
    found = json.loads(python(checkout, ROOT / "tests" / "speed" / "sums.py")[0])
    return {f"{name}, ns an entry": value for name, value in found.items()}, np.zeros(0)


def time_quickstart(checkout, folder):
    """Each checkout's own, whatever its protocol, so the scores are not compared."""
    job, model = checkout / "configs" / "quickstart.yaml", folder / "model"
    _, train = python(checkout, "-m", "vfl", "train", job, "--out", model)
    keys = ["--model", model, "--out", folder / "scored"]
    _, predict = python(checkout, "-m", "vfl", "predict", job, *keys)
    return {"train, s": train, "predict, s": predict}, np.zeros(0)


def time_rounds(job, checkout, folder):
    python(checkout, "-m", "vfl", "train", job, "--out", folder)
    report = json.loads((folder / "report.json").read_text())
    memory = max(party["peak_memory"] for party in report["parties"].values())
    return {
        "s a round": report["seconds"]["train"] / report["iterations"],
        "kB a round": report["bytes"]["train"] / report["iterations"] / 1000,
        "MiB in the largest party": memory / 2**20,
    }, scores_in(folder)


def credit(protocol, count=30, **keys):
    return credit_job(Path(os.environ["VFL_DATA_DIR"]), protocol, count, **keys)


def on_two_threads(protocol):
    job = credit(protocol)
    for party in job["parties"].values():
        party["threads"] = 2
    return job


def small(protocol, backend="elgamal", count=30):
    params = rounds(protocol, count) | partitions(protocol)
    return {"protocol": protocol, "dataset": "breast_cancer", "backend": backend, "params": params}


def few_rows_and_many_columns(protocol):
    dataset = {"name": "synthetic", "rows": 2500, "features": 200}
    return {"protocol": protocol, "dataset": dataset, "params": lasting(protocol, 4)}


JOBS = {
    **{f"breast cancer, {each}": partial(small, each) for each in PROTOCOLS},
    **{f"default_credit, {each}": partial(credit, each) for each in (*PROTOCOLS, PAIR, *HIDDEN)},
    **{f"30 + 300 columns, {each}": partial(wide_job, each, 6) for each in TREES},
    **{f"a million rows, {each}": partial(million_rows, each, 30) for each in LOGISTIC},
}
for each in ("hetero_lr", "secureboost"):
    JOBS[f"two threads, {each}"] = partial(on_two_threads, each)
    JOBS[f"Dask, {each}"] = partial(credit, each, 10, engine={"name": "dask", "workers": 1})
    JOBS[f"2,500 rows, {each}"] = partial(few_rows_and_many_columns, each)
    for name in ("twisted-elgamal", "plain"):
        JOBS[f"backend {name}, {each}"] = partial(credit, each, 10, backend=name)
for name, each in (("paillier", "hetero_lr"), ("paillier", "secureboost"), ("ou", "secureboost")):
    JOBS[f"backend {name}, {each}"] = partial(small, each, {"name": name, "key_bits": 2048}, 2)
SERVED = {"vf2boost": {"n_estimators": 100, "partitions": "hidden"}, "vflwc": {"epochs": 5}}


def report(name, figure, ours, theirs):
    print(f"{name}, {figure}: {ours:,.3f} against {theirs:,.3f}, {theirs / ours:.2f}×", flush=True)


def compare(name, measure, other, passes):
    runs = {ROOT: [], other: []}
    for _ in range(passes):
        for checkout, results in runs.items():
            with tempfile.TemporaryDirectory() as folder:
                results.append(measure(checkout, Path(folder)))
    for results in runs.values():
        assert len({scores.tobytes() for _, scores in results}) == 1, f"{name}: scores vary"
    difference = np.abs(runs[ROOT][0][1] - runs[other][0][1]).max(initial=0)
    if runs[ROOT][0][1].size:
        print(
            f"{name}: " + (f"scores differ by {difference:.1e}" if difference else "equal scores")
        )
    for figure in runs[ROOT][0][0]:
        ours, theirs = (min(found[figure] for found, _ in results) for results in runs.values())
        report(name, figure, ours, theirs)


@contextmanager
def serving(checkout, job):
    """Gives a client of the checkout's own model, with each party alone."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as processes:
        folder, port = Path(name), free_port()
        host = {"max_lookups": 10**9}
        if "accept_column_leakage" in (checkout / "vfl/job/schema.py").read_text():
            host["accept_column_leakage"] = True
        guest = {"address": f"127.0.0.1:{free_port()}"}
        path = write_job(with_keys(job, bank=guest, host1=host), folder)
        python(checkout, "-m", "vfl", "train", path, "--out", folder / "model")
        command = [*VFL, "serve", path, "--model", folder / "model", "--http", f"127.0.0.1:{port}"]
        keys = {"cwd": checkout, "env": environment_of(checkout), "stderr": subprocess.DEVNULL}
        for party in job["parties"]:
            process = processes.enter_context(subprocess.Popen([*command, "--name", party], **keys))
            processes.callback(process.terminate)
        client = Client(port)
        wait_until(lambda: client.readiness() == "ready")
        yield client


def compare_serving(name, protocol, params, other, passes):
    """Both run at once, and take turns at each request."""
    train, validation = holdout(customers(10_000, 20))
    job = split_job(train, protocol, 1, validation, backend="plain", params=params)
    bodies = [json.dumps({"rows": [row]}).encode() for row in applicants(job)] * passes
    with serving(ROOT, job) as ours, serving(other, job) as theirs:
        times = {ours: [], theirs: []}
        for body, client in product(bodies, times):
            started = time.perf_counter()
            status, reply = client.request("/v1/score", body)
            times[client].append(1000 * (time.perf_counter() - started))
            assert (status, b'"matched":true' in reply) == (200, True)
    for title, share in (("median", 0.5), ("99th percentile", 0.99)):
        report(name, f"{title}, ms", *(np.quantile(it, share) for it in times.values()))


def main(other, passes="3", pattern=""):
    other, passes = Path(other).resolve(), int(passes)
    for name, measure in (("sums", time_sums), ("quickstart", time_quickstart)):
        if re.search(pattern, name):
            compare(name, measure, other, passes)
    for protocol, params in SERVED.items():
        if re.search(pattern, name := f"one applicant, {protocol}"):
            compare_serving(name, protocol, params, other, passes)
    for name, make in JOBS.items():
        if re.search(pattern, name):
            with tempfile.TemporaryDirectory() as folder:
                job = write_job(make(), Path(folder), "parquet")
                compare(name, partial(time_rounds, job), other, passes)


if __name__ == "__main__":
    main(*sys.argv[1:])
