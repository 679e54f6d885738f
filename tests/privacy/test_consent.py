"""A party that runs alone takes part in nothing that exposes it, unless its own job consents."""

import pytest

from tests.jobs import (
    HIDDEN,
    PAIR,
    TREES,
    consenting,
    customers,
    for_few_customers,
    holdout,
    rounds,
    split_job,
    with_keys,
    write_job,
)
from tests.ports import free_port
from tests.running import command, deploy, run, run_alone, wait_until
from tests.serving import ByCommand, InProcess, small_job
from vfl import InputError
from vfl.commands.checking import check_job
from vfl.errors import Error
from vfl.run.loading import load_job
from vfl.transport.link import Link

SAFE = "`protocol: stackboost`"
COLUMNS, LABELS = "`parties.host1.accept_column_leakage: true`", "`accept_label_leakage: true`"
CONSENT = {"accept_column_leakage": True}


def job_of(protocol, frame=None, hosts=1, **keys):
    train, validation = holdout(customers(200) if frame is None else frame)
    params = rounds(protocol, 2) | keys.pop("params", {})
    job = split_job(train, protocol, hosts, validation, backend="plain", params=params, **keys)
    if protocol != PAIR:
        return deploy(job, consents=False)
    return with_keys(for_few_customers(job), bank={"address": f"127.0.0.1:{free_port()}"})


@pytest.fixture
def apart(folder, monkeypatch):
    """Runs each party alone, on `job` unless it has its own. Gives the errors by party."""
    monkeypatch.setattr("vfl.report.files._draw", lambda _: [])
    send = Link.send

    def watched(link, message):
        apart.received.setdefault(link.peer, set()).add(message.name)
        send(link, message)

    def apart(job, own=(), **asked):
        jobs = dict.fromkeys(job["parties"], job) | dict(own)
        paths = {name: write_job(each, folder()) for name, each in jobs.items()}
        apart.received = {}
        ended = run_alone(paths, {name: folder() for name in jobs}, **asked)
        return {name: each for name, each in ended.items() if isinstance(each, Error)}

    apart.received = {}
    monkeypatch.setattr(Link, "send", watched)
    return apart


def require_refusal(errors, refuser, key, parties=("bank", "host1")):
    assert set(errors) == set(parties)
    assert isinstance(errors[refuser], InputError)
    for error in errors.values():
        assert all(words in str(error) for words in (f"{refuser} has not consented", SAFE, key))


@pytest.mark.parametrize("protocol", [*TREES, *HIDDEN, "vflwc"])
def test_a_host_refuses_to_train_before_alignment(apart, protocol):
    job = job_of(protocol, accept_label_leakage=True)
    require_refusal(apart(job), "host1", COLUMNS)
    assert "bank" not in apart.received
    assert apart(job, {"host1": with_keys(job, host1=CONSENT)}) == {}


def test_the_guests_job_cannot_consent_for_a_host(apart):
    job = consenting(job_of(HIDDEN[0]))
    own = with_keys(job, host1={"accept_column_leakage": False})
    require_refusal(apart(job, {"host1": own}), "host1", COLUMNS)


def test_a_host_refuses_to_go_on_from_a_model(apart, folder):
    job = job_of(HIDDEN[0])
    require_refusal(apart(job, earlier=run(job, folder()).out), "host1", COLUMNS)


@pytest.mark.parametrize("protocol", TREES)
def test_a_guest_refuses_shown_partitions_before_alignment(apart, protocol):
    errors = apart(with_keys(job_of(protocol), host1=CONSENT))
    require_refusal(errors, "bank", LABELS)
    assert "`params.partitions: shown`" in str(errors["bank"])
    assert "host1" not in apart.received


@pytest.mark.parametrize("protocol", ["secureboost", HIDDEN[1]])
def test_a_host_refuses_to_score_with_trees_whatever_the_jobs_protocol(apart, folder, protocol):
    model, job = run(job_of(protocol), folder()).out, job_of(PAIR)
    require_refusal(apart(job, model=model), "host1", COLUMNS)
    assert "bank" not in apart.received
    assert apart(job, {"host1": with_keys(job, host1=CONSENT)}, model=model) == {}


def test_the_protocol_that_the_refusals_name_needs_no_consent(apart, folder):
    job = job_of("stackboost")
    assert apart(job) == apart(job, model=run(job, folder()).out) == {}


def test_screening_and_a_linear_models_scores_need_no_consent(apart, folder):
    model, job = run(job_of("vflwc"), folder()).out, job_of("secureboost")
    assert apart(job, model=model) == apart(job, screen=True) == {}


