"""Parties on Dask clusters that the tests start on loopback."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from functools import partial

import distributed
import numpy as np
import psutil
import pytest

import fastahe
import vfl
from tests.jobs import (
    HIDDEN,
    LOGISTIC,
    PAIR,
    PROTOCOLS,
    backend,
    customers,
    holdout,
    mixed_customers,
    rounds,
    split_job,
    with_keys,
    write_job,
)
from tests.marks import long, slow
from tests.ports import free_port
from tests.privacy.nonce_audit import audit
from tests.ranges import require_counted
from tests.running import command, finish, run, start, wait_until
from tests.stacked import crossed, stack_job, terms_of
from tests.wired import Wires, intersect
from vfl import InputError, RunError
from vfl.data import shards
from vfl.engine import on_dask
from vfl.engine.choice import choose_engine
from vfl.engine.on_dask import DaskEngine
from vfl.events import Log
from vfl.role import encrypted, round_keys
from vfl.run.loading import load_job
from vfl.transport.certificates import issue
from vfl.transport.frames import Type
from vfl_datasets import parquet

pytestmark = pytest.mark.xdist_group("dask")


def local_cluster(**keys):
    return distributed.LocalCluster(
        **{"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"} | keys
    )


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_workers=1) as made:
        yield made


def with_workers(cluster, count):
    cluster.scale(count)
    wait_until(lambda: len(cluster.scheduler.workers) == count)
    return {"name": "dask", "address": cluster.scheduler_address}


def cut_finely(monkeypatch):
    """Several shards, and several bundles of columns."""
    monkeypatch.setattr(shards, "ROWS", 100)
    monkeypatch.setattr(parquet, "CELLS_AT_ONCE", 1200)


def awkward_job(protocol, hosts=1):
    """With weights, gaps, categories, and batches or samples."""
    frame, random = customers(500, 6), np.random.default_rng(1)
    frame["x1"] = frame.x1.mask(random.random(500) < 0.1)
    frame["x5"] = np.where(frame.x5 > 0.5, "up", np.where(frame.x5 < -0.5, "down", None))
    frame["w"] = random.integers(1, 4, 500)
    train, validation = holdout(frame)
    params = (
        rounds(protocol, 3)
        | {
            "hetero_lr": {},
            "vflwc": {"batch_size": 200},
            "secureboost": {"max_depth": 2, "subsample": 0.8, "colsample_bytree": 0.7},
            "vf2boost": {"max_depth": 3},
            "stackboost": {"max_depth": 3, "subsample": 0.8, "colsample_bytree": 0.7},
        }[protocol]
    )
    return split_job(train, protocol, hosts, validation, params=params)


def results(done):
    parts = [done.part(name)["model"] for name in ("bank", "host1")]
    return done.scores_file.read_bytes(), parts


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """On the local engine, in one shard."""
    return {
        protocol: results(run(awkward_job(protocol), tmp_path_factory.mktemp(protocol)))
        for protocol in PROTOCOLS
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("workers", [0, *slow(2), *long(1, 3)])
def test_every_engine_gives_the_same_bytes(
    expected, cluster, folder, monkeypatch, workers, protocol
):
    cut_finely(monkeypatch)
    job = awkward_job(protocol) | {"engine": with_workers(cluster, workers) if workers else "local"}
    trained = run(job, folder())
    assert results(trained) == expected[protocol]
    assert (f"Dask runs {workers} " in trained.said("note")) == bool(workers)
    if workers in (0, 2):
        assert (
            run(job, folder(), model=trained.out).scores_file.read_bytes() == expected[protocol][0]
        )


@pytest.mark.long
def test_the_probes_of_stackboost_are_the_same_on_dask(cluster, folder, monkeypatch):
    job = stack_job(crossed(), objective="regression", n_estimators=2, max_depth=2)
    local = run(job := job | {"backend": "elgamal"}, folder())
    assert terms_of(local)[-1]["multiplier"]
    monkeypatch.setattr(shards, "ROWS", 700)
    assert results(run(job | {"engine": with_workers(cluster, 2)}, folder())) == results(local)


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["vf2boost", *long("vflwc", "stackboost")])
def test_screening_constraints_and_reasons_are_the_same_on_dask(
    cluster, folder, monkeypatch, protocol
):
    monotone = {} if protocol == "vflwc" else {"x3": -1}
    job = with_keys(awkward_job(protocol), host1={"disclose": True, "monotone": monotone})

    def files(job):
        explained = run(job, folder(), model=run(job, folder()).out, reasons=2).out
        paths = (
            explained / "bank/contributions.csv",
            run(job, folder(), screen=True).out / "bank/screen.csv",
        )
        return [path.read_text() for path in paths]

    local = files(job)
    cut_finely(monkeypatch)
    assert files(job | {"engine": with_workers(cluster, 2)}) == local


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["secureboost", *long("stackboost")])
def test_the_bands_of_a_scorecard_are_counted_on_dask(cluster, tmp_path, monkeypatch, protocol):
    train, validation = holdout(mixed_customers())
    keys = {"params": {"n_estimators": 8, "max_depth": 1}, "scorecard": True, "backend": "plain"}
    job = split_job(train, protocol, 1, validation, engine=with_workers(cluster, 2), **keys)
    cut_finely(monkeypatch)
    require_counted(run(job, tmp_path), train)


@pytest.mark.full
@pytest.mark.parametrize("protocol", ["vflwc", "secureboost", *long("hetero_lr", "vf2boost")])
def test_a_worker_killed_in_mid_round_costs_only_time_and_repeats_no_nonce(
    expected, cluster, folder, monkeypatch, secret_keys, protocol
):
    """It is killed under the second key, when it holds what was kept under the first."""
    cut_finely(monkeypatch)
    monkeypatch.setattr(round_keys, "MIN_ROWS_TO_RENEW", 1)
    job, receive, seen, killed = awkward_job(protocol), encrypted.receive_shard, [], []

    def kill_on_the_way(peer, message, key, *shape):
        engine, held = key.engine, receive(peer, message, key, *shape)
        seen.append(key.is_bare)
        if key.is_bare and sum(seen) == 3:
            # The worker that holds the newest ciphertexts goes, with all else that it has.
            engine.fetch(held)
            [address, *_] = engine._client.who_has([held.content])[held.content.key]
            killed.append(engine._client.run(os.getpid)[address])
            os.kill(killed[0], signal.SIGKILL)
        return held

    monkeypatch.setattr(encrypted, "receive_shard", kill_on_the_way)
    done = run(job | {"engine": with_workers(cluster, 2)}, folder())
    assert (results(done), len(killed)) == (expected[protocol], 1)
    audit(done.messages, secret_keys).require_no_nonce_twice()


@pytest.mark.full
@pytest.mark.parametrize(
    "protocol",
    [HIDDEN[1], *slow(PAIR, "vflwc")],
)
def test_kept_nonces_give_the_scores_of_plain_numbers(
    cluster, folder, monkeypatch, secret_keys, protocol
):
    cut_finely(monkeypatch)
    monkeypatch.setattr(round_keys, "MIN_ROWS_TO_RENEW", 1)
    job = split_job(customers(), protocol, params=rounds(protocol, 3))
    done = run(job | {"engine": with_workers(cluster, 2)}, folder())
    found = audit(done.messages, secret_keys)
    found.require_no_nonce_twice()
    assert len(found.sizes) > 1
    assert results(done) == results(run(job | {"backend": "plain"}, folder()))


@pytest.mark.parametrize("name", ["paillier", *long("twisted-elgamal", "elgamal-bsgs", "plain")])
@pytest.mark.full
def test_other_backends_and_text_files(cluster, tmp_path, folder, monkeypatch, name):
    monkeypatch.setattr(shards, "ROWS", 30)
    for protocol in ("hetero_lr", "vf2boost"):
        frame = customers(90).assign(x3=lambda frame: np.where(frame.x3 > 0, "a", "b"))
        small = rounds(protocol, 2) | ({} if protocol in LOGISTIC else {"max_bin": 4})
        job = split_job(frame, protocol, backend=backend(name), params=small)
        found = [
            results(run(write_job(job | {"engine": engine}, folder()), folder()))
            for engine in ("local", with_workers(cluster, 2))
        ]
        assert found[0] == found[1]


@pytest.mark.full
def test_peers_cannot_tell_and_no_randomness_repeats(cluster, folder, monkeypatch):
    cut_finely(monkeypatch)
    job = awkward_job("hetero_lr", hosts=2)
    local, spread = (
        run(job | {"engine": each}, folder()) for each in ("local", with_workers(cluster, 2))
    )

    def outline(done):
        return sorted(
            (*route, message.name, len(message.payload)) for *route, message in done.messages
        )

    assert outline(spread) == outline(local)
    payloads = {each.payload for *_, each in spread.messages if each.type is Type.CIPHERTEXT}
    points = [body[at : at + 33] for body in payloads for at in range(42, len(body) - 4, 66)]
    assert len(set(points)) == len(points) == 3 * 3 * 400


@contextlib.contextmanager
def engine_of(job):
    with contextlib.closing(DaskEngine(load_job(job), "bank")) as engine:
        engine.start(Log(lambda _: None))
        yield engine


def bare_job(engine, **keys):
    parties = {"bank": {"role": "guest", "engine": engine}, "telco": {"role": "host"}}
    return {"protocol": "vflwc", "parties": parties, **keys}


def test_equal_tasks_draw_their_own_randomness_and_nothing_is_left(cluster, tmp_path):
    pk, sk = fastahe.generate_keys()
    with engine_of(bare_job(with_workers(cluster, 2) | {"spool": tmp_path})) as engine:
        held = engine.keep(np.arange(3))
        exports = list(
            engine.stream(engine.submit(round_keys._encrypt, pk, held, None) for _ in range(8))
        )
        assert len(list(tmp_path.rglob("*.npy"))) == 1
        del held
        assert not list(tmp_path.rglob("*.npy"))
        array = engine.run(pk.from_bytes, exports[0])
        assert engine.run(sk.decrypt, array).tolist() == [0, 1, 2]
    assert (len(set(exports)), list(tmp_path.iterdir())) == (8, [])
    with distributed.Client(cluster) as client:
        kept = client.run(lambda: fastahe.workers._secret.cache_info().currsize)
    assert set(kept.values()) == {0}


@pytest.mark.full
def test_workers_never_see_an_excluded_row(cluster, tmp_path, folder):
    job = split_job(customers(), "vflwc", params={"epochs": 1})
    frame = job["parties"]["host1"]["data"].astype({"x3": str})
    expected = run(with_keys(job, host1={"data": frame[10:]}), folder())
    (exclude := tmp_path / "exclude.txt").write_text("\n".join(frame.id[:10]))
    keys = {"data": frame.assign(x3=["oops"] * 10 + list(frame.x3[10:])), "exclude": exclude}
    found = run(with_keys(job, host1=keys) | {"engine": with_workers(cluster, 1)}, folder())
    assert results(found) == results(expected)


@pytest.mark.full
def test_workers_read_the_parts_and_name_a_bad_cell(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "CELLS_AT_ONCE", 1)
    job = split_job(customers(), "vflwc", params={"epochs": 1}, engine=with_workers(cluster, 2))
    frame = job["parties"]["host1"]["data"].astype({"x3": str}).rename(columns={"x2": "a.b"})
    job["parties"]["host1"]["data"] = parts = tmp_path / "parts"
    parts.mkdir()
    for part in range(3):
        frame[100 * part : 100 * part + 100].to_parquet(parts / f"{part}.parquet", index=False)
    here, read = set(), parquet.ParquetColumns.__getitem__
    monkeypatch.setattr(
        parquet.ParquetColumns, "__getitem__", lambda self, name: here.add(name) or read(self, name)
    )
    scales = run(job, tmp_path / "good").part("host1")["columns"]
    assert {name: each["kind"] for name, each in scales.items()} == {
        "a.b": "number",
        "x3": "number",
    }
    assert here == {"id", "y"}

    def spoil(name, event):
        if (name, event.get("phase")) == ("host1", "align"):
            frame[:100].assign(x3=["1"] * 99 + ["oops"]).to_parquet(
                parts / "0.parquet", index=False
            )

    with pytest.raises(InputError, match="parts has changed during the run"):
        run(job, tmp_path / "changed", watch=spoil)
    with pytest.raises(InputError, match=r"row 100, column 'x3': 'oops' is not a number"):
        run(job, tmp_path / "bad")


def test_an_own_cluster_is_on_loopback_with_tls_and_no_pages():
    before = set(psutil.Process().net_connections()), set(psutil.Process().children(recursive=True))
    with engine_of(bare_job({"name": "dask", "workers": 2})) as engine:
        workers = [psutil.Process(pid) for pid in engine._client.run(os.getpid).values()]
        sockets = {
            each for process in (psutil.Process(), *workers) for each in process.net_connections()
        }
        places = [each.laddr for each in sockets - before[0] if each.status == psutil.CONN_LISTEN]
        assert {place.ip for place in places} == {"127.0.0.1"}
        addresses = [engine._client.scheduler.address, *engine._client.nthreads()]
        assert [address.split(":")[0] for address in addresses] == ["tls"] * 3
        with pytest.raises((OSError, TypeError)):
            distributed.Client(addresses[0].replace("tls:", "tcp:"), timeout=0.5)
        for place in places:
            with pytest.raises(OSError):  # noqa: PT011
                urllib.request.urlopen(f"http://127.0.0.1:{place.port}/health", timeout=2)
    assert not psutil.wait_procs(workers, timeout=10)[1]


@pytest.mark.full
def test_the_commands_start_workers_and_leave_none(expected, tmp_path):
    job = awkward_job("vf2boost")
    job["parties"]["host1"]["engine"] = {"name": "dask", "workers": 2}
    path = write_job(job, tmp_path)
    assert "Dask runs 2" in command("check", path)
    text = command("train", path, "--out", tmp_path / "out")
    assert (tmp_path / "out" / "bank" / "scores.csv").read_bytes() == expected["vf2boost"][0]
    assert "distributed" not in text

    (scratch := tmp_path / "scratch").mkdir()
    endless = ("--set", "params.n_estimators=9999", "--out", tmp_path / "stopped")
    process = start("train", path, *endless, TMPDIR=str(scratch))
    wait_until(lambda: list(tmp_path.glob("stopped/host1/checkpoints/*.npz")))
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert "resource_tracker" not in finish(process, status=130)
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
    assert (len(family) >= 5, list(scratch.iterdir())) == (True, [])


@pytest.mark.full
def test_ctrl_c_leaves_no_spool_and_no_key_on_a_cluster(cluster, tmp_path):
    (spool := tmp_path / "spool").mkdir()
    job = job_on(with_workers(cluster, 1) | {"spool": str(spool)}) | {"params": {"epochs": 9999}}
    process = start("train", write_job(job, tmp_path), "--out", tmp_path / "out")
    wait_until(lambda: list(tmp_path.glob("out/bank/checkpoints/*.npz")))
    assert list(spool.iterdir())
    process.send_signal(signal.SIGINT)
    finish(process, status=130)
    with distributed.Client(cluster) as client:
        kept = client.run(lambda: fastahe.workers._scheme.cache_info().currsize)
    assert (set(kept.values()), list(spool.iterdir())) == ({0}, [])


def refusal(job, out):
    def watch(name, event):
        assert name != "bank" or event.get("phase") in (None, "connect")

    with pytest.raises(InputError) as caught:
        run(job, out, watch=watch)
    return str(caught.value)


def job_on(engine, **keys):
    job = split_job(customers(), "vflwc", params={"epochs": 1}, **keys)
    job["parties"]["bank"]["engine"] = engine
    return job


@contextlib.contextmanager
def started(spec, **keys):
    parties = {"bank": {"role": "guest"}, "telco": {"role": "host"}}
    job = load_job({"protocol": "vflwc", "parties": parties, "engine": spec, **keys})
    with contextlib.closing(DaskEngine(job, "bank")) as engine:
        engine.start(Log(lambda _: None))
        yield engine


@pytest.mark.full
def test_a_slow_task_and_a_slow_transfer_are_waited_for(cluster, monkeypatch):
    monkeypatch.setattr(on_dask, "_LOOK_SECONDS", 0.1)
    transfers, gather = [], distributed.Client._gather

    async def slowly(*arguments, **keys):
        transfers.append(None)
        assert len(transfers) == 1, "the transfer began anew"
        await asyncio.sleep(2.5)
        return await gather(*arguments, **keys)

    with started(with_workers(cluster, 1)) as engine:
        assert engine.run(time.sleep, 0.5) is None
        monkeypatch.setattr(distributed.Client, "_gather", slowly)
        assert engine.run(abs, -7) == 7


@pytest.mark.full
@pytest.mark.timeout(120)
def test_a_worker_that_stays_paused_beside_a_running_one_ends_the_run(monkeypatch):
    def lower_the_limit(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-6

    monkeypatch.setattr(on_dask, "_LOOK_SECONDS", 0.1)
    with (
        local_cluster(n_workers=2) as cluster,
        started(with_workers(cluster, 2), start_timeout=1) as engine,
    ):
        client, [address, _] = engine._client, cluster.scheduler.workers
        monkeypatch.setattr(client, "submit", partial(client.submit, workers=[address]))
        tasks = [engine.submit(time.sleep, 3) for _ in range(3)]
        wait_until(lambda: len(client.processing()[address]) == 3)
        client.run(lower_the_limit, workers=[address])
        with pytest.raises(RunError, match=f"{address} has paused for 1 s for lack of memory"):
            list(map(engine.fetch, tasks))


def test_a_tasks_own_timeout_and_a_closed_client_are_told_apart(cluster):
    with started(with_workers(cluster, 1)) as engine:
        with pytest.raises(TimeoutError, match="its own"):
            engine.run(exec, "raise TimeoutError('its own')")
        engine._client.close()
        with pytest.raises(RunError, match="scheduler is lost"):
            engine.run(abs, -7)


def test_an_unreachable_scheduler_and_a_missing_extra(tmp_path, monkeypatch):
    job = job_on({"name": "dask", "address": f"127.0.0.1:{free_port()}"}, timeout=2)
    assert "bank: No Dask scheduler answers at tcp://127.0.0.1" in refusal(job, tmp_path)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[dask]'" in refusal(job, tmp_path)


@pytest.mark.full
def test_no_worker_another_version_and_no_package(tmp_path):
    with local_cluster(n_workers=0) as cluster, distributed.Client(cluster) as client:
        job = job_on({"name": "dask", "address": cluster.scheduler_address})
        with pytest.raises(RunError, match="no worker for 2 s"):
            vfl.train(job | {"start_timeout": 2}, tmp_path)
        with_workers(cluster, 1)
        client.run(exec, "import vfl; vfl.__version__ = '0.0.1'", {})
        assert "has vfl 0.0.1, and the party has vfl" in refusal(job, tmp_path)
        client.run(exec, "import sys; sys.modules['vfl'] = None", {})
        assert "cannot import vfl" in refusal(job, tmp_path)


@pytest.mark.full
def test_a_cluster_with_its_own_certificates(tmp_path):
    files = {}
    for name, credentials in (issue(["cluster"]) | issue(["stranger"])).items():
        files[name] = {key: str(tmp_path / f"{name}.{key}") for key in ("ca", "cert", "key")}
        for path, content in zip(files[name].values(), credentials, strict=True):
            with open(path, "wb") as file:
                file.write(content)
    own = files["cluster"]
    keys = {
        f"tls_{role}_{key}": own[key]
        for role in ("scheduler", "worker", "client")
        for key in ("cert", "key")
    }
    security = distributed.Security(require_encryption=True, tls_ca_file=own["ca"], **keys)
    with local_cluster(n_workers=1, protocol="tls", security=security) as cluster:
        engine = {"name": "dask", "address": cluster.scheduler_address}
        assert run(job_on(engine | {"tls": own}), tmp_path / "out").report["iterations"] == 1
        for wrong in (engine, engine | {"tls": files["stranger"]}):
            assert "`engine.tls`" in refusal(job_on(wrong, timeout=3), tmp_path / "refused")


@pytest.mark.full
def test_a_lost_scheduler_ends_the_run(tmp_path):
    port = free_port()
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = (["scheduler", "--port", str(port)], ["worker", f"127.0.0.1:{port}", "--no-nanny"])
    servers = [
        subprocess.Popen([sys.executable, "-m", "dask", *each, *options]) for each in commands
    ]
    try:
        job = job_on({"name": "dask", "address": f"127.0.0.1:{port}"}, timeout=10)
        with pytest.raises(RunError, match="bank: The Dask scheduler is lost"):
            run(
                job | {"params": {"epochs": 9}},
                tmp_path,
                watch=lambda _, event: event.get("round") and servers[0].kill(),
            )
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.mark.parametrize(
    ("engine", "words"),
    [
        ("dask", "either `address`"),
        ("ray", "'ray' is unknown"),
        ({"workers": 2}, "Add `name: dask`"),
        ({"name": "dask", "address": "scheduler"}, "like tls://"),
        ({"name": "dask", "workers": 0}, "engine.workers"),
    ],
)
def test_a_wrong_engine_key(engine, words):
    with pytest.raises(InputError, match=words):
        load_job(bare_job(engine))


@pytest.mark.full
@pytest.mark.parametrize("protocol", [HIDDEN[1], *long(PAIR)])
def test_the_variants_give_the_same_bytes_and_exposure(cluster, folder, monkeypatch, protocol):
    base = awkward_job(protocol.partition("/")[0])
    job = base | (
        {"coordinator": False}
        if protocol == PAIR
        else {"params": base["params"] | {"partitions": "hidden"}}
    )
    local = run(job, folder())
    cut_finely(monkeypatch)
    job["engine"] = with_workers(cluster, 2)
    spread = run(job, folder())
    assert results(spread) == results(local)
    assert spread.report["exposure"] == local.report["exposure"]
    assert run(job, folder(), model=spread.out).scores_file.read_bytes() == results(local)[0]


@pytest.mark.full
def test_the_buckets_of_an_intersection_are_tasks(cluster):
    roles = {"bank": {"role": "guest"}, "host1": {"role": "host"}}
    job = load_job({"parties": roles, "engine": with_workers(cluster, 2)})
    ids = [f"c{at}" for at in range(150_000)]
    with contextlib.closing(engine := choose_engine(job, "bank")):
        engine.start(Log(lambda _: None))
        found = intersect(Wires(engine=engine), [ids[:140_000]], [ids[130_000:]])
    assert found == [[ids[130_000:140_000]]] * 2
