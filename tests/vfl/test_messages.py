"""Recorded runs against the declarations of their messages."""

import json
import struct

import pytest

from fastahe import oprf
from tests.jobs import HIDDEN, PAIR, STACK, customers, holdout, rounds, split_job, with_keys
from tests.marks import slow
from tests.running import run
from vfl import RunError, protocols
from vfl.linear.hetero_lr_steps import SINGLED_OUT
from vfl.role.alignment import ADMITTED
from vfl.run.messages import LEDGER_LINE, prediction_messages, screening_messages, training_messages
from vfl.screening.messages import QUESTION_HASH
from vfl.transport.frames import Type

COMMANDS = {"train": training_messages, "predict": prediction_messages}
DECLARED = {"/".join(filter(None, [each.name, each.variant_name])): each for each in protocols.ALL}


def small_job(protocol, hosts):
    """With row weights, and a first host that wins roots, so that every message is needed."""
    frame = customers(300, 6)
    frame = frame.assign(w=1 + frame.index % 2, y=frame.y | (frame.x3 > 0.5))
    if protocol == STACK:
        # Every host needs a tree.
        frame["y"] = 1 * (frame.x3 + frame.x4 > 0)
    train, validation = holdout(frame)
    hosts = 1 if protocol == PAIR else hosts
    return split_job(train, protocol, hosts, validation, params=rounds(protocol, 3))


def job_with_options(protocol, hosts):
    """It needs the optional messages, of which a second host gets none that it can be spared."""
    job = with_keys(small_job(protocol, hosts), host1={"disclose": {"x3": "usage"}})
    if "n_estimators" in job["params"]:
        job["params"] = job["params"] | {"max_depth": 1, "n_estimators": 8}
        job = with_keys(job, host1={"monotone": {"x3": 1}})
    return job | {"scorecard": True}


def job_with_other_options(protocol, hosts):
    """It needs those that the first cannot be combined with, if it goes on from its own model."""
    job = small_job(protocol, hosts)
    bank = job["parties"]["bank"]
    rows = {
        key: bank[key].assign(customer=bank[key].id, month=1)
        for key in ("data", "validation", "predict")
    }
    # So many do not match that the parties compare the formats of their ids.
    rows["data"].loc[::4, "customer"] += "x"
    if "epochs" in job["params"]:
        job["params"] |= {"l1": 1} | ({"objective": "multiclass"} if protocol == "vflwc" else {})
    theirs = {
        name: {"data": party["data"].assign(month=1), "id": ["id", "month"]}
        for name, party in job["parties"].items()
        if party["role"] == "host"
    }
    return with_keys(job, bank=rows | {"join": ["customer", "month"]}, **theirs)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Each run is made once."""
    runs = {}

    def arguments(protocol, hosts, command, has_options=False):
        job = (job_with_options if has_options else small_job)(protocol, hosts)
        if command != "predict":
            return job, {"screen": command == "screen"}
        model = record(protocol, hosts, "train", has_options).out
        return job, {"model": model, "reasons": 2 * has_options}

    def record(protocol, hosts, command, has_options=False):
        if (key := (protocol, hosts, command, has_options)) not in runs:
            job, asked = arguments(*key)
            runs[key] = run(job, tmp_path_factory.mktemp(command), **asked)
        return runs[key]

    record.arguments = arguments
    return record


def bare_name(packet):
    return packet.name.rpartition("/")[2]


# tests/vfl/ledger holds them against their declarations.
ONLY_ALONE = (ADMITTED, LEDGER_LINE, QUESTION_HASH, SINGLED_OUT)


@pytest.mark.parametrize(
    ("protocol", "hosts"),
    [*((each, 2) for each in DECLARED if each != PAIR), (PAIR, 1), ("vflwc", 1)],
)
@pytest.mark.parametrize("command", ["train", *slow("predict")])
def test_a_run_sends_what_is_declared_and_its_report_says_what_that_reveals(
    recorded, folder, protocol, hosts, command
):
    messages = COMMANDS[command](DECLARED[protocol])
    declared, seen = declared_and_seen(recorded(protocol, hosts, command), messages, hosts)
    usual = {each for each, message in declared.items() if not message.is_optional}
    assert usual <= seen
    assert {name for _, _, name, _ in seen - usual} <= {"scores", "product", "directive"}
    if optional := set(declared) - seen:
        done = recorded(protocol, hosts, command, True)
        _, seen = declared_and_seen(done, messages, hosts)
        job = job_with_other_options(protocol, hosts)
        asked = {"earlier" if command == "train" else "model": run(job, folder()).out}
        seen |= declared_and_seen(run(job, folder(), **asked), messages, hosts)[1]
        if "epochs" in job["params"] and command == "train":
            for params in ({}, {"objective": "regression"}):
                searched = run(job | {"params": params}, folder())
                seen |= declared_and_seen(searched, messages, hosts)[1]
        if protocol == "vflwc" and command == "train":
            job = job | {"params": {"objective": "poisson", "epochs": 2}}
            bank = job["parties"]["bank"]
            for key in ("data", "validation"):
                bank[key] = bank[key].assign(y=1 * (bank[key].x0 > 1))
            seen |= declared_and_seen(run(job, folder()), messages, hosts)[1]
        if protocol == STACK and command == "train":
            probed = run(split_job(customers(2600), STACK, backend="plain"), folder())
            seen |= declared_and_seen(probed, messages, hosts)[1]
        assert optional <= seen <= set(declared)


def test_a_screening_sends_what_is_declared(recorded, folder):
    declared, seen = declared_and_seen(recorded("vflwc", 2, "screen"), screening_messages(), 2)
    unsent = {name for _, _, name, _ in set(declared) - seen}
    assert unsent == {"joined", "customers", "id format", "own parts", "agreed parts"}
    joined = run(job_with_other_options("secureboost", 2), folder(), screen=True)
    assert declared_and_seen(joined, screening_messages(), 2)[1] == set(declared)


def declared_and_seen(done, messages, hosts):
    """It also requires that each party's report says what it has learnt."""
    roles = {name: party["role"] for name, party in done.report["parties"].items()}
    declared = {
        (sender, receiver, message.name, message.content.wire_type): message
        for message in messages
        if message not in ONLY_ALONE
        for sender in message.route.senders
        for receiver in message.route.receivers
        if {sender, receiver} <= set(roles.values()) and hosts >= message.least_hosts
    }
    seen = {
        (roles[sender], roles[receiver], bare_name(packet), packet.type)
        for sender, receiver, packet in done.messages
    }
    for name, party in done.report["parties"].items():
        received = {
            declared[roles[sender], roles[name], bare_name(packet), packet.type].reveals
            for sender, receiver, packet in done.messages
            if receiver == name
        }
        assert set(party["learns"]) == received - {None}
        assert done.report["learns"][name] == party["learns"]
    return declared, seen


