"""`vfl predict` shows a host no id and no match, and the guest only what it has asked for."""

import json

import numpy as np
import pandas as pd
import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fastahe import oprf as steps
from tests.jobs import HIDDEN, customers, rounds, split_job, with_keys, write_job
from tests.marks import slow
from tests.privacy.wire import payloads, pieces
from tests.running import deploy, run, run_alone
from tests.wired import Wires, look_up
from vfl import InputError, RunError
from vfl.role import tags
from vfl.serving.table import Header, path_of, write_table
from vfl.terms.tally import Tally
from vfl.transport.frames import Type

FRAME = customers(300, 6)
HEADER = Header(
    run="",
    host="",
    rows=2,
    width=1,
    players=[],
    names=[],
    mask_keys={},
    has_changed=False,
    sealed=0,
)


def job_of(protocol="stackboost", hosts=1):
    return split_job(FRAME, protocol, hosts, params=rounds(protocol, 2), backend="plain")


def asking(job, ids):
    own = job["parties"]["bank"]["data"]
    return with_keys(job, bank={"predict": own[: len(ids)].assign(id=list(ids))})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return run(job_of(), tmp_path_factory.mktemp("train")).out


BATCHES = {
    "the first": FRAME.id[:100],
    "others": FRAME.id[200:],
    "some": [*FRAME.id[:7], *(f"x{at}" for at in range(93))],
    "strangers of another format": [f"Someone.{at}@example.org" for at in range(100)],
}


def view_of_hosts(job, out, model):
    """All but what is drawn at random, and the times."""
    heard = []
    done = run(job, out, lambda *each: heard.append(each), model=model, reasons=1)
    view = {}
    for host in [name for name in job["parties"] if name != "bank"]:
        for way in (("bank", host), (host, "bank")):
            packets = [packet for *ends, packet in done.messages if tuple(ends) == way]
            view[way] = [(each.name, len(each.payload), in_the_clear(each)) for each in packets]
        report = done.views[host]
        view[host, "log"] = [event for name, event in heard if name == host]
        view[host, "rows"] = report["parties"][host]["rows"]
        timed = ("date", "seconds", "parties", "run")
        view[host] = {key: value for key, value in report.items() if key not in timed}
    return view, int(done.scores.matched.sum())


def in_the_clear(packet):
    if packet.name == "question":
        return json.loads(packet.payload)[0]
    is_random = packet.name in ("challenge", "mask key", "mask keys")
    return None if is_random or packet.type in (Type.POINTS, Type.CIPHERTEXT) else packet.payload


@pytest.mark.parametrize(
    "protocol", ["stackboost", "vflwc", *slow("hetero_lr", "secureboost", "vf2boost", *HIDDEN)]
)
def test_a_hosts_view_is_the_same_whichever_ids_match(folder, protocol):
    job = with_keys(job_of(protocol, 2), host1={"disclose": True})
    trained = run(job, folder()).out
    seen = [view_of_hosts(asking(job, ids), folder(), trained) for ids in BATCHES.values()]
    assert [matched for _, matched in seen] == [100, 100, 7, 0]
    assert all(view == seen[0][0] for view, _ in seen)
    assert seen[0][0]["host1", "rows"] == {"own": 300, "asked": 100}


def test_a_host_does_not_hear_that_the_guest_refuses_its_matched_rows(folder, model):
    job = asking(job_of(), FRAME.id)
    job["parties"]["bank"]["predict"]["x0"] *= 1000
    jobs = dict.fromkeys(job["parties"], write_job(deploy(job), folder()))
    ends = run_alone(jobs, {name: folder() for name in jobs}, model=model)
    assert "plainly not like" in str(ends["bank"])
    assert not isinstance(ends["host1"], Exception)


def test_with_join_the_guest_asks_once_for_each_customer(folder, model):
    job = job_of()
    loans = pd.concat([job["parties"]["bank"]["data"][:40]] * 3).assign(loan=range(120))
    job = with_keys(job, bank={"predict": loans, "id": "loan", "join": "id"})
    done = run(job, folder(), model=model)
    assert (done.views["host1"]["rows"]["asked"], done.scores.matched.sum()) == (40, 120)
    assert {packet.name for sender, _, packet in done.messages if sender == "bank"} == {
        *("question", "store", "proof")
    }


