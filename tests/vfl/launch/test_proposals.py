"""What a host that stands by takes from a guest, and what it refuses and records."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.jobs import STACK, customers, split_job, with_keys, write_job
from tests.ports import free_port
from tests.running import run, run_alone
from vfl.errors import Error, PeerError, RefusalError
from vfl.job.loading import dump_job
from vfl.launch.child import Parent
from vfl.launch.proposals import job_for, stated_keys
from vfl.launch.standing import TakeOneRun
from vfl.run import session
from vfl.run.loading import load_job
from vfl.transport.greeting import Proposal

FRAME = customers(400)
PARTIES = split_job(FRAME, STACK)["parties"]
OPEN = {"parties": PARTIES}


def taken(own, proposed, command="train", folder=None):
    """The host's job, and the guest's keys as they travel."""
    own, theirs = (load_job(write_job(each, folder())) for each in (own, OPEN | proposed))
    agreed = json.loads(json.dumps(session.agreed_keys(theirs, command)))
    return job_for(own, "host1", stated_keys(own), agreed), agreed


@pytest.mark.parametrize(
    ("own", "proposed"),
    [
        ({}, {"params": {"max_depth": 1, "early_stopping_rounds": 3}, "seed": 3, "cv": 10}),
        ({}, {"protocol": "secureboost", "params": {"goss": True}, "backend": "paillier"}),
        ({}, {"protocol": "vflwc", "params": {"objective": "regression", "l1": 0.3}}),
        ({}, {"protocol": "hetero_lr", "coordinator": False, "backend": "bfv"}),
        ({}, {"backend": {"name": "paillier", "key_bits": 4096, "max_bits": 60}}),
        ({"params": {"n_estimators": 5000}}, {"params": {"n_estimators": 5000, "gamma": 1}}),
        ({"backend": "plain"}, {"backend": "plain", "accept_label_leakage": True}),
    ],
)
def test_the_guest_chooses_what_the_host_leaves_open(folder, own, proposed):
    job, agreed = taken(OPEN | own, proposed, folder=folder)
    assert session.agreed_keys(job, "train") == agreed
    assert job.parties["host1"].accept_column_leakage is False


@pytest.mark.parametrize(
    ("own", "proposed", "words"),
    [
        ({"protocol": STACK}, {"protocol": "vflwc"}, "its own job has 'stackboost'"),
        ({"params": {"max_depth": 4}}, {"params": {"max_depth": 5}}, "its own job has 4"),
        ({"params": {"max_depth": 4}}, {"protocol": "vflwc"}, "means nothing to vflwc"),
        ({"seed": 0}, {"seed": 1}, "`seed: 1`"),
        ({"backend": "paillier"}, {"backend": {"name": "paillier", "key_bits": 2048}}, "weak key"),
        ({}, {"backend": {"name": "cl", "conductor_bits": 80}}, "conductor_bits"),
        ({}, {"backend": {"name": "paillier", "key_bits": 16384}}, "at most 8,192"),
        ({}, {"params": {"max_depth": 11}}, "at most 10"),
        ({}, {"cv": 11}, "at most 10"),
        ({}, {"protocol": "hetero_lr"}, "names none"),
    ],
)
def test_it_holds_the_guest_to_its_own_keys_and_to_the_limits(folder, own, proposed, words):
    with pytest.raises(RefusalError, match=words):
        taken(OPEN | own, proposed, folder=folder)


@pytest.mark.parametrize(
    "keys",
    [
        {"parties.host1.data": "/etc/passwd"},
        {"parties": {"host1": {"role": "host", "max_exposure": 1}}, "engine.name": "dask"},
        {"engine": {"name": "dask", "address": "127.0.0.1:9"}},
        {"dataset": "mnist"},
        {"backend.table_bits": 40},
        {"backend.name": ["elgamal"]},
        {"backend.name": "somebody's"},
        {"backend.key_bits": "4096"},
        {"params.": 1},
        {"params.max_depth": float("nan")},
        {"params.max_depth": [[]]},
        {"protocol": {}},
        {"command": "serve"},
        {"command": []},
    ],
    ids=str,
)
def test_no_other_key_and_no_odd_value_gets_in(folder, keys):
    own = load_job(write_job(OPEN, folder()))
    with pytest.raises(RefusalError):
        job_for(own, "host1", {}, session.agreed_keys(own, "train") | keys)


@pytest.fixture
def propose(alone, folder, monkeypatch):
    """Runs a guest against one turn of a host that stands by, and gives how both ended."""
    monkeypatch.setattr("vfl.report.files._draw", lambda _: [])
    address, runs = f"127.0.0.1:{free_port()}", folder()

    def propose(keys, out=None, **asked):
        own = {name: {"state": str(alone.state(name))} for name in PARTIES}
        own["bank"] |= {"address": address, "predict": FRAME[:20]}
        paths = [write_job(with_keys(OPEN | each, **own), folder()) for each in ({}, keys)]
        order = TakeOneRun(
            job=dump_job(load_job(paths[0])),
            name="host1",
            stated={},
            out=runs,
            accept_changes=False,
        )
        with ThreadPoolExecutor(1) as thread:
            host = thread.submit(order.carry_out, Parent(lambda _: None, None))
            guest = run_alone({"bank": paths[1]}, {"bank": out or folder()}, **asked)["bank"]
            return guest, host.exception() or host.result()

    propose.runs = runs
    return propose


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"backend": {"name": "paillier", "key_bits": 1024}}, "weak key"),
        ({"backend": "plain"}, "the backend 'plain'"),
        ({"protocol": "secureboost"}, "has not consented"),
        ({"params": {"n_estimators": 100_000}}, "at most 1,000"),
    ],
)
def test_a_refusal_is_told_and_recorded(alone, propose, keys, words):
    guest, host = propose(keys)
    assert (type(guest), type(host)) == (PeerError, RefusalError)
    [mine], [theirs] = alone.entries("host1"), alone.entries("bank")
    assert all(words in each for each in (str(guest), mine.reason, theirs.reason))
    assert (mine.outcome, mine.run, mine.bytes) == ("refused", theirs.run, {})
    assert mine.peers["bank"].digest == theirs.peers["host1"].digest
    assert list(propose.runs.iterdir()) == []


def test_an_unknown_model_is_refused(alone, propose, folder):
    model = run(OPEN | {"backend": "plain"}, folder()).out
    for asked in ({"model": model}, {"earlier": model}):
        assert "no part of the model" in str(propose({}, **asked)[0])
    assert [each.outcome for each in alone.entries("host1")] == ["refused"] * 2


@pytest.mark.parametrize("key", ["run", "model", "earlier"])
def test_a_path_is_refused(alone, propose, folder, monkeypatch, key):
    elsewhere = run(OPEN | {"backend": "plain"}, folder()).out
    before = sorted(elsewhere.rglob("*"))
    fields = {"run": "0" * 32, key: f"../{elsewhere.name}"}
    monkeypatch.setattr(session, "with_models", lambda *_: Proposal(**fields))
    guest, host = propose({}, **{} if key == "run" else {key: elsewhere})
    assert isinstance(guest, Error)
    assert "named by other than its id" in str(host)
    assert [each.outcome for each in alone.entries("host1")] == ["refused"]
    assert sorted(elsewhere.rglob("*")) == before


def test_it_keeps_each_model_under_its_run_and_lets_none_be_replaced(propose, folder, monkeypatch):
    keys = {"protocol": "hetero_lr", "coordinator": False, "params": {"epochs": 2}}
    trained, _ = propose(keys, out := folder())
    part = (propose.runs / trained.run / "host1" / "model.json").read_bytes()
    assert propose(keys, model=out)[0].model == propose(keys, earlier=out)[0].earlier == trained.run
    assert propose(keys, out, resume=True)[0].run == trained.run
    monkeypatch.setattr(session.resuming, "id_of_run", lambda *_: trained.run)
    for asked in ({}, {"resume": True}):
        assert all(isinstance(each, Error) for each in propose(keys, **asked))
    assert (propose.runs / trained.run / "host1" / "model.json").read_bytes() == part