def test_a_predictions_report_lists_its_own_leaks_and_not_those_of_training(recorded):
    trained, predicted = (
        " ".join(recorded("secureboost", 1, command).report["parties"]["host1"]["learns"])
        for command in COMMANDS
    )
    assert ("share a node" in trained, "share a node" in predicted) == (True, False)
    learnt = recorded("secureboost", 1, "predict").report["learns"]["bank"]
    assert "even of those that the row does not reach" in " ".join(learnt)


def misshapen(packet):
    """The frame around it stays well-formed, and so does JSON."""
    if packet.type is Type.JSON:
        return b'{"unheard of":[1]}'
    if packet.type is Type.NUMBERS:
        return packet.payload + b"\xff" * 8
    if packet.type is Type.POINTS:
        return packet.payload + b"\xff" * 33 * 16
    return packet.payload[:-33]


def error_after(job, out, sender, name, change, **asked):
    """The first such message of the sender is changed on its way."""
    changed = []

    def alter(source, _, packet):
        if (source, bare_name(packet)) != (sender, name) or changed:
            return packet
        payload = change(packet)
        if payload is None:
            return packet
        changed.append(packet)
        return packet._replace(payload=payload)

    with pytest.raises(RunError) as caught:
        run(job, out, alter=alter, **asked)
    return str(caught.value)


@pytest.mark.parametrize(
    ("protocol", "command"),
    [
        ("secureboost", "predict"),
        *(pytest.param(each, "train", marks=pytest.mark.full) for each in DECLARED),
        (HIDDEN[0], "predict"),
        pytest.param("vflwc", "predict", marks=pytest.mark.full),
        pytest.param("vflwc", "screen", marks=pytest.mark.full),
    ],
)
def test_every_message_of_a_wrong_shape_names_its_sender(recorded, folder, protocol, command):
    tried = set()
    for has_options in (False, True):
        job, asked = recorded.arguments(protocol, 2, command, has_options)
        messages = recorded(protocol, 2, command, has_options).messages
        sent = {(sender, bare_name(packet)) for sender, _, packet in messages if sender != "host2"}
        for sender, name in sorted(sent - tried):
            error = error_after(job, folder(), sender, name, misshapen, **asked)
            assert f"{sender} sent {name!r}" in error or f"{sender} was refused" in error, error
        tried |= sent


LOW_ORDER_KEYS = json.dumps({"host1": "0" * 64, "host2": "0" * 64}).encode()


def with_fields(kind, **changes):
    def change(packet):
        content = json.loads(packet.payload)
        return json.dumps(content | changes).encode() if content["kind"] == kind else None

    return change


