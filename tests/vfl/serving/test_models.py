"""A new model takes over on SIGHUP, and a bad one does not."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.jobs import with_keys
from tests.running import command, run, wait_until
from tests.serving import Client, host_frame, replace_file, turn, under_load
from vfl import InputError
from vfl.ledger.pairing import differences
from vfl.serving.host.rows import without_cells

SOME = 8


def change_to(service, link, trained, name="bank"):
    turn(link, trained.model)
    service.hang_up(name)
    wait_until(lambda: service.check() or service.client.model_id() == trained.id)


def warns(service, words):
    wait_until(lambda: service.check() or words in service.log())


@pytest.mark.parametrize("kinds", [("trees", "stacked"), ("masked", "masked_anew")], ids=str)
def test_it_changes_and_goes_back_with_each_score_from_the_model_named(request, services, kinds):
    old, new = map(request.getfixturevalue, kinds)
    assert old.expected[:SOME] != new.expected[:SOME]
    service = services(old.job, old.model)
    service.start("bank", link := turn(service.folder / "current", old.model))
    for host in (hosts := service.names[1:]):
        service.start(host, [old.model, new.model], settings=[f"parties.{host}.max_exposure=1"])
    client = service.wait_until().client
    with under_load([service.port] * 2, old.rows[:SOME]) as replies:
        for trained in (new, old):
            change_to(service, link, trained)
            wait_until(lambda now=trained: replies and replies[-1]["model_id"] == now.id)
            assert client.metric("vfl_model_info", model_id=trained.id) == 1
    expected = {each.id: each.expected[:SOME] for each in (old, new)}
    assert all(each["rows"] == expected[each["model_id"]] for each in replies)
    assert client.metric("vfl_model_info", model_id=new.id) is None
    assert client.metric("vfl_request_seconds_count", status="200") == len(replies)
    assert client.metric("vfl_lookups_today", host="host1") == SOME * len(replies)
    assert service.log().count("Sealed") == 2 * len(hosts)
    assert len({payload for payload, _ in service.sent("fetch")}) == len(service.sent("fetch"))

    service.stop("bank")
    assert "no longer connected" not in service.log()
    service.close()
    guest, host = service.entries("bank"), service.entries("host1")
    assert not list(differences("bank", guest, host))
    for trained in (old, new):
        counted = sum(each.lookups or 0 for each in host if each.model == trained.id)
        assert counted == SOME * sum(each["model_id"] == trained.id for each in replies)


def test_it_waits_for_the_last_host(masked, masked_anew, services):
    old, new = masked, masked_anew
    service = services(old.job | {"timeout": 2}, old.model)
    links = {name: turn(service.folder / f"at-{name}", old.model) for name in service.names}
    for name, link in links.items():
        service.start(name, link, settings=[f"parties.{name}.max_exposure=1"] * (name != "bank"))
    client = service.wait_until().client
    for name in ("host1", "bank"):
        turn(links[name], new.model)
        service.hang_up(name)
    warns(service, f"bank: host2 cannot serve the model {new.id}: host2 has no part")
    warns(service, f"The model {old.id} stays in use. For {new.id}, host2 is not connected")
    assert client.metric("vfl_model_pending", model_id=new.id) == 1
    assert client.score(old.rows) == old.expected
    turn(links["host2"], new.model)
    wait_until(lambda: client.model_id() == new.id)
    assert client.score(old.rows) == new.expected
    assert client.metric("vfl_model_pending", model_id=new.id) is None
    # The hosts' links still lead to the new one.
    warns(service, f"host1: The model {old.id} is no longer in use")
    change_to(service, links["bank"], old)
    assert client.score(old.rows) == old.expected


def test_a_bad_new_model_leaves_the_old_one_in_use(trees, stacked, masked, services, folder):
    service = services(trees.job, trees.model)
    links = {name: turn(service.folder / f"at-{name}", trees.model) for name in service.names}
    for name, link in links.items():
        service.start(name, link)
    client, damaged = service.wait_until().client, shutil.copytree(stacked.model, folder() / "m")
    for name in service.names:
        (path := damaged / name / "model.json").write_text(path.read_text()[:-100])
    for model, words in (
        (damaged, "is damaged"),
        (folder() / "nothing", "model.json. Name the folder"),
        (masked.model, "was trained by bank, host1, host2"),
    ):
        for name, link in links.items():
            turn(link, model)
            service.hang_up(name)
        wait_until(lambda own=words: service.check() or service.log().count(own) == 2)
        assert client.post({"rows": trees.rows})[1] == {
            "model_id": trees.id,
            "rows": trees.expected,
        }
    assert service.log().count(f"bank: The model {trees.id} stays in use.") == 3
    turn(links["host1"], stacked.model)
    change_to(service, links["bank"], stacked)


def test_a_model_that_a_host_refuses_never_takes_over(trees, stacked, services):
    service = services(stacked.job, stacked.model)
    service.start("bank", link := turn(service.folder / "current", stacked.model))
    unwilling = ["parties.host1.accept_column_leakage=false"]
    service.start("host1", [trees.model, stacked.model], settings=unwilling)
    warns(service.wait_until(), f"host1: It cannot serve the model {trees.id}")
    for times in (1, 2):
        turn(link, trees.model)
        service.hang_up("bank")
        wait_until(lambda n=times: service.log().count("bank: host1 cannot serve the model") == n)
        turn(link, stacked.model)
        service.hang_up("bank")
        wait_until(lambda n=times: service.log().count("no longer waits for the model") == n)
    assert "has not consented" in service.log()
    assert service.client.score(trees.rows) == stacked.expected


def test_a_new_model_is_not_sealed_from_a_paused_export(trees, stacked, services):
    service, frame = services(trees.job, trees.model), host_frame(trees.job)
    service.start("bank")
    service.start("host1", link := turn(service.folder / "current", trees.model))
    service.wait_until()
    replace_file(service.file_of("host1"), frame[:300])
    warns(service, "so the last table goes on")
    turn(link, stacked.model)
    service.hang_up("host1")
    wait_until(lambda: "It cannot serve" in service.log() or service.log().count("Sealed") == 2)
    assert service.log().count("Sealed") == 1
    remarks = (service.state("host1") / "sealing.log").read_text()
    assert f"model {stacked.id}, error: The file has 300 rows" in remarks
    assert service.client.score(trees.rows) == trees.expected


@pytest.mark.parametrize("order", [1, -1])
def test_a_restart_with_a_second_model_seals_no_paused_export(trees, stacked, services, order):
    first, second = (trees, stacked)[::order]
    service = services(first.job, first.model).start_all()
    service.stop("host1")
    replace_file(service.file_of("host1"), host_frame(first.job)[:300])
    service.start("host1", [first.model, second.model])
    wait_until(lambda: service.log().count("Sealing failed") + service.log().count("Sealed") == 3)
    assert service.log().count("Sealed") == 1
    assert service.wait_until().client.score(first.rows) == first.expected


@pytest.mark.parametrize("file", ["cut", "another"])
def test_a_restart_with_a_new_model_holds_only_the_same_file_to_the_last(
    trees, stacked, services, folder, file
):
    service, settings = services(trees.job, trees.model), []
    old, new = (shutil.copytree(each.model, folder() / "m") for each in (trees, stacked))
    service.start("host1", old, out=None)
    warns(service, "Sealed")
    service.stop("host1")
    path = service.file_of("host1")
    if file == "another":
        settings = [f"parties.host1.predict={(path := path.with_name('small.csv'))}"]
    replace_file(path, host_frame(trees.job)[:300])
    service.start("host1", new, out=None, settings=settings)
    wait_until(lambda: service.running["host1"].done() or service.log().count("Sealed") == 2)
    assert service.log().count("Sealed") == (1 if file == "cut" else 2)
    assert file == "another" or "may be unfinished" in str(service.error_of("host1"))


def test_an_idle_model_does_not_outdate_the_table_in_use(trees, services, folder):
    frame = host_frame(trees.job)
    narrow = run(with_keys(trees.job, host1={"data": frame.drop(columns="x4")}), folder()).out
    service = services(trees.job, trees.model)
    service.start("bank")
    service.start("host1", [narrow, trees.model])
    wait_until(lambda: service.wait_until().log().count("Sealed") == 2)
    replace_file(service.file_of("host1"), frame.drop(columns="x4"))
    wait_until(lambda: service.log().count("Sealed") == 3 and "goes on" in service.log())
    polls = len(service.sent("poll"))
    wait_until(lambda: len(service.sent("poll")) > polls + 3)
    service.stop("host1")
    service.wait_until("guest_only").start("host1", [narrow, trees.model])
    wait_until(lambda: service.client.readiness() == "ready" or "cannot serve" in service.log())
    assert service.client.score(trees.rows) == trees.expected


def test_a_masked_model_comes_back_with_the_present_file(masked, masked_anew, services):
    service, frame = services(masked.job, masked.model), host_frame(masked.job)
    service.start("bank", link := turn(service.folder / "current", masked.model))
    for host in service.names[1:]:
        settings = [f"parties.{host}.max_exposure=1"]
        service.start(host, [masked.model, masked_anew.model], settings=settings)
    change_to(service.wait_until(), link, masked_anew)
    replace_file(service.file_of("host1"), frame := frame.assign(id=frame.id.to_numpy()[::-1]))
    later = masked.predict(with_keys(masked.job, host1={"data": frame}))
    wait_until(lambda: service.client.score(masked.rows) != masked_anew.expected)
    with under_load([service.port], masked.rows[:SOME]) as replies:
        change_to(service, link, masked)
        wait_until(lambda: replies and replies[-1]["model_id"] == masked.id)
    assert all(each["rows"] == later[:SOME] for each in replies if each["model_id"] == masked.id)


def test_a_host_stops_while_it_tells_why_it_refuses_a_model(trees, stacked, services, monkeypatch):
    monkeypatch.setattr("vfl.transport.line_client.LineClient.refuse", lambda *_: asyncio.Future())
    service = services(trees.job, trees.model)
    service.start("bank", link := turn(service.folder / "current", trees.model))
    service.start("host1")
    service.wait_until()
    turn(link, stacked.model)
    service.hang_up("bank")
    warns(service, "tries to tell bank why")
    service.stop("host1")
    outcomes = {each.model: each.outcome for each in service.entries("host1")}
    assert outcomes == {trees.id: "finished", stacked.id: "refused"}


def test_a_host_stops_although_it_cannot_end_its_entry(trees, services, folder, monkeypatch):
    def fail(*_):
        raise InputError("The disk is full.")

    service = services(trees.job, trees.model)
    shutil.copytree(trees.model / "host1", (runs := folder()) / trees.id / "host1")
    service.start("bank")
    service.start("host1", runs, out=None, stands_by=True)
    service.wait_until()
    monkeypatch.setattr("vfl.serving.record.Recording.end", fail)
    service.stop("host1")
    assert "cannot serve" not in service.log()


def test_no_model_goes_back_behind_the_last_good_file(trees, stacked, services, folder):
    service, runs, frame = services(trees.job, trees.model), folder(), host_frame(trees.job)
    for each in (trees, stacked):
        shutil.copytree(each.model / "host1", runs / each.id / "host1")
    service.start("bank", link := turn(service.folder / "current", trees.model))
    service.start("host1", runs, out=None)
    change_to(service.wait_until(), link, stacked)
    warns(service, "is no longer in use")
    replace_file(service.file_of("host1"), frame.assign(id=frame.id.to_numpy()[::-1]))
    wait_until(lambda: service.client.score(trees.rows) != stacked.expected)
    service.stop("host1")
    replace_file(service.file_of("host1"), frame.drop(columns="x4"))
    service.start("host1", runs, out=None)
    turn(link, trees.model)
    service.hang_up("bank")
    wait_until(lambda: "cannot serve" in service.log() or service.client.model_id() == trees.id)
    assert service.wait_until().client.model_id() == stacked.id


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_new_model_neither_adds_to_the_budget_nor_takes_from_it(
    trees, stacked, services, folder, monkeypatch, is_alone
):
    limits = {trees.id: 30, stacked.id: 10}
    monkeypatch.setattr("vfl.serving.host.model.budget_of", lambda *it: limits[it[2].run])
    service = services(trees.job, trees.model)
    models = [shutil.copytree(each.model, folder() / "m") for each in (trees, stacked)]
    service.start("bank", link := turn(service.folder / "current", trees.model))
    service.start("host1", models, out=None, is_alone=is_alone)
    assert service.wait_until().client.score(trees.rows[:20]) == trees.expected[:20]
    change_to(service, link, stacked)
    assert service.client.metric("vfl_lookups_left", host="host1") == 10
    assert service.client.score(trees.rows[:10]) == stacked.expected[:10]
    assert "warnings" in service.client.post({"rows": trees.rows[:1]})[1]


def test_a_new_exclude_ends_the_table_while_the_file_is_missing(trees, services, monkeypatch):
    monkeypatch.setattr("vfl.serving.host.store._SECONDS_TO_SWITCH", 0)
    service = services(trees.job, trees.model)
    (listed := service.folder / "exclude.txt").write_text("nobody\n")
    service.start("bank")
    service.start("host1", settings=[f"parties.host1.exclude={listed}"])
    service.wait_until().file_of("host1").rename(away := service.folder / "away")
    warns(service, "does not exist")
    listed.write_text((row := trees.rows[trees.first(matched=True)])["id"] + "\n")
    service.wait_until("guest_only")
    away.rename(service.file_of("host1"))
    assert not service.wait_until().client.score([row])[0]["matched"]


def test_a_failed_query_is_told_without_a_cell():
    failed = InputError(
        'The query has failed: invalid input syntax for integer: "a "b" c". Mend it.'
    )
    assert 'integer: "…". Mend it.' in without_cells(failed)
    refused = InputError('It cannot log in: server at "db" failed: wrong password for user "vfl".')
    assert without_cells(refused) == str(refused)


def test_a_failure_of_one_model_puts_no_cell_into_the_log(trees, stacked, services):
    service, frame = services(trees.job, trees.model), host_frame(trees.job)
    service.start("bank")
    service.start("host1", link := turn(service.folder / "current", trees.model))
    service.wait_until()
    replace_file(service.file_of("host1"), frame.assign(x3=["confidential", *frame.x3[1:]]))
    warns(service, "so the last table goes on")
    turn(link, stacked.model)
    service.hang_up("host1")
    warns(service, "It cannot serve")
    assert "confidential" not in service.log()


def test_of_a_folder_of_runs_only_what_is_asked_for_is_sealed(trees, stacked, services, folder):
    service, runs = services(trees.job, trees.model), folder()
    shutil.copytree(trees.model / "host1", runs / trees.id / "host1")
    shutil.copytree(stacked.model / "host1", runs / stacked.id / "host1")
    service.start("bank", link := turn(service.folder / "current", trees.model))
    service.start("host1", runs, out=None)
    assert service.wait_until().client.score(trees.rows) == trees.expected
    assert [each.model for each in service.entries("host1") if each.table] == [trees.id]
    change_to(service, link, stacked)
    assert service.client.score(trees.rows) == stacked.expected
    change_to(service, link, trees)
    assert service.log().count("Sealed") == 2
    (runs / trees.id).rename(folder() / "withdrawn")
    assert "has withdrawn" in str(service.error_of("host1"))
    assert f"bank: host1 cannot serve the model {trees.id}: host1 has withdrawn" in service.log()


def test_files_that_are_replaced_in_place_keep_the_token_and_the_old_model(
    trees, stacked, services, folder, monkeypatch
):
    service, model = services(trees.job, trees.model), shutil.copytree(trees.model, folder() / "m")
    monkeypatch.delenv("VFL_API_TOKEN")
    service.start("bank", link := turn(service.folder / "current", model), out=None)
    service.start("host1", model, out=None)
    service.wait_until()
    client = Client(service.port, token := (model / "bank/serving/token").read_text())
    shutil.copy(stacked.model / "host1" / "model.json", model / "host1")
    frame = host_frame(trees.job)
    replace_file(service.file_of("host1"), frame := frame.assign(id=frame.id.to_numpy()[::-1]))
    job = with_keys(trees.job, host1={"data": frame})
    later = trees.predict(job)
    wait_until(lambda: service.check() or client.score(trees.rows) == later)

    turn(link, new := shutil.copytree(stacked.model, folder() / "m"))
    service.hang_up("bank")
    wait_until(lambda: client.model_id() == stacked.id)
    assert client.score(trees.rows) == stacked.predict(job)
    assert client.metric("vfl_lookups_today", host="host1") >= 2 * len(trees.rows)
    assert (new / "bank/serving/token").read_text() == token


def test_a_host_reads_its_query_again_on_sighup(trees, services, folder):
    frame, path = host_frame(trees.job), folder() / "crm.db"
    other = frame.assign(id=frame.id.to_numpy()[::-1])
    later = trees.predict(with_keys(trees.job, host1={"data": other}))

    def fill(table):
        with closing(sqlite3.connect(path)) as database:
            table.to_sql("customers", database, if_exists="replace", index=False)

    fill(frame)
    service = services(trees.job, trees.model)
    query = {"database": f"sqlite:///{path}", "query": "SELECT * FROM customers"}
    settings = [f"parties.host1.predict={json.dumps(query)}"]
    service.start("bank")
    service.start("host1", settings=settings)
    assert service.wait_until().client.score(trees.rows) == trees.expected
    service.hang_up("host1")
    warns(service, "It has read its query again")
    fill(frame[:0])
    service.hang_up("host1")
    warns(service, "The last table goes on. The query of `parties.host1.predict` gives no rows")
    assert service.client.score(trees.rows) == trees.expected
    fill(other)
    service.hang_up("host1")
    wait_until(lambda: service.client.score(trees.rows) == later)
    assert service.log().count("Sealed") == 2

    service.stop("host1")
    path.unlink()
    service.wait_until("guest_only").start("host1", settings=settings)
    assert service.wait_until().client.score(trees.rows) == later
    service.stop("host1")
    service.start("host1", settings=settings, out=folder())
    assert "crm.db" in str(service.error_of("host1"))


@pytest.mark.full
def test_all_parties_on_one_machine_change_on_the_signal(trees, stacked, services):
    service = services(trees.job, trees.model, by_command=True)
    service.model = link = turn(service.folder / "current", trees.model)
    client = service.start(None, "--log-format", "json").wait_until().client
    with under_load([service.port], trees.rows[:SOME]):
        change_to(service, link, stacked, name=None)
    assert client.score(trees.rows) == stacked.expected
    assert json.loads(client.request("/openapi.json")[1])["paths"]["/v1/score"]["post"]["security"]
    service.stop(None)
    assert all(json.loads(line)["time"] for line in service.log().splitlines())
    both = ("--model", trees.model, "--model", stacked.model)
    assert "one model at a time" in command("serve", service.path, *both, status=2)
