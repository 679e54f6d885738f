"""Whole runs on tables that are queries."""

import json
import os
import signal
import tempfile
import threading
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import vfl
from tests import databases
from tests.databases import SECRET, VARIABLE, on_postgres, sqlite_table
from tests.jobs import STACK, customers, holdout, mixed_customers, split_job, with_keys, write_job
from tests.running import command, deploy, finish, run, start, wait_until
from tests.vfl.run.test_resume import fail_at
from vfl import InputError, RunError
from vfl.commands.briefing import briefing
from vfl.commands.checking import check_job
from vfl.compare.cells import Runner
from vfl.job.schema import FILE_KEYS
from vfl.launch.containers import Containers
from vfl.launch.threads import Threads
from vfl.run.loading import load_job
from vfl.run.session import Session
from vfl.run.task import Task
from vfl.transport.certificates import issue

postgres = databases.postgres
QUICK = {"backend": "plain", "params": {"epochs": 6}}


def queried(job, store):
    """A copy of the job, in which `store` has made a query of each frame."""
    tables = {
        name: {key: store(spec[key], f"{name}_{key}") for key in FILE_KEYS if key in spec}
        for name, spec in job["parties"].items()
    }
    return with_keys(job, **tables)


@pytest.fixture
def in_sqlite(tmp_path):
    return lambda job: queried(job, lambda *table: sqlite_table(tmp_path / "all.db", *table))


def with_days(frame):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta((frame.x3 * 300).round(), "D")
    return frame.assign(x3=days.dt.date, id=[f"{at:05}" for at in range(len(frame))])


def assert_like_parquet(files, queries, folder):
    files = write_job(files, folder(), "parquet")
    models = [run(job, folder()) for job in (files, queries)]
    assert models[0].scores_file.read_bytes() == models[1].scores_file.read_bytes()
    scored = [run(job, folder(), model=each.out) for job in (files, queries) for each in models]
    assert len({each.scores_file.read_bytes() for each in scored}) == 1
    assert scored[0].scores.score.nunique() > 20
    assert {each.said("warning") for each in scored} == {scored[0].said("warning")}


def test_sqlite_gives_the_scores_of_parquet_and_their_models_are_alike(in_sqlite, folder):
    train, validation = holdout(with_days(mixed_customers()))
    job = split_job(train, "vflwc", validation=validation, **QUICK)
    assert_like_parquet(job, in_sqlite(job), folder)


@on_postgres
def test_postgresql_gives_the_scores_of_parquet_and_their_models_are_alike(postgres, folder):
    frame = with_days(mixed_customers(1000))
    moments = pd.Timestamp("2024-03-30", tz="UTC") + pd.to_timedelta(frame.x0.round(2), "D")
    train, validation = holdout(frame.assign(moment=moments.dt.round("s"), flag=frame.x1 > 0))
    types = {"x0": "numeric", "x1": "numeric(9,4)", "x2": "char(9)", "x3": "date", "x4": "numeric"}
    types |= {"moment": "timestamptz", "y": "numeric(3,2)"}
    job = split_job(train, STACK, validation=validation, params={"n_estimators": 12})
    assert_like_parquet(job, queried(job, lambda *each: postgres.table(*each, **types)), folder)


def test_the_report_has_the_query_and_a_hash_of_its_rows(in_sqlite, folder, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := folder()))
    frame = customers()
    first, again, other = (
        run(in_sqlite(split_job(each, "vflwc", **QUICK)), folder())
        for each in (frame, frame, frame.assign(x3=frame.x3.mask(frame.index == 7, 1)))
    )
    files = [each.report["manifest"]["files"]["host1"]["data"] for each in (first, again, other)]
    assert files[0] == files[1] != files[2]
    for manifest in (first.report["manifest"], first.views["host1"]["manifest"]):
        assert manifest["job"]["parties"]["host1"]["data"]["query"] == "SELECT * FROM host1_data"
    assert "host1_data" not in json.dumps(first.views["bank"])
    assert "parties.host1.data.query: 300 rows (from the database)" in first.said("note")
    assert list(temporary.iterdir()) == []


