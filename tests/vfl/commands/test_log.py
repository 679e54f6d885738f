"""`--log-format json`, and the times in a log of text."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import pytest

from tests.jobs import customers, rounds, split_job, write_job
from tests.running import ROOT, VFL, command, deploy, finish, start, wait_until

QUICKSTART = ROOT / "configs" / "quickstart.yaml"
JSON = ("--log-format", "json")
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"
NAME = 'a"\nerror: b\r\x1b[2J\u2028\udc80é'
# All who may write to a command's streams. Its last argument is a statement that ends it.
NOISE = f"""
import logging, os, signal, subprocess, sys, warnings
from vfl.commands import console, log, logged

logged.begin(log.Format(sys.argv[1]), "bank")
console.print_event("telco", {{"warning": {NAME!a}}})
warnings.warn("deprecated", FutureWarning)
logging.getLogger("asyncio").error("never retrieved", exc_info=ValueError("cause"))
logging.getLogger("quiet").addHandler(logging.NullHandler())
logging.getLogger("quiet").error("a secret")
os.write(2, b"native \\xff\\x1b\\n")
subprocess.run(["sh", "-c", "echo child >&2"])
exec(sys.argv[2])
"""


def entries(text):
    found = [json.loads(line) for line in text.splitlines()]
    for entry in found:
        assert re.fullmatch(TIME, entry["time"])
        time = datetime.strptime(entry["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
        assert abs(datetime.now(timezone.utc) - time) < timedelta(minutes=20)
        assert entry["level"] in ("info", "warning", "error")
        entry["message"].encode()
    return found


def noise(log_format, end):
    colour = {"FORCE_COLOR": "1"} if log_format == "json" else {}
    return subprocess.run(
        [sys.executable, "-c", NOISE, log_format, end],
        env=os.environ | {"TZ": "Asia/Tokyo"} | colour,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ).stdout


def test_whatever_is_written_becomes_an_object():
    found = entries(noise("json", "print('stray'); 1 / 0"))
    said = {each["message"].split("\n")[0]: (each["level"], each["party"]) for each in found}
    assert said == {
        'a"': ("warning", "telco"),
        "FutureWarning: deprecated": ("warning", "bank"),
        "never retrieved": ("error", "bank"),
        "native \\xff\x1b": ("warning", "bank"),
        "child": ("warning", "bank"),
        "stray": ("warning", "bank"),
        "Traceback (most recent call last):": ("error", "bank"),
    }
    assert found[0]["message"] == NAME.replace("\udc80", r"\udc80")
    assert found[2]["message"].endswith("ValueError: cause")


def test_each_line_of_text_has_a_time_and_no_name_starts_an_entry():
    lines = noise("text", "1 / 0").splitlines()
    assert all(re.match(f"{TIME} ", line) and line.isprintable() for line in lines), lines
    texts = [line.partition(" ")[2] for line in lines]
    assert texts[:2] == ['warning: telco: a"', r"  error: b\r\x1b[2J"]
    assert {"child", r"native \xff\x1b", "  ZeroDivisionError: division by zero"} <= set(texts)


def test_last_words_outlive_a_signal_to_the_group_and_a_crash():
    end = (
        "[signal.signal(each, signal.SIG_IGN) for each in (1, 2, 15)];"
        "[os.killpg(0, each) for each in (1, 2, 15)];"
        "os.write(2, b'out of memory'); os.kill(os.getpid(), 9)"
    )
    assert entries(noise("json", end))[-1]["message"] == "out of memory"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", "no\nfile", *JSON], "Cannot read the job file no\nfile"),
        (["serve", "--modle", "x", "--log-format=json"], "No such option"),
        (["compare", *JSON], "Missing argument"),
    ],
)
def test_an_error_at_the_start_is_one_object(arguments, words):
    [entry] = entries(command(*arguments, status=2))
    assert (entry["level"], entry["status"], words in entry["message"]) == ("error", 2, True)


def test_in_text_an_error_at_the_start_is_bare():
    assert command("train", "missing.yaml", status=2).startswith("error: Cannot read")


@pytest.mark.full
def test_a_training_with_its_progress_and_summary(tmp_path):
    found = entries(command("train", QUICKSTART, "--out", tmp_path, *JSON))
    assert {each["party"] for each in found if each.get("phase") == "train"} == {"guest", "host1"}
    assert [(each["round"], each["rounds"]) for each in found if "round" in each][-1] == (2, 2)
    auc = json.loads((tmp_path / "report.json").read_text())["metrics"]["validation"]["auc"]
    rows = {each["row"]["name"]: each["row"] for each in found if "row" in each}
    assert rows["validation"]["auc"] == f"{auc:.4f}"
    assert [each["out"] for each in found if "out" in each] == [str(tmp_path)]


@pytest.mark.full
def test_parties_that_run_alone_until_one_is_stopped(tmp_path):
    job = split_job(customers(), "vflwc", backend="plain", params=rounds("vflwc", 100_000))
    arguments = "party", write_job(deploy(job), tmp_path), "--allow-plain", "--out", tmp_path
    guest, host = start(*arguments, "--name", "bank", *JSON), start(*arguments, "--name", "host1")
    wait_until(lambda: guest.poll() is not None or any(tmp_path.glob("bank/checkpoints/*")))
    guest.send_signal(signal.SIGTERM)
    found, lines = entries(finish(guest, 1)), finish(host, 1).splitlines()
    assert {each["party"] for each in found} == {"bank"}
    assert (found[-1]["level"], found[-1]["message"]) == ("error", "It was interrupted.")
    assert all(re.match(f"{TIME} ", line) for line in lines), lines
    assert re.match(f"{TIME} error: bank stopped", lines[-1])


@pytest.mark.full
def test_a_host_that_stands_by_until_it_is_stopped(tmp_path):
    path = write_job(deploy(split_job(customers(), "vflwc")), tmp_path)
    state = f"--set=parties.host1.state={tmp_path / 'state'}"
    host = start("host", path, "--name", "host1", "--out", tmp_path / "runs", state, *JSON)
    [first] = entries(host.stderr.readline())
    host.terminate()
    assert (first["party"], entries(finish(host))[-1]["message"]) == ("host1", "It has stopped.")


def on_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [*VFL, *arguments], stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    shown = b""
    # Linux reports the end as an error.
    with suppress(OSError), open(screen, "rb", buffering=0) as file:
        while part := file.read(4096):
            shown += part
    assert process.wait() == 0, shown
    return shown.decode()


@pytest.mark.full
def test_a_terminal_gets_bars_and_no_times_unless_it_asks_for_json(tmp_path):
    shown = on_a_terminal("train", QUICKSTART, "--out", tmp_path / "text")
    assert ("━" in shown, "rows matched" in shown, re.search(TIME, shown)) == (True, True, None)
    assert entries(on_a_terminal("train", QUICKSTART, "--out", tmp_path / "json", *JSON))


@pytest.mark.full
def test_the_benchmark_is_one_object():
    printed = command("bench", "--json", "--only", "elgamal", "--seconds", 0, *JSON)
    result, announced = entries(printed)
    assert (announced["message"], list(result["microseconds"])) == ("Timing elgamal", ["elgamal"])