def test_an_entry_opens_only_for_an_id_that_was_asked_in_that_batch(folder, model, monkeypatch):
    """The guest works out a secret for each of the host's ids, and tries it on every entry."""
    keys, both_keys = [], steps.both_keys
    monkeypatch.setattr(steps, "both_keys", lambda *it: keys.append(both_keys(*it)) or keys[-1])
    ids = FRAME.id.tolist()
    batches = [run(asking(job_of(), ids[:30]), folder(), model=model) for _ in range(2)]

    def secrets_in(number):
        count, salt, _ = json.loads(payloads(batches[number], "bank", "host1", "question")[0])
        text, ends = "".join(ids).encode(), np.cumsum([0, *map(len, ids)])
        digests = steps.digest(bytes.fromhex(salt), np.frombuffer(text, np.uint8), ends)
        return list(map(bytes, steps.evaluate(keys[number], count, 0, None, digests)))

    def opens(cipher, entry):
        try:
            return bool(cipher.decrypt(bytes(12), entry, None))
        except InvalidTag:
            return False

    def opened(secrets, batch):
        [table], [listed] = (payloads(batch, "host1", "bank", name) for name in ("scores", "tags"))
        entries, size = pieces(table, len(table) // 300), tags.size(1, 30, 300)
        by_key = [[opens(AESGCM(own[16:]), entry) for entry in entries] for own in secrets]
        assert by_key == [[own[:size] == tag for tag in pieces(listed, size)] for own in secrets]
        return [each for each, own in zip(ids, by_key, strict=True) if any(own)]

    assert opened(secrets_in(1), batches[1]) == ids[:30]
    assert opened(secrets_in(0), batches[1]) == []


def test_each_place_of_a_batch_counts_as_a_lookup_beside_those_of_serving(folder):
    job = with_keys(asking(job_of(), BATCHES["some"]), host1={"max_lookups": 400})
    trained = run(job, folder()).out
    run(job, folder(), model=trained)
    serving = Tally(trained / "host1" / "serving" / "lookups.json")
    assert serving.today == 148
    run(job, folder(), model=trained)
    assert serving.add(4, budget=400)
    assert not serving.restore()
    sent = []
    with pytest.raises(InputError, match=r"100 counts as 148 .* of host1 leave 100 today"):
        run(job, folder(), model=trained, alter=lambda *it: sent.append(it) or it[-1])
    assert [packet.name for sender, _, packet in sent if sender == "host1"] == ["run"]
    assert serving.today == 300


def test_a_batch_that_one_host_refuses_costs_and_tells_the_other_nothing(folder):
    job = asking(job_of(hosts=2), BATCHES["some"])
    job = with_keys(job, host1={"max_lookups": 77}, host2={"max_lookups": 1000})
    trained = run(job, folder()).out
    jobs = dict.fromkeys(job["parties"], write_job(deploy(job), folder()))
    ends = run_alone(jobs, {name: folder() for name in jobs}, model=trained)
    assert "`max_lookups` of host1 leave fewer today" in str(ends["host2"])
    assert Tally(trained / "host2" / "serving" / "lookups.json").today == 0


def test_a_batch_is_counted_on_the_disk_before_any_tag_leaves(folder, monkeypatch):
    job = with_keys(asking(job_of(), BATCHES["some"]), host1={"max_lookups": 400})
    trained, steps_taken = run(job, folder()).out, []
    monkeypatch.setattr(Tally, "sync", lambda tally: steps_taken.append(tally.today))
    run(job, folder(), model=trained, alter=lambda *it: steps_taken.append(it[-1].name) or it[-1])
    assert [each for each in steps_taken if each in (148, "tags")] == [148, "tags"]


def test_no_key_seals_two_answers(tmp_path):
    with pytest.raises((AssertionError, RunError)) as caught:
        look_up(Wires(), ["a"], ["b", "c", "b"])
    assert "one key would seal two answers" in str(caught.value)
    with pytest.raises(ValueError, match="one key would seal two answers"):
        write_table(tmp_path, HEADER, bytes(48) * 2, np.zeros((2, 1), np.uint8))


def test_a_served_table_is_in_the_order_of_its_tags(tmp_path):
    secrets = b"".join(bytes([200 - at]) * 48 for at in range(2))
    table = write_table(tmp_path, HEADER, secrets, np.zeros((2, 1), np.uint8))
    assert path_of(tmp_path, table).read_bytes().partition(b"\n")[2][:32:16] == bytes([199, 200])