def test_a_run_is_resumed_only_on_the_same_rows_in_any_order(in_sqlite, folder):
    frame, out = customers(), folder()
    job = in_sqlite(split_job(frame, "vflwc", **QUICK))
    expected = run(job, folder()).scores_file.read_bytes()
    with pytest.raises(RunError, match="pulls the plug"):
        run(job, out, watch=fail_at("bank", 4))
    in_sqlite(split_job(frame.assign(x3=frame.x3.mask(frame.index == 7, 1)), "vflwc"))
    with pytest.raises(InputError, match="the data has changed"):
        run(job, out, resume=True)
    in_sqlite(split_job(frame[::-1], "vflwc"))
    assert run(job, out, resume=True).scores_file.read_bytes() == expected


def test_rows_that_change_by_themselves_renew_no_screening(in_sqlite, alone):
    frame = customers(1200, 8)
    job = in_sqlite(split_job(frame, STACK))
    alone(job, screen=True).passed()
    alone(job, screen=True).passed()
    in_sqlite(split_job(frame[1:], STACK))
    alone(job, screen=True).refused_by("max_screenings")
    assert "1 for a file (1 used)" in "".join(briefing(load_job(alone.write(job)), "host1", 1199))


def test_check_runs_only_the_queries_of_the_party_that_it_is_asked_about(in_sqlite, folder):
    job = deploy(in_sqlite(split_job(customers(), "vflwc")))
    job["parties"]["host1"]["data"]["database"] = "${UNSET}"
    assert check_job(load_job(job), "bank", lambda *_: None) == {"bank": 300}
    with pytest.raises(InputError, match=r"`parties\.host1\.data` .* variable UNSET is not set"):
        check_job(load_job(job), None, lambda *_: None)
    job["parties"]["bank"]["predict"] = job["parties"]["bank"]["data"] | {"query": "SELECT 1 id"}
    with pytest.raises(ValueError, match=r"^parties\.bank\.predict\.query has no column 'x0'"):
        check_job(load_job(job), "bank", lambda *_: None)


def test_a_comparison_keeps_a_cell_only_while_the_rows_stay(in_sqlite, tmp_path):
    def compare(rows):
        job = load_job(in_sqlite(split_job(customers(rows), "vflwc", **QUICK)))
        quiet = lambda: nullcontext(lambda *_: None)  # noqa: E731
        return Runner(tmp_path / "out", Threads, 600, quiet).cell("job", "plain", job)

    assert compare(300) == compare(300) != compare(299)


@pytest.mark.full
def test_python_scores_a_query_in_the_order_of_its_ids(in_sqlite, folder):
    frame = customers()
    job = with_keys(split_job(frame, "vflwc", **QUICK), bank={"predict": frame[:30][::-1]})
    scores = vfl.predict(in_sqlite(job), run(job, folder()).out)
    assert scores.id.tolist() == frame.id[:30].tolist()
    assert np.isfinite(scores.score).all()


@pytest.mark.full
def test_dask_workers_get_the_columns_and_not_the_query(in_sqlite, folder):
    job = split_job(mixed_customers(), "vflwc", **QUICK)
    on_dask = with_keys(in_sqlite(job), host1={"engine": {"name": "dask", "workers": 1}})
    scores = [run(each, folder()).scores_file.read_bytes() for each in (job, on_dask)]
    assert scores[0] == scores[1]


