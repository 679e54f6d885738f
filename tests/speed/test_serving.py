"""`vfl serve` with 100 trees on loopback, against an empty route of the same server."""

import json
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.jobs import customers, holdout, split_job
from tests.running import run, wait_until
from tests.serving import applicants

pytestmark = pytest.mark.long
COLUMNS, BATCH = 20, 1000


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """A service uses every core."""
    monkeypatch.delenv("FASTAHE_THREADS")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    train, validation = holdout(customers(10_000, COLUMNS))
    params = {"n_estimators": 100}
    job = split_job(train, "vf2boost", 1, validation, backend="plain", params=params)
    return job, run(job, tmp_path_factory.mktemp("model")).out


def with_host_rows(job, rows):
    """The applicants lie among as many other customers as it takes."""
    host = job["parties"]["host1"]
    others = host["data"].sample(rows - len(host["data"]), replace=True, random_state=0)
    others["id"] = [f"other{at}" for at in range(len(others))]
    frame = pd.concat([host["data"], others])
    return job | {
        "parties": job["parties"] | {"host1": host | {"data": frame, "max_lookups": 10**9}}
    }


def seconds_of(client, path, bodies):
    times = []
    for body in bodies:
        started = time.perf_counter()
        status, _ = client.request(path, body)
        times.append(time.perf_counter() - started)
        assert status == 200
    return times


def bodies_of(rows, size, **more):
    starts = range(0, len(rows), size)
    return [json.dumps({"rows": rows[at : at + size], **more}).encode() for at in starts]


def in_turns(turns, *measures):
    """The times of each, taken in many short turns so that the machine's moods hit all alike."""
    times = [[] for _ in measures]
    for turn in range(turns):
        for own, measure in zip(times, measures, strict=True):
            own += measure(turn)
    return [np.array(each) for each in times]


def singles(client, bodies):
    return lambda turn: seconds_of(client, "/v1/score", bodies[turn * 100 :][:100])


def test_latency_and_batches(trained, services, ratios):
    job, model = trained
    client = services(with_host_rows(job, 100_000), model, by_command=True).start_all().client
    rows = applicants(job)
    one, many = bodies_of(rows, 1), bodies_of(rows, BATCH)
    assert all(row["matched"] for row in client.score(rows))
    empty, single = in_turns(
        len(one),
        lambda _: seconds_of(client, "/healthz", [None]),
        lambda turn: seconds_of(client, "/v1/score", [one[turn]]),
    )
    empty_run, single_run, batch, explained = in_turns(
        20,
        lambda _: seconds_of(client, "/healthz", [None] * 100),
        singles(client, one),
        lambda _: seconds_of(client, "/v1/score", many),
        singles(client, bodies_of(rows, 1, reasons=4)),
    )
    floor, median, tail = np.median(empty), np.median(single), np.quantile(single, 0.99)

    def note(seconds):
        return f"{seconds * 1000:.2f} ms, {seconds / floor:.1f} times the empty route"

    ratios("5 empty routes against one applicant", 5 * floor / median, note=note(median))
    ratios("15 empty routes against the 99th percentile", 15 * floor / tail, note=note(tail))
    rate = f"{BATCH / np.mean(batch):,.0f} rows a second against {1 / np.mean(single_run):,.0f}"
    ratios(
        "a batch against single applicants", BATCH * np.mean(single_run) / np.mean(batch), note=rate
    )
    print(f"\nWith four reasons: {note(np.median(explained))}", end="")
    # A hundred empty requests in a row find every cache warm, which scoring never does.
    floor = np.median(empty_run)
    print(f"\nIn runs of 100, the median: {note(np.median(single_run))}", end="")
    print(f"\nIn runs of 100, the 99th percentile: {note(np.quantile(single_run, 0.99))}", end="")


def _status(process, key):
    return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1])


def _watch_sealing(host, peaks, done):
    while not done.wait(0.05):
        with suppress(OSError, TypeError):
            for children in Path(f"/proc/{host}/task").glob("*/children"):
                peaks += [_status(each, "VmHWM") for each in children.read_text().split()]


def _sealed(service):
    """Seconds of sealing, and the bytes of memory that it, the host and the guest took at most."""
    peaks, done = [], threading.Event()
    service.start("bank").start("host1")
    guest, host = (service.running[name].pid for name in ("bank", "host1"))
    threading.Thread(target=_watch_sealing, args=(host, peaks, done), daemon=True).start()
    wait_until(lambda: service.check() or "Sealed" in service.log(), patience=1800)
    done.set()
    service.wait_until("ready")
    seconds = float(re.search(r"Sealed .* in ([\d.]+) s", service.log())[1])
    return seconds, max(peaks), _status(host, "VmHWM"), _status(guest, "VmHWM")


def test_two_million_rows_against_a_hundred_thousand(trained, services, ratios):
    job, model = trained
    small, large = (services(with_host_rows(job, n), model, True) for n in (100_000, 2_000_000))
    titles = ("sealing's time", "sealing's memory", "the host's memory", "the guest's memory")
    for title, few, many in zip(titles, _sealed(small), _sealed(large), strict=True):
        unit, name = (1, "s") if "time" in title else (2**20, "MiB")
        note = f"from {few / unit:,.1f} to {many / unit:,.1f} {name}"
        ratios(f"20 times the rows against {title}", 20 * few / many, goal=1, note=note)
    one = bodies_of(applicants(job), 1)
    few, many = map(np.median, in_turns(20, singles(small.client, one), singles(large.client, one)))
    size = next(large.state("bank").glob("*.table")).stat().st_size
    note = f"from {few * 1000:.2f} to {many * 1000:.2f} ms, with a table of {size / 1e6:.0f} MB"
    ratios("1.2 times the latency against that on 20 times the rows", 1.2 * few / many, 1, note)
