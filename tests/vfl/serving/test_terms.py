"""Parties that serve alone: a host's terms, and both ledgers."""

import errno
import hashlib
import json
import os
import subprocess
from collections import Counter

import pytest

from tests.jobs import customers, with_keys
from tests.marks import long
from tests.running import VFL, command, run, run_alone, wait_until
from tests.serving import applicants, host_frame, replace_file, small_job
from vfl.ledger.pairing import differences
from vfl.serving import record
from vfl.serving.messages import STATUS, unpack
from vfl.terms.tally import Tally
from vfl.transport.line_server import LineServer

STRICT = ["parties.host1.max_exposure=0.001"]


def unlike(service):
    return list(differences("bank", service.entries("bank"), service.entries("host1")))


def of_lines(service, name):
    return [entry for entry in service.entries(name) if entry.peers]


def test_both_ledgers_have_each_byte_and_pair_after_restarts(trees, services, monkeypatch):
    servers, listen = [], LineServer.listen
    monkeypatch.setattr(LineServer, "listen", lambda *it: servers.append(it[0]) or listen(*it))
    service = services(trees.job, trees.model).start_all()
    lengths = [service.ledger(name).path.stat().st_size for name in service.names]
    service.client.score(trees.rows)
    [lines] = servers[0]._lines.values()
    lines["host1"].is_open = False
    wait_until(lambda: service.log().count("host1 has connected") == 2)
    service.client.score(trees.rows[:3])
    assert [service.ledger(name).path.stat().st_size for name in service.names] == lengths
    for name in ("host1", "bank"):
        service.stop(name)
        service.start(name)
        wait_until(lambda: service.wait_until().client.score(trees.rows[:1]) == trees.expected[:1])
    service.close()
    assert not unlike(service)

    guest, host = of_lines(service, "bank"), of_lines(service, "host1")
    assert [each.outcome for each in guest] == ["stopped by a peer", "finished", "finished"]
    assert [each.outcome for each in host] == ["finished", "stopped by a peer", "finished"]
    assert [each.lookups for each in guest] == [each.lookups for each in host]
    assert [each.lookups for each in host] == [len(trees.rows) + 3, 1, 1]
    sent = Counter()
    for _, _, reply in service.traffic:
        sent[reply.name] += reply.size
    assert sum((Counter(each.bytes["host1->bank"]) for each in host), Counter()) == sent
    [table] = (each for each in service.entries("host1") if each.table)
    assert table.files == {
        "data": hashlib.sha256(service.file_of("host1").read_bytes()).hexdigest()
    }
    assert (service.state("bank") / f"{table.table}.table").exists()
    assert f"an R² of {table.exposure['total']:.2f}" in service.log()
    trained = json.loads((trees.model / "bank" / "model.json").read_text())["run"]
    assert {(each.command, each.model) for each in [*guest, *host, table]} == {("serve", trained)}
    for name in service.names:
        text = service.ledger(name).path.read_text()
        assert not any(row["id"] in text for row in trees.rows)


def test_a_digest_that_only_one_has_written_is_no_difference(trees, services, monkeypatch):
    async def die(*_):
        raise RuntimeError

    service = services(trees.job, trees.model).start_all()
    service.stop("host1")
    monkeypatch.setattr(record.ServiceRecord, "take_welcome", die)
    service.start("host1")
    service.error_of("host1")
    guest, host = service.entries("bank"), service.entries("host1")
    assert (len(of_lines(service, "bank")), len(of_lines(service, "host1"))) == (2, 1)
    assert not unlike(service)
    assert len(list(differences("bank", guest, host[:-1]))) == 1
    unpaired = [each.model_copy(update={"peers": None}) for each in host]
    assert len(list(differences("bank", guest, unpaired))) == 1


def test_a_spent_budget_is_told_and_recorded_once_a_day(trees, services, folder):
    job = with_keys(trees.without_fallback, host1={"max_lookups": 2})
    service = services(job, trees.model).start_all()
    service.client.score(trees.rows[:2])
    for _ in range(3):
        status, reply = service.client.post({"rows": trees.rows[:1]})
    told = "host1 has too few lookups left today, under its `max_lookups`."
    assert (status, reply["detail"][0]["msg"]) == (503, f"{told} Try again later.")
    assert service.log().count(f"bank: {told}") == 1
    service.stop("host1")
    polls = len(service.sent("poll"))
    service.start("host1")
    wait_until(lambda: len(service.sent("poll")) > polls)
    service.close()
    for name, outcome in (("bank", "stopped by a peer"), ("host1", "refused")):
        assert [each.outcome for each in service.entries(name) if each.reason == told] == [outcome]
    outs = {name: folder() for name in service.names}
    ends = run_alone(dict.fromkeys(outs, service.path), outs, model=trees.model)
    assert "`max_lookups` of host1 leave 0 today" in str(ends["bank"])


