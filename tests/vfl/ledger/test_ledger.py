"""The ledger has all that a party has sent, and shows any change."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import pytest

from tests.apart import Apart
from tests.jobs import PAIR, STACK, customers, split_job, with_keys
from tests.running import command, deploy
from vfl import InputError
from vfl.ledger.audit import audit
from vfl.ledger.chain import Ledger
from vfl.ledger.lines import Facts
from vfl.ledger.pairing import differences, shown_to
from vfl.ledger.recording import Recording
from vfl.run.messages import screening_messages

FRAME = customers(400).assign(id=lambda frame: "person " + frame.id)
JOB = with_keys(
    split_job(FRAME, STACK, params={"n_estimators": 2, "max_depth": 2}),
    bank={"predict": FRAME[:50]},
)
NAMES = ("bank", "host1")


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """A training, a prediction, a screening and a refusal."""
    alone = Apart(tmp_path_factory.mktemp("past"))
    runs = [trained := alone(JOB).passed(), alone(JOB, model=trained.out).passed()]
    runs += [alone(JOB, screen=True).passed(), alone(JOB, {"min_overlap": 1000})]
    return alone, runs


@pytest.fixture
def copy(past, alone):
    shutil.copytree(past[0].folder / "state", alone.folder / "state")
    return alone


def lines_of(folder):
    return (folder / "ledger.jsonl").read_bytes().splitlines(keepends=True)


def fault_of(folder):
    return audit(Ledger(folder)).fault


def bytes_to(receiver, sent):
    sizes = Counter()
    for to, packet in sent:
        if to == receiver:
            sizes[packet.name.rpartition("/")[2]] += packet.size
    return dict(sizes)


def test_both_sides_have_each_run_alike(past):
    alone, runs = past
    bank, host = map(alone.entries, NAMES)
    assert [each.outcome for each in host] == ["finished"] * 3 + ["refused"]
    assert [each.outcome for each in bank] == ["finished"] * 3 + ["stopped by a peer"]
    assert [each.command for each in host] == ["train", "predict", "screen", "train"]
    assert [(each.asked, each.matched) for each in host[:3]] == [(400, 400), (50, None), (400, 400)]
    assert [(each.asked, each.matched) for each in bank[:3]] == [(400, 400), (50, 50), (400, 400)]
    assert len({each.peers["bank"].digest for each in host}) == 4
    for mine, theirs, run in zip(bank, host, runs, strict=True):
        assert (mine.run, mine.agreed) == (theirs.run, theirs.agreed)
        assert mine.peers["host1"].digest == theirs.peers["bank"].digest
        assert mine.peers["host1"].closing_digest == theirs.peers["bank"].closing_digest
        assert theirs.bytes.get("host1->bank", {}) == bytes_to("bank", run.sent)
    assert all("`min_overlap`" in each[-1].reason for each in (bank, host))
    assert [each.run for each in host[:3]] == [run.report("bank")["run"] for run in runs[:3]]
    data = runs[0].out.parent / "host1_data.parquet"
    assert host[0].files == {"data": hashlib.sha256(data.read_bytes()).hexdigest()}
    assert (host[1].model, host[0].exposure["total"]) == (host[0].run, runs[0].total)
    assert list(differences("bank", bank, host)) == []


def test_parties_that_run_alone_send_only_what_is_declared(past):
    names = {packet.name for _, packet in past[1][2].sent}
    assert {"admitted", "ledger line", "repeat"} <= names <= {m.name for m in screening_messages()}


def test_each_line_has_the_sha256_of_the_one_before(past):
    lines = [each.rstrip(b"\n") for each in lines_of(past[0].state("host1"))]
    hashes = [hashlib.sha256(each).hexdigest() for each in lines]
    assert [json.loads(each)["previous"] for each in lines] == ["0" * 64, *hashes[:-1]]


def test_a_peer_cannot_work_out_a_line_from_its_hash(tmp_path):
    hashes = [Ledger(tmp_path / str(at)).append(1, Facts(matched=7)) for at in range(3)]
    assert len(set(hashes)) == 3


def test_the_state_holds_no_id_and_no_value(copy):
    broken = (
        FRAME[["id", "x2"]]
        .astype(str)
        .assign(id=lambda own: own.id.str.replace("c000002", "c000001"))
    )
    assert "c000001" in str(copy(with_keys(JOB, host1={"data": broken})).ends["host1"])
    for path in (each for each in (copy.folder / "state").rglob("*") if each.is_file()):
        assert b"person" not in path.read_bytes()
    text = b"".join(each for name in NAMES for each in lines_of(copy.state(name))).decode()
    assert not [name for name in ("x0", "x1", "x2", "x3") if f'"{name}"' in text]
    assert not [value for value in FRAME.x2 if len(str(value)) > 5 and f" {value}," in text]


def test_any_changed_removed_or_reordered_line_is_found(copy):
    folder = copy.state("host1")
    lines = lines_of(folder)
    harmed = [[], [*lines, lines[-1]], [*lines, b"\n"], [*lines[:-1], lines[-1][:-1]]]
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        harmed += [before, before + after, [*before, line.replace(b'"20', b'"19', 1), *after]]
        harmed += [[*before, line.replace(b": ", b":", 1), *after], [*before, line, line, *after]]
    for first, second in combinations(range(len(lines)), 2):
        harmed.append(swapped := list(lines))
        swapped[first], swapped[second] = lines[second], lines[first]
    for each in harmed:
        (folder / "ledger.jsonl").write_bytes(b"".join(each))
        assert fault_of(folder) is not None
    (folder / "ledger.jsonl").write_bytes(b"".join(lines))
    assert fault_of(folder) is None


def write_anew(folder, change, mends_digests):
    """As a forger would, who knows the format."""
    name, text, head, first, last = folder.name, b"", "0" * 64, {}, {}
    contents = change([json.loads(each) for each in lines_of(folder)])
    for content in contents:
        entry = content["entry"]
        for peer, pairing in content.get("peers", {}).items() if mends_digests else ():
            for prefix, own in (("", first), ("closing_", last)):
                if theirs := pairing.get(f"{prefix}line"):
                    both = json.dumps({name: own[entry], peer: theirs}, sort_keys=True)
                    pairing[f"{prefix}digest"] = hashlib.sha256(both.encode()).hexdigest()
        line = json.dumps(content | {"previous": head}, ensure_ascii=False).encode()
        text, head = text + line + b"\n", hashlib.sha256(line).hexdigest()
        last[entry] = head
        first.setdefault(entry, head)
    (folder / "ledger.jsonl").write_bytes(text)
    (folder / "ledger.end").write_text(json.dumps({"lines": len(contents), "sha256": head}))


def with_fewer_matches(entry):
    def change(lines):
        lines = [each for each in lines if each["entry"] <= 3]
        return [e | {"matched": 1} if "matched" in e and e["entry"] == entry else e for e in lines]

    return change


@pytest.mark.parametrize(
    ("change", "count"),
    [
        (lambda lines: lines, 0),
        (with_fewer_matches(1), 7),
        (with_fewer_matches(3), 3),
        (lambda lines: [each for each in lines if each["entry"] != 2], 5),
        (lambda lines: [each for each in lines if each["entry"] != 4], 1),
    ],
    ids=["as it was", "an early run", "the last run", "a run removed", "the last removed"],
)
def test_a_ledger_that_was_written_anew_differs_from_the_peers(copy, change, count):
    write_anew(copy.state("host1"), change, mends_digests=True)
    assert len(list(differences("host1", copy.entries("host1"), copy.entries("bank")))) == count


def test_a_ledger_that_was_written_anew_cannot_keep_its_digests(copy):
    write_anew(copy.state("host1"), with_fewer_matches(3), mends_digests=False)
    assert "was written anew" in str(fault_of(copy.state("host1")))


def differing(alone):
    """As each of the two sees it, with what the other shows it."""
    bank, host = map(alone.entries, NAMES)
    return [
        len(list(differences("bank", bank, shown_to("bank", host)))),
        len(list(differences("host1", host, shown_to("host1", bank)))),
    ]


@pytest.mark.parametrize("terms", [{}, {"max_exposure": 0.01}], ids=["finished", "refused"])
def test_the_last_run_cannot_be_cut_back_to_look_killed(alone, terms):
    alone(JOB, terms)
    assert differing(alone) == [0, 0]
    write_anew(alone.state("host1"), lambda lines: lines[:2], mends_digests=True)
    assert alone.entries("host1")[-1].outcome == "killed"
    assert differing(alone) == [1, 1]


def test_no_later_line_changes_an_entry(copy):
    folder, forged = copy.state("host1"), {"matched": 0, "exposure": {"total": 0}}
    before = copy.entries("host1")[0]
    write_anew(
        folder,
        lambda lines: [e | forged if "outcome" in e else e for e in lines if e["entry"] == 1],
        True,
    )
    assert copy.entries("host1") == [before]
    write_anew(folder, lambda lines: [*lines, lines[-1] | {"outcome": "refused"}], True)
    assert "had ended" in str(fault_of(folder))


def test_a_peer_is_shown_nothing_that_the_run_has_kept_from_it(past):
    shown = [each.as_json() for each in shown_to("host1", past[0].entries("bank"))]
    keys = {"entry", "time", "last_time", "party", "first_line", "command", "run", "peers", "bytes"}
    assert all(set(each) == keys and not each["last_time"] for each in shown)
    assert [each.run for each in shown_to("host2", past[0].entries("bank"))] == [None]


@pytest.mark.parametrize("party", ["bank", "host1"])
def test_honest_ledgers_agree_wherever_one_of_them_breaks_off(alone, monkeypatch, party):
    job = split_job(FRAME, PAIR, params={"epochs": 1})
    alone(job).passed()
    count, append, left = len(lines_of(alone.state(party))), Ledger.append, [0]

    def failing(ledger, entry, facts):
        left[0] -= ledger.folder.name == party and facts.outcome != "killed"
        if left[0] < 0 and ledger.folder.name == party:
            raise InputError("The disk is full.")
        return append(ledger, entry, facts)

    monkeypatch.setattr(Ledger, "append", failing)
    for lines in (1, 2, 3, count - 3, count - 2, count - 1):
        left[0] = lines
        alone(job)
        assert differing(alone) == [0, 0]


def cut_the_end(folder):
    (folder / "ledger.jsonl").write_bytes(b"".join(lines_of(folder)[:-1]))


def told_files(folder):
    return sorted((folder / "told").iterdir())


HARMS = {
    "a lost end": cut_the_end,
    "no ledger": lambda folder: (folder / "ledger.jsonl").unlink(),
    "no mark of the end": lambda folder: (folder / "ledger.end").unlink(),
    "neither": lambda folder: [each.unlink() for each in folder.glob("ledger.*")],
    "a lost record": lambda folder: told_files(folder)[0].unlink(),
    "a changed record": lambda folder: shutil.copy(*told_files(folder)[:2]),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_host_whose_state_is_damaged_refuses_and_says_how_to_start_anew(copy, harm):
    HARMS[harm](copy.state("host1"))
    assert fault_of(copy.state("host1")) is not None
    ended = copy(JOB)
    assert "To start anew, move that folder away" in str(ended.ends["host1"])
    assert "is damaged" in str(ended.ends["bank"])
    assert str(copy.folder) not in str(ended.ends["bank"])
    assert bytes_to("bank", ended.sent) == {}
    copy.state("host1").rename(copy.folder / "for the auditor")
    copy(JOB).passed()


def test_a_crash_within_a_write_costs_nothing(copy):
    folder = copy.state("host1")
    end = (folder / "ledger.end").read_bytes()
    Ledger(folder).append(5, Facts(matched=5))
    (folder / "ledger.end").write_bytes(end)
    with (folder / "ledger.jsonl").open("ab") as file:
        file.write(b'{"format": 1, "ent')
    copy(JOB).passed()
    assert [each.matched for each in copy.entries("host1")[4:]] == [5, 400]


def test_at_each_moment_the_disk_has_an_entry_for_all_that_is_sent(alone):
    sent, checked = {name: Counter() for name in NAMES}, []

    def watch(receiver, packet):
        [sender] = set(NAMES) - {receiver}
        sent[sender][packet.name.rpartition("/")[2]] += packet.size
        [entry] = alone.entries(sender)
        checked.append((entry.bytes or {}).get(f"{sender}->{receiver}") == sent[sender])

    alone.watch = watch
    alone(JOB).passed()
    assert len(checked) > 20
    assert all(checked)


def test_each_two_parties_that_meet_share_digests(alone):
    alone(deploy(split_job(FRAME, "hetero_lr", 2, params={"epochs": 2}))).passed()
    for first, second in (("bank", "host2"), ("notary", "bank"), ("host1", "notary")):
        assert list(differences(first, alone.entries(first), alone.entries(second))) == []
        assert alone.entries(first)[0].peers[second].closing_digest


KILLED = """
import os, sys
from pathlib import Path
from vfl.ledger.lines import Facts
from vfl.ledger.recording import Recording
Recording(Path(sys.argv[1]), Facts(party="host1")).count("host1->bank", "levels", 120)
os.kill(os.getpid(), 9)
"""


def test_the_count_of_a_killed_party_enters_the_chain_at_its_next_run(alone):
    folder = alone.state("host1")
    running = Recording(folder, Facts(party="host1"))
    assert subprocess.run([sys.executable, "-c", KILLED, folder]).returncode == -9
    expected = [("running", None), ("killed", {"host1->bank": {"levels": 120}})]
    assert [(each.outcome, each.bytes) for each in alone.entries("host1")] == expected
    Recording(folder, Facts(party="host1")).end(None)
    assert [(each.outcome, each.bytes) for each in alone.entries("host1")[:2]] == expected
    assert sum(b'"killed"' in line for line in lines_of(folder)) == 1
    running.end(None)
    assert list((folder / "running").iterdir()) == []


def test_writers_at_once_keep_one_chain(alone):
    def record(_):
        for _ in range(5):
            Recording(alone.state("host1"), Facts(party="host1")).end(None)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(record, range(4)))
    assert [each.entry for each in alone.entries("host1")] == list(range(1, 21))


@pytest.mark.parametrize(
    ("full_after", "unsent"), [("", "choices"), ("matches", "admitted"), ("stride", "final scores")]
)
def test_a_full_disk_stops_a_run_before_it_answers(alone, monkeypatch, full_after, unsent):
    is_full, sync = [not full_after], os.fsync

    def watch(_, packet):
        is_full[0] |= packet.name.endswith(full_after)

    def full(descriptor):
        if is_full[0] and "/state/host1/" in os.readlink(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    alone.watch = watch
    monkeypatch.setattr(os, "fsync", full)
    ended = alone(split_job(FRAME, PAIR))
    assert "No space left on device" in str(ended.ends["host1"])
    assert "cannot write its ledger" in str(ended.ends["bank"])
    assert ended.heard_by("bank", unsent) == []
    assert len(ended.heard_by("bank", "grid scores")) == (full_after == "stride")
    monkeypatch.undo()
    alone(split_job(FRAME, PAIR)).passed()


@pytest.mark.full
def test_the_command_prints_the_entries_and_fails_if_they_are_broken(copy):
    path = copy.write(JOB)
    text = command("ledger", path, "--name", "host1")
    assert all(words in text for words in ("400 ids asked", ": refused", "min_overlap", "is sound"))
    done = [sys.executable, "-m", "vfl", "ledger", path, "--name", "bank", "--for", "host1"]
    # As PowerShell saves it.
    (theirs := copy.folder / "bank.json").write_text(
        subprocess.check_output(done).decode(), "utf-16"
    )
    assert len(json.loads(theirs.read_bytes())) == 4
    assert "digests agree" in command("ledger", path, "--name", "host1", "--against", theirs)
    write_anew(copy.state("host1"), with_fewer_matches(3), mends_digests=True)
    assert "differ" in command("ledger", path, "--name", "host1", "--against", theirs, status=1)
    cut_the_end(copy.state("host1"))
    assert "has lost its end" in command("ledger", path, "--name", "host1", status=1)
    book = copy.state("host1") / "ledger.jsonl"
    book.write_text(book.read_text().splitlines(keepends=True)[0])
    text = command("ledger", path, "--name", "host1", status=1)
    assert "outcome unknown" in text
    assert "None" not in text