@pytest.mark.parametrize(
    ("protocol", "sender", "name", "change"),
    [
        ("secureboost", "bank", "order", with_fields("divide", tied=[10**6])),
        ("secureboost", "bank", "order", with_fields("divide", tied=[])),
        ("secureboost", "host1", "reply", with_fields("built", ticket=99)),
        ("secureboost", "host1", "reply", with_fields("built", candidates=10**9)),
        ("vf2boost", "host1", "reply", with_fields("divided", ticket=99)),
        ("vf2boost", "host1", "reply", lambda _: b'{"kind":"dropped","ticket":0}'),
        ("vf2boost", "bank", "importance", lambda _: json.dumps([0.001] * 999).encode()),
        ("secureboost", "host1", "reply", with_fields("divided", split=999)),
        ("secureboost", "bank", "importance", lambda _: b"[]"),
        (HIDDEN[0], "bank", "order", with_fields("divide", path=77)),
        (HIDDEN[0], "bank", "order", with_fields("build", path=77)),
        ("vflwc", "bank", "matches", lambda _: b""),
        ("vflwc", "bank", "resume", lambda _: b'["abc",2]'),
        ("vflwc", "bank", "directive", lambda _: b"[NaN,false,false]"),
        ("vflwc", "bank", "directive", lambda _: b"[Infinity,false,false]"),
        ("vflwc", "bank", "mask keys", lambda _: b"{}"),
        ("vflwc", "bank", "mask keys", lambda _: LOW_ORDER_KEYS),
        ("hetero_lr", "host1", "product", lambda _: b'"1.5"'),
    ],
)
def test_a_message_of_the_right_type_that_makes_no_sense_names_its_sender(
    tmp_path, protocol, sender, name, change
):
    error = error_after(small_job(protocol, 2), tmp_path, sender, name, change)
    assert f"{sender} sent {name!r}" in error


def with_entry(at, value):
    """For a JSON list."""

    def changed(packet):
        entries = json.loads(packet.payload)
        entries[at] = value
        return json.dumps(entries).encode()

    return changed


@pytest.mark.parametrize(
    ("protocol", "sender", "name", "change"),
    [
        ("vflwc", "bank", "stride", with_entry(0, 1e300)),
        ("vflwc", "bank", "stride", with_entry(2, [0.0])),
        ("vflwc", "bank", "course", with_entry(2, "start anew")),
        ("vflwc", "host1", "line", with_entry(2, -1.0)),
        ("vflwc", "host1", "dot products", lambda p: struct.pack("<d", -1) + p.payload[8:]),
        ("hetero_lr", "bank", "length", lambda _: b"1e300"),
    ],
)
def test_so_does_one_of_a_search(tmp_path, protocol, sender, name, change):
    job = small_job(protocol, 1) | {"params": {}, "backend": "plain"}
    assert f"{sender} sent {name!r}" in error_after(job, tmp_path, sender, name, change)


def with_first(change):
    """For a JSON list."""

    def changed(packet):
        first, *others = json.loads(packet.payload)
        return json.dumps([change(first), *others]).encode()

    return changed


@pytest.mark.parametrize(
    ("protocol", "command", "sender", "name", "change"),
    [
        ("secureboost", "train", "host1", "directions", lambda p: b"\x02" * len(p.payload)),
        ("secureboost", "train", "host1", "bands", lambda _: b"[]"),
        ("secureboost", "train", "host1", "bands", with_first(lambda it: [*it[:2], [[], []]])),
        ("secureboost", "predict", "host1", "names", lambda _: b'["a","a"]'),
        ("secureboost", "predict", "host1", "players", lambda p: b"\x01" * len(p.payload)),
        ("vflwc", "predict", "host1", "parts", lambda p: b"\xff" * len(p.payload)),
        ("vflwc", "screen", "bank", "plan", lambda _: b"[200,true,[1],1]"),
        ("vflwc", "screen", "host1", "outlines", with_first(lambda it: [*it[:2], [50], *it[3:]])),
    ],
)
def test_so_does_an_optional_one(recorded, tmp_path, protocol, command, sender, name, change):
    job, asked = recorded.arguments(protocol, 2, command, True)
    assert f"{sender} sent {name!r}" in error_after(job, tmp_path, sender, name, change, **asked)


def test_so_does_a_sealed_answer_that_opens_and_makes_no_sense(recorded, tmp_path, monkeypatch):
    job, asked = recorded.arguments("vflwc", 2, "predict", True)
    seal = oprf.seal
    monkeypatch.setattr(oprf, "seal", lambda secrets, answers: seal(secrets, answers | 0xFF))
    with pytest.raises(RunError, match="host1 sent 'parts'"):
        run(job, tmp_path, **asked)