@pytest.mark.parametrize("protocol", ["hetero_lr", PAIR])
@pytest.mark.parametrize("params", [{}, {"epochs": None}], ids=["fixed steps", "converging"])
def test_a_host_refuses_a_guest_with_too_many_columns_before_any_score(apart, protocol, params):
    """160 rows train, which is 8 for each of 20 sums. In `wide`, one of them does not match."""
    narrow = job_of(protocol, customers(200, 19), [["x0"]], params=params)
    wide = with_keys(narrow, host1={"data": narrow["parties"]["host1"]["data"].iloc[1:]})
    errors = apart(wide)
    require_refusal(errors, "host1", COLUMNS, wide["parties"])
    assert "under 8 rows" in str(errors["host1"])
    assert not [name for name in apart.received["bank"] if "score" in name]
    assert apart(wide, {"host1": with_keys(wide, host1=CONSENT)}) == apart(narrow) == {}
    assert "0/scores" in apart.received["bank"]


@pytest.mark.parametrize(
    ("protocol", "columns", "keys"),
    [
        ("hetero_lr", 19, {}),
        (PAIR, 19, {}),
        (PAIR, 9, {"cv": 2}),
        (PAIR, 8, {"params": {"batch_size": 40}}),
    ],
)
def test_a_host_refuses_a_file_with_too_many_columns_before_alignment(
    apart, protocol, columns, keys
):
    """160 rows train. A sum needs 8 for each of the guest's columns, and for two more."""
    job = job_of(protocol, customers(200, columns + 1), [["x0"]], **keys)
    errors = apart(job)
    require_refusal(errors, "host1", COLUMNS, job["parties"])
    assert "under 8 rows" in str(errors["host1"])
    assert "bank" not in apart.received
    assert apart(job, {"host1": with_keys(job, host1=CONSENT)}) == {}


def test_a_host_does_not_refuse_early_what_the_matched_rows_may_allow(apart):
    assert apart(job_of(PAIR, customers(200, 19).assign(same=1.0), [["x0"]])) == {}
    # All 160 rows would make two batches of 80, but the 150 that match make one.
    job = job_of(PAIR, customers(200, 13), [["x0"]], params={"batch_size": 80})
    assert apart(with_keys(job, host1={"data": job["parties"]["host1"]["data"].iloc[10:]})) == {}


def test_a_party_says_why_it_refuses_before_it_waits_for_its_peers(folder, monkeypatch):
    monkeypatch.setattr("vfl.transport.greeting.SECONDS_TO_REFUSE", 0.1)
    notes = []
    monkeypatch.setattr("vfl.events.Log.note", lambda _, text: notes.append(text))
    run_alone({"host1": write_job(job_of("vflwc"), folder())}, {"host1": folder()})
    assert any(COLUMNS in note for note in notes)


@pytest.mark.parametrize(("name", "key"), [("bank", LABELS), ("host1", COLUMNS)])
def test_a_party_without_peers_refuses_as_its_check_does(apart, folder, monkeypatch, name, key):
    monkeypatch.setattr("vfl.transport.greeting.SECONDS_TO_REFUSE", 0.1)
    path = write_job(job_of("secureboost", start_timeout=3600), folder())
    with pytest.raises(InputError, match=key) as checked:
        check_job(load_job(path), name, lambda *_: None, allow_plain=True)
    assert str(run_alone({name: path}, {name: folder()})[name]) == str(checked.value)
    assert list(check_job(load_job(path), None, lambda *_: None)) == ["bank", "host1"]


@pytest.mark.parametrize("protocol", ["secureboost", HIDDEN[1]])
def test_a_host_refuses_to_serve_trees_and_the_guest_hears_why(folder, monkeypatch, protocol):
    job = small_job(protocol)
    service = InProcess(job, run(job, folder()).out, folder(), monkeypatch)
    try:
        service.start("bank")
        keys = ("accept_column_leakage=false", "max_exposure=1")
        service.start("host1", settings=[f"parties.host1.{key}" for key in keys])
        wait_until(lambda: service.running["host1"].done() or service.traffic)
        assert not service.traffic
        for text in (str(service.error_of("host1")), service.log()):
            assert all(words in text for words in ("host1 has not consented", SAFE, COLUMNS))
        assert not service.state("host1").exists()
    finally:
        service.close()


@pytest.mark.full
def test_the_commands_of_all_parties_on_one_machine_need_no_consent(folder):
    job, model = small_job("secureboost"), folder()
    command("train", path := write_job(job, folder()), "--out", model)
    command("predict", path, "--model", model, "--out", folder())
    service = ByCommand(job, model, folder())
    try:
        service.start(None, "--set", "parties.host1.accept_column_leakage=false").wait_until()
    finally:
        service.close()
