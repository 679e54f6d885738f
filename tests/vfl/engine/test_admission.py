"""A cluster elsewhere needs TLS. Nothing here connects to anything."""

from types import SimpleNamespace

import pytest

from tests.jobs import customers, split_job, with_keys
from vfl import InputError
from vfl.commands.checking import check_job
from vfl.engine.admission import require_private_clusters
from vfl.events import Log
from vfl.job.loading import dump_job
from vfl.launch.deployed import credentials_of, run_party
from vfl.launch.runs import run_all
from vfl.run.loading import load_job
from vfl.run.session import Session
from vfl.run.task import Task
from vfl.transport.certificates import issue

TLS = {"ca": "ca.pem", "cert": "cert.pem", "key": "key.pem"}
PARTIES = {"bank": {"role": "guest", "address": "127.0.0.1:1"}, "telco": {"role": "host"}}


def job_with(address, **keys):
    job = {"protocol": "vflwc", "parties": PARTIES}
    return load_job(with_keys(job, telco={"engine": {"name": "dask", "address": address, **keys}}))


@pytest.mark.parametrize(
    "address", ["tcp://dask.invalid:8786", "192.0.2.1:8786", "[2001:db8::1]:1"]
)
def test_a_scheduler_elsewhere_needs_tls_or_consent(address):
    with pytest.raises(InputError, match=r"without TLS.*--insecure"):
        require_private_clusters(job_with(address), ["telco"])
    # A child process gets the consent with its job.
    flagged = load_job(dump_job(job_with(address).with_insecure_clusters(True)))
    for job in (flagged, job_with(address, insecure=True), job_with("dask.invalid:1", tls=TLS)):
        require_private_clusters(job, ["telco"])
    require_private_clusters(job_with(address), ["bank"])
    require_private_clusters(job_with("tcp://localhost:8786"), ["telco"])


def test_every_way_in_refuses_before_anything_starts(tmp_path, monkeypatch):
    def never(*_):
        raise AssertionError("it went on")

    monkeypatch.setattr(Session, "__init__", never)
    monkeypatch.setattr("vfl.commands.checking.choose_engine", never)
    job = with_keys(split_job(customers(), "vflwc"), bank={"address": "127.0.0.1:1"})
    job = load_job(job | {"engine": {"name": "dask", "address": "dask.invalid:8786"}})
    task = Task(out=tmp_path / "out")
    for start in (
        lambda: run_all(job, task, never, print),
        lambda: run_party(job, "host1", task, print, insecure=False, allow_plain=False),
        lambda: check_job(job, None, print),
    ):
        with pytest.raises(InputError, match="without TLS"):
            start()
    assert not task.out.exists()


def test_a_worker_elsewhere_of_a_scheduler_here_is_refused():
    pytest.importorskip("distributed")
    from vfl.engine.on_dask import DaskEngine

    engine = DaskEngine(job_with("127.0.0.1:8786"), "telco")
    workers = {"tcp://127.0.0.1:4000": 1, "tcp://192.0.2.1:4000": 1}
    engine._log, engine._client = (
        Log(print),
        SimpleNamespace(
            status="running", nthreads=lambda: workers, wait_for_workers=lambda *_, timeout: None
        ),
    )
    with pytest.raises(InputError, match=r"worker at tcp://192\.0\.2\.1:4000 .*without TLS"):
        engine._look_for_workers()


def test_insecure_leaves_a_partys_own_tls_on(tmp_path):
    own = issue(["telco"])["telco"]
    for name, content in zip(TLS.values(), own, strict=True):
        (tmp_path / name).write_bytes(content)
    tls = {key: tmp_path / name for key, name in TLS.items()}
    job = load_job(with_keys({"protocol": "vflwc", "parties": PARTIES}, telco={"tls": tls}))
    assert credentials_of(job, "telco", insecure=True, addresses=[]) == own


def test_more_workers_than_the_memory_holds_are_not_started(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    from vfl.engine.cluster import own_cluster

    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 2**30)
    monkeypatch.setattr(distributed, "LocalCluster", None)
    with pytest.raises(InputError, match="at most 5 workers"):
        own_cluster(1000, None, tmp_path).__enter__()