@on_postgres
def test_ctrl_c_ends_a_check_within_a_long_query(postgres, folder):
    data = {"database": postgres.url, "query": "SELECT pg_sleep(600)"}
    path = write_job(with_keys(split_job(customers(), "vflwc"), bank={"data": data}), folder())
    process = start("check", path, TMPDIR=str(temporary := folder()))
    wait_until(lambda: postgres.run("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    process.send_signal(signal.SIGINT)
    finish(process, 130, patience=60)
    assert list(temporary.iterdir()) == []


def assert_nowhere(word, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    assert [path for path in files if word.encode() in path.read_bytes()] == []


@on_postgres
def test_no_password_gets_out_and_the_peer_hears_nothing_of_the_database(
    postgres, folder, monkeypatch
):
    job = deploy(split_job(customers(), "vflwc", params={"epochs": 2}))
    host = job["parties"]["host1"]
    host["data"] = postgres.table(host["data"], "secret_table")
    host["data"]["database"] += f"?sslpassword={SECRET}"
    homes = {name: folder() for name in job["parties"]}
    path = write_job(with_keys(job, **{n: {"state": str(homes[n])} for n in homes}), folder())
    password = os.environ[VARIABLE]
    monkeypatch.delenv(VARIABLE)

    def printed(password, *settings):
        """By party, with any traceback."""
        started = {
            name: start(
                *("party", path, "--name", name, "--out", tempfile.mkdtemp(dir=home), *settings),
                VFL_DEBUG="1",
                TMPDIR=str(home),
                **({VARIABLE: password} if name == "host1" else {}),
            )
            for name, home in homes.items()
        }
        texts = {name: "".join(each.communicate()) for name, each in started.items()}
        assert SECRET not in texts["host1"]
        for word in (SECRET, "secret_", str(postgres.port), "FATAL"):
            assert word not in texts["bank"]
        return texts["host1"], [each.returncode for each in started.values()]

    assert printed(password)[1] == [0, 0]
    text, statuses = printed(f"{SECRET}2")
    assert "password authentication failed" in text
    assert statuses == [1, 2]
    text, _ = printed(
        password, "--set", "parties.host1.data.query=SELECT secret_ FROM secret_table"
    )
    assert 'column "secret_" does not exist' in text

    assert_nowhere(SECRET, homes["host1"])
    for word in (SECRET, "secret_"):
        assert_nowhere(word, homes["bank"])
    [report] = homes["host1"].glob("*/host1/report.json")
    assert json.loads(report.read_text())["manifest"]["job"]["parties"]["host1"]["data"] == {
        "database": f"{postgres.url}?sslpassword=***",
        "query": "SELECT * FROM secret_table",
        "folder": str(path.parent),
    }
    assert list(homes["host1"].rglob("*.query")) == []


def test_a_peer_that_fails_leaves_no_rows_of_a_query_behind(in_sqlite, alone, folder, monkeypatch):
    """The process ends as soon as `run` does, while the work may still be in a step."""
    job, left = deploy(in_sqlite(split_job(customers(), "vflwc", **QUICK))), []
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := folder()))
    is_reading, is_over, wait = threading.Event(), threading.Event(), Session.wait_for_work

    def train(party, task):
        if party.is_guest:
            is_reading.wait(60)
            raise RunError("The test pulls the plug.")
        is_reading.set()
        is_over.wait(60)
        raise RunError("It is too late.")

    def wait_for_work(session):
        if session._name == "host1":
            left.extend(temporary.rglob("parties.host1.*"))
            is_over.set()
        wait(session)

    monkeypatch.setattr("vfl.run.session.train", train)
    monkeypatch.setattr(Session, "wait_for_work", wait_for_work)
    assert "bank stopped" in str(alone(job).errors["host1"])
    assert (is_reading.is_set(), left) == (True, [])


def test_a_container_gets_the_rows_and_no_database(in_sqlite, tmp_path, monkeypatch):
    monkeypatch.setattr("vfl.launch.image.connect", lambda: None)
    train, validation = holdout(customers())
    job = load_job(in_sqlite(split_job(train, "vflwc", validation=validation)))
    launcher = Containers(job, Task(out=tmp_path), tmp_path)
    data = launcher._data_files("bank")
    assert [len(pd.read_parquet(data[key])) for key in ("data", "validation")] == [240, 60]
    given = launcher._own_files("bank", issue(["bank"])["bank"], data)["job.yaml"].decode()
    assert "parties.bank.data.query" in given
    assert "sqlite:" not in given


@pytest.mark.long
@pytest.mark.xdist_group("docker")
def test_containers_give_the_scores_of_train(in_sqlite, folder):
    path = write_job(in_sqlite(split_job(customers(), "vflwc", params={"epochs": 4})), folder())
    command("simulate", path, "--out", out := folder())
    assert (out / "bank/scores.csv").read_bytes() == run(path, folder()).scores_file.read_bytes()
    assert "SELECT * FROM host1_data" in (out / "report.json").read_text()
