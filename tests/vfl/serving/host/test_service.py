"""Hosts that restart, change their files, run out of budget, or have the wrong part."""

import json
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from tests.jobs import customers, with_keys
from tests.marks import long
from tests.running import run, wait_until
from tests.serving import Client, applicants, host_frame, replace_file, small_job
from vfl import InputError
from vfl.model.parts import read_part
from vfl.run.trained import model_type
from vfl.serving.guest.partner import Partner


def table_of(service, name):
    [path] = service.state(name).glob("*.table")
    return path


def flip_bytes(path, part):
    """In place, as a failing disk would."""
    content = bytearray(path.read_bytes())
    content[part] = bytes(byte ^ 1 for byte in content[part])
    with path.open("r+b") as file:
        file.write(content)


def reshuffled(frame):
    """The same values and ids, but not together."""
    return frame.assign(id=frame.id.to_numpy()[::-1])


def test_restarts_neither_seal_nor_fetch_again(trees, services):
    service = services(trees.job, trees.model).start_all()
    table, fetches = table_of(service, "host1").name, len(service.sent("fetch"))
    files = [path for name in service.names for path in service.state(name).glob("[!.]*")]
    assert {path.suffix for path in files} == {".table", ".key", ".json", ".log"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    for name in ("host1", "bank"):
        service.stop(name)
        service.file_of("host1").touch()
        service.start(name)
        assert service.wait_until("ready").client.score(trees.rows) == trees.expected
    assert service.log().count("Sealing") == 1
    assert (table_of(service, "bank").name, len(service.sent("fetch"))) == (table, fetches)


@pytest.mark.parametrize("kind", ["trees", "masked"])
def test_a_new_file_takes_over_without_a_failed_or_mixed_request(request, services, kind):
    trained = request.getfixturevalue(kind)
    service, frame = services(trained.job, trained.model).start_all(), host_frame(trained.job)
    later = trained.predict(with_keys(trained.job, host1={"data": reshuffled(frame)}))
    assert later != trained.expected

    def score_until_it_has_switched(_):
        client = Client(service.port)
        wait_until(lambda: (rows := client.score(trained.rows)) != trained.expected and rows)
        return client.score(trained.rows)

    old = {table_of(service, name).name for name in service.names[1:]}
    with ThreadPoolExecutor() as pool:
        results = pool.map(score_until_it_has_switched, range(3))
        replace_file(service.file_of("host1"), reshuffled(frame))
        assert list(results) == [later] * 3
    wait_until(lambda: not old & {path.name for path in service.folder.rglob("*.table")})
    assert len(list(service.folder.rglob("*.key"))) == len(old)


def test_a_file_that_changed_while_the_host_was_down_is_sealed_before_any_answer(trees, services):
    service, frame = services(trees.job, trees.model).start_all(), reshuffled(host_frame(trees.job))
    service.stop("host1")
    service.wait_until("guest_only")
    replace_file(service.file_of("host1"), frame)
    service.start("host1")
    later = trees.predict(with_keys(trees.job, host1={"data": frame}))
    assert service.wait_until("ready").client.score(trees.rows) == later


@pytest.mark.full
@pytest.mark.parametrize("kind", ["trees", "masked"])
def test_a_bad_or_missing_new_file_leaves_the_last_table_in_use(request, services, kind):
    trained = request.getfixturevalue(kind)
    service, frame = services(trained.job, trained.model).start_all(), host_frame(trained.job)
    number = next(name for name in frame if frame[name].dtype == float)
    bad = frame.astype({number: object})
    bad.iloc[7, bad.columns.get_loc(number)] = "confidential"
    replace_file(service.file_of("host1"), bad)
    wait_until(lambda: "Sealing failed" in service.log())
    assert "'confidential' is not a number" in (service.state("host1") / "sealing.log").read_text()
    assert "confidential" not in service.log()
    service.file_of("host1").unlink()
    wait_until(lambda: "does not exist" in service.log())
    assert service.client.score(trained.rows) == trained.expected

    replace_file(service.file_of("host1"), reshuffled(frame))
    later = trained.predict(with_keys(trained.job, host1={"data": reshuffled(frame)}))
    wait_until(lambda: service.client.score(trained.rows) == later)


def test_changed_units_stop_a_new_host_unless_it_accepts_them(trees, services):
    frame = host_frame(trees.job).assign(x3=lambda rows: rows.x3 * 1000)
    service = services(with_keys(trees.job, host1={"data": frame}), trees.model)
    service.start("bank")
    service.start("host1")
    assert "In the column 'x3', its numbers are about" in str(service.error_of("host1"))
    service.start("host1", accept_changes=True)
    _, reply = service.wait_until("ready").client.post({"rows": trees.rows[:1]})
    assert "The data of host1 has changed" in reply["warnings"][0]
    assert service.client.metric("vfl_host_changed", host="host1") == 1
    assert "'x3'" in (service.state("host1") / "sealing.log").read_text()
    # What was accepted stays so, but nothing else is.
    replace_file(service.file_of("host1"), frame.assign(x3=[None, *frame.x3[1:]]))
    wait_until(lambda: service.log().count("gave warnings") == 2)
    log = (service.state("host1") / "sealing.log").read_text()
    assert f"{frame.id.iloc[0]!r}, column 'x3': the value is missing" in log
    replace_file(service.file_of("host1"), frame[:200])
    wait_until(lambda: "Sealing failed" in service.log())


@pytest.mark.parametrize("kind", ["trees", *long("masked")])
def test_the_last_good_table_outlasts_a_wrong_file_and_a_restart(request, services, kind):
    trained = request.getfixturevalue(kind)
    service, frame = services(trained.job, trained.model).start_all(), host_frame(trained.job)
    path, log = service.file_of("host1"), service.state("host1") / "sealing.log"
    replace_file(path, frame.assign(x3=frame.x3 * 100))
    wait_until(lambda: "Sealing failed" in service.log())
    assert "times larger" in log.read_text()
    replace_file(path, frame[: len(frame) * 6 // 10])
    wait_until(lambda: service.log().count("Sealing failed") == 2)
    assert "may be unfinished" in log.read_text()
    assert service.client.score(trained.rows) == trained.expected
    for is_gone in (False, True):
        for name in service.names:
            service.stop(name)
        if is_gone:
            path.unlink()
        assert service.start_all().client.score(trained.rows) == trained.expected
    replace_file(path, reshuffled(frame))
    wait_until(lambda: service.client.score(trained.rows) != trained.expected)


def test_a_late_pause_is_told_from_customers_who_have_left(trees, services):
    service, frame = services(trees.job, trees.model).start_all(), host_frame(trees.job)
    path, log = service.file_of("host1"), service.state("host1") / "sealing.log"

    def outcome(text, in_place):
        before = len(service.log())
        with (target := path if in_place else path.with_suffix(".new")).open("a") as file:
            file.truncate(0)
            file.write(text)
        target.replace(path)
        wait_until(lambda: re.search("Sealed|Sealing failed", service.log()[before:]))
        wait_until(lambda: ("failed" in service.log()[before:]) == ("error" in log.read_text()))
        return log.read_text()

    # A cut in a column of numbers leaves another number.
    frame = frame[[*frame.columns.drop("x3"), "x3"]]
    paused = frame[:-10].to_csv(index=False)
    assert "was written in place" in outcome(paused, in_place=True)
    assert "stops within a line" in outcome(paused[:-3], in_place=False)
    assert service.client.score(trees.rows) == trees.expected
    replace_file(path, host_frame(trees.job))
    wait_until(lambda: "again as it was" in service.log())
    assert "error" not in outcome(paused, in_place=False)
    fewer = frame[:-10].sample(frac=0.95, random_state=0)
    assert "error" not in outcome(fewer.to_csv(index=False), in_place=True)


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_table_from_before_the_job_changed_is_not_fallen_back_on(trees, services, is_gone):
    job = with_keys(trees.job, host1={"disclose": True})
    service = services(job, trees.model).start_all()
    service.stop("host1")
    replace_file(path := service.file_of("host1"), host_frame(job).drop(columns="x4"))
    if is_gone:
        path.unlink()
    service.start("host1", settings=["parties.host1.disclose=false"])
    wait_until(lambda: service.running["host1"].done() or "last table goes on" in service.log())
    assert "last table goes on" not in service.log()
    assert (path.name if is_gone else "has no column 'x4'") in str(service.error_of("host1"))


@pytest.mark.parametrize("has_file_profile", [True, *long(False)])
def test_other_customers_raise_no_alarm_and_names_are_escaped(folder, services, has_file_profile):
    name = "x3\x1b[2J\nerror: no"
    job = small_job("vflwc", 1, customers(300, 6).rename(columns={"x3": name}))
    own = host_frame(job)
    others = [own.assign(id=own.id + str(at), x4=own.x4 + 50) for at in range(12)]
    job = with_keys(job, host1={"data": pd.concat([own, *others])})
    model = run(job, folder()).out
    if not has_file_profile:
        read_part(model, "host1", model_type).model_copy(update={"file_profile": None}).write(model)
    service = services(job, model).start_all()
    assert "warnings" not in service.client.post({"rows": applicants(job)})[1]
    lines = (service.state("host1") / "sealing.log").read_text().splitlines()
    assert all(line.startswith("note: ") and line.isprintable() for line in lines)
    assert "x3\\x1b[2J" in lines[0]


def test_an_absent_host_gives_the_guests_own_scores_or_503(trees, services):
    strangers = [row | {"id": f"x{row['id']}"} for row in trees.rows]
    service = services(trees.job, trees.model).start_all()
    alone = [row["score"] for row in service.client.score(strangers)]
    service.stop("host1")
    _, reply = service.wait_until("guest_only").client.post({"rows": trees.rows})
    assert [(row["model"], row["score"]) for row in reply["rows"]] == [
        ("guest_only", score) for score in alone
    ]
    assert reply["warnings"] == ["host1 is not connected, so the guest's own model answered."]
    assert service.client.metric("vfl_fallbacks_total", cause="down") == len(alone)

    service.stop("bank")
    service.start("bank", settings=["unmatched=none"])
    status, reply = service.wait_until("waiting").client.post({"rows": trees.rows})
    assert (status, reply["detail"][0]["msg"]) == (503, "host1 is not connected. Try again later.")
    assert [service.client.request(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]


@pytest.mark.full
@pytest.mark.parametrize("guest", ["heeds what is left", "asks anyway"])
def test_the_budget_holds_across_restarts_and_ends_with_the_day(
    trees, services, monkeypatch, guest
):
    if guest == "asks anyway":
        require = Partner.require_ready
        monkeypatch.setattr(
            Partner, "require_ready", lambda self, table, _: require(self, table, 1)
        )
    service = services(with_keys(trees.job, host1={"max_lookups": 10}), trees.model).start_all()
    client, rows = (
        service.client,
        [r for r, e in zip(trees.rows, trees.expected, strict=True) if e["matched"]],
    )

    def models(some):
        return {row["model"] for row in client.score(some)}

    # One id counts once in a request.
    assert models(rows[:6] * 2) == {"federated"}
    for name in service.names:
        service.stop(name)
    service.start_all()
    assert models(rows[:5]) == {"guest_only"}
    assert models(rows[:4]) == {"federated"}
    assert models(rows[:1]) == {"guest_only"}
    service.wait_until("guest_only")
    assert client.metric("vfl_fallbacks_total", cause="budget") == 6
    assert client.metric("vfl_lookups_today", host="host1") == 10
    assert client.metric("vfl_lookups_left", host="host1") == 0
    assert json.loads(service.count_of("host1").read_text())["lookups"] == 10

    monkeypatch.setattr("vfl.terms.tally.today", lambda: "2100-01-01")
    service.wait_until("ready")
    assert models(rows[:10]) == {"federated"}


def test_a_batch_past_one_hosts_budget_costs_no_other_host_anything(masked, services):
    job = with_keys(masked.job, host1={"max_lookups": 200}, host2={"max_lookups": 20})
    service = services(job, masked.model).start_all()
    status, reply = service.client.post({"rows": masked.rows[:21]})
    assert (status, service.sent("lookup")) == (503, [])
    assert "host2 has too few lookups left" in reply["detail"][0]["msg"]


def test_a_host_that_holds_up_the_others_is_named_and_catches_up(masked, services):
    service = services(masked.job | {"timeout": 2}, masked.model).start_all()
    away = service.file_of("host1").rename(service.folder / "away")
    wait_until(lambda: "does not exist" in service.log())
    replace_file(service.file_of("host2"), frame := reshuffled(host_frame(masked.job, "host2")))
    wait_until(lambda: "host1 has not sealed again" in service.log())
    assert service.client.metric("vfl_host_behind", host="host1") == 1
    assert service.client.score(masked.rows) == masked.expected
    away.rename(service.file_of("host1"))
    later = masked.predict(with_keys(masked.job, host2={"data": frame}))
    wait_until(lambda: service.client.score(masked.rows) == later)


def test_an_accepted_short_file_and_ids_that_never_match_are_told(trees, services):
    service, frame = services(trees.job, trees.model).start_all(), host_frame(trees.job)
    service.stop("host1")
    replace_file(service.file_of("host1"), frame.assign(id=frame.id.str.upper())[:100])
    service.start("host1", accept_changes=True)
    wait_until(lambda: "Ask it whether its new file is whole" in service.log())
    service.client.score(trees.rows)
    assert "None of the last 100 ids matched" in service.log()


def test_putting_the_file_back_after_a_bad_start_needs_no_sealing(trees, services):
    service, frame = services(trees.job, trees.model).start_all(), host_frame(trees.job)
    for each in (frame.drop(columns="x4"), frame):
        service.stop("host1")
        service.wait_until("guest_only")
        replace_file(service.file_of("host1"), each)
        service.start("host1")
        assert service.wait_until("ready").client.score(trees.rows) == trees.expected
    assert (service.log().count("Sealing failed"), service.log().count("Sealed")) == (1, 1)


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_host_whose_count_is_gone_does_not_start_its_budget_again(trees, services, is_alone):
    service = services(trees.job, trees.model)
    service.start("bank")
    service.start("host1", is_alone=is_alone)
    service.wait_until("ready")
    path = service.count_of("host1") if is_alone else service.state("host1") / "lookups.json"
    assert service.ledger("host1").folder.exists() == is_alone
    assert service.client.metric("vfl_lookups_left", host="host1") == (10_000 if is_alone else None)
    path.unlink()
    wait_until(lambda: f"{path.name} was changed or removed" in service.log())
    service.stop("host1")
    path.unlink()
    service.start("host1", is_alone=is_alone)
    assert f"{path.name} is missing" in str(service.error_of("host1"))
    assert ("its count for `max_lookups` is missing" in service.log()) == is_alone


def test_a_table_damaged_at_the_guest_is_fetched_again(trees, services):
    service = services(trees.without_fallback, trees.model).start_all()
    expected = service.client.score(trees.rows)
    flip_bytes(table_of(service, "bank"), slice(-2000, None))
    assert service.client.post({"rows": trees.rows})[0] == 503
    assert service.wait_until("ready").client.score(trees.rows) == expected
    # Among the tags, where it would hide a row.
    service.stop("bank")
    start = table_of(service, "bank").read_bytes().index(b"\n") + 1
    flip_bytes(table_of(service, "bank"), slice(start, start + 2000))
    service.start("bank")
    assert service.wait_until("ready").client.score(trees.rows) == expected
    assert service.log().count("Sealing") == 1


@pytest.mark.full
@pytest.mark.parametrize("damage", ["key", "table", "table, while it runs", "no table"])
def test_a_host_seals_again_what_is_damaged(trees, services, damage):
    service = services(trees.job, trees.model).start_all()
    table = table_of(service, "host1")
    stopped = "host1" if damage in ("key", "table") else "bank"
    service.stop(stopped)
    if damage == "key":
        text = (path := table.with_suffix(".key")).read_text()
        key = json.loads(text.splitlines()[0])["key"]
        path.write_text(text.replace(key, key[::-1]))
    elif damage == "no table":
        table.unlink()
    else:
        flip_bytes(table, slice(-1, None))
    if stopped == "bank":
        table_of(service, "bank").unlink()
    service.start(stopped)
    wait_until(lambda: service.log().count("Sealed") == 2)
    assert service.wait_until("ready").client.score(trees.rows) == trees.expected


def test_parts_of_different_runs_are_refused(trees, services, folder):
    other = run(trees.job, folder()).out
    service = services(trees.without_fallback, trees.model)
    service.start("bank")
    service.start("host1", model=other)
    error = service.error_of("host1")
    assert isinstance(error, InputError)
    assert "come from different runs" in str(error)
    assert "come from different runs" in service.log()
    assert service.client.post({"rows": trees.rows})[0] == 503