@pytest.mark.parametrize("stored", [False, True], ids=["new", "from a trial"])
def test_a_table_past_max_exposure_is_never_offered(trees, services, stored):
    service = services(trees.job, trees.model)
    service.start("bank")
    if stored:
        service.start("host1", is_alone=False)
        service.wait_until("ready").stop("host1")
        service.traffic.clear()
    service.start("host1", settings=STRICT)
    wait_until(lambda: service.running["host1"].done() or offers(service))
    assert not offers(service)
    assert "`max_exposure` is 0.001" in str(service.error_of("host1"))
    heard = f"bank: host1 cannot serve the model {trees.id}: host1 refuses to tell more, since its"
    assert f"{heard} `max_exposure`" in service.log()
    assert {each.outcome for each in service.entries("host1")} == {"refused"}
    assert "`max_exposure`" in of_lines(service, "bank")[-1].reason
    assert of_lines(service, "host1")
    assert not unlike(service)


def offers(service):
    replies = [reply for _, _, reply in service.traffic if reply.name == STATUS.name]
    return [each for reply in replies for each in unpack(STATUS, reply).offers]


def test_a_trials_table_is_not_fallen_back_on_but_an_admitted_one_is(trees, services):
    service, frame = services(trees.job, trees.model), host_frame(trees.job)
    service.start("bank")
    service.start("host1", is_alone=False)
    service.wait_until("ready").stop("host1")
    replace_file(service.file_of("host1"), frame.drop(columns="x4"))
    service.start("host1")
    wait_until(lambda: service.running["host1"].done() or "goes on" in service.log())
    assert "goes on" not in service.log()
    assert "x4" in str(service.error_of("host1"))

    replace_file(service.file_of("host1"), frame)
    service.start("host1")
    wait_until(lambda: "the stored table goes on" in service.log())
    service.stop("host1")
    replace_file(service.file_of("host1"), frame.assign(id=frame.id.to_numpy()[::-1]))
    service.start("host1", settings=STRICT)
    wait_until(lambda: "the last table goes on. host1 refuses to tell more" in service.log())
    wait_until(lambda: service.client.score(trees.rows) == trees.expected)
    assert service.log().count("Sealed") == 1


@pytest.mark.parametrize("protocol", ["stackboost", *long("hetero_lr")])
def test_a_host_of_one_column_seals_again_and_again(services, folder, protocol):
    job = small_job(protocol, [["x3"]], customers(600))
    service, frame = services(job, run(job, folder()).out), host_frame(job)
    service.start("bank")
    service.start("host1", settings=["parties.host1.accept_column_leakage=false"])
    service.wait_until("ready")
    for times in range(2, 5):
        replace_file(
            service.file_of("host1"), frame := frame.assign(x3=frame.x3.to_numpy()[::-1] + 0.01)
        )
        wait_until(
            lambda n=times: service.log().count("Total exposure") == n or "failed" in service.log()
        )
    assert "failed" not in service.log()
    assert "`max_exposure` is 0.7" in service.log()
    assert service.client.score(applicants(job))


@pytest.mark.parametrize("name", ["bank", "host1"])
def test_a_party_that_cannot_record_sends_nothing(trees, services, monkeypatch, name):
    service = services(trees.without_fallback, trees.model).start_all()
    write, [count] = os.pwrite, (service.ledger(name).folder / "running").iterdir()

    def on_a_full_disk(descriptor, data, place):
        if b'"lookups"' in data and os.path.samestat(os.fstat(descriptor), state):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data, place)

    state = count.stat()
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", on_a_full_disk)
        assert service.client.post({"rows": trees.rows[:1]})[0] == 503
        assert "Cannot keep the ledger" in str(service.error_of(name))

    path = service.ledger(name).path
    path.write_text(path.read_text().replace("serve", "train", 1))
    service.start(name)
    assert "is broken at line 2" in str(service.error_of(name))
    if name == "host1":
        heard = f"bank: host1 cannot serve the model {trees.id}:"
        assert f"{heard} it cannot write its ledger" in service.log()
        assert f"{heard} it refuses to answer, since its ledger" in service.log()


def test_lookups_pass_while_the_ledgers_are_held_and_end_once_one_is_lost(trees, services):
    service = services(trees.job, trees.model).start_all()
    with service.ledger("bank").held(), service.ledger("host1").held():
        assert service.client.score(trees.rows) == trees.expected
    service.ledger("host1").path.unlink()
    assert "has lost its end" in str(service.error_of("host1"))


@pytest.mark.long
def test_killed_parties_leave_entries_that_pair_and_one_count(trees, services):
    service = services(trees.job, trees.model, by_command=True).start_all()
    for name in service.names:
        assert service.client.score(trees.rows) == trees.expected
        service.kill(name)
        service.start(name)
        wait_until(lambda: service.wait_until().client.score(trees.rows[:1]) == trees.expected[:1])
    service.close()
    for name, killed in (("bank", len(trees.rows)), ("host1", len(trees.rows) + 1)):
        entries = of_lines(service, name)
        assert [each.lookups for each in entries if each.outcome == "killed"] == [killed]
        assert entries[-1].outcome == "finished"
    theirs = service.folder / "theirs.json"
    asking = [*VFL, "ledger", service.path, "--name", "host1", "--json"]
    theirs.write_bytes(subprocess.check_output(asking))
    command("ledger", service.path, "--name", "bank", "--against", theirs)
    assert Tally(service.count_of("host1")).today == 2 * len(trees.rows) + 2
