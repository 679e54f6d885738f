"""`vfl check --name` says what `vfl party` would."""

import socket

import pytest

from tests.jobs import customers, split_job, write_job
from tests.running import command, deploy
from vfl import InputError
from vfl.commands.checking import check_job
from vfl.launch.deployed import run_party
from vfl.run.loading import load_job
from vfl.run.task import Task


@pytest.fixture
def path(tmp_path):
    return write_job(deploy(split_job(customers(50), "vflwc", start_timeout=1)), tmp_path)


def refusal(job, name, out):
    """What both commands say."""
    with pytest.raises(InputError) as checked:
        check_job(job, name, lambda *_: None)
    with pytest.raises(InputError) as started:
        run_party(job, name, Task(out=out), print, insecure=False, allow_plain=False)
    assert str(checked.value) == str(started.value)
    return str(checked.value)


@pytest.mark.parametrize(
    ("name", "setting", "words"),
    [
        ("bank", "protocol=hetero_lr", "role: coordinator"),
        ("host1", "protocol=hetero_lr", "role: coordinator"),
        ("bank", "parties.bank.address=", "address` is missing"),
        ("host1", "parties.bank.address=", "address` is missing"),
        ("bank", "parties.bank.address=bank.invalid:7000", "--insecure"),
        (
            "host1",
            "parties.host1.proxy=proxy.invalid:3128",
            "proxy.invalid:3128 is not on loopback",
        ),
        ("host1", "backend=plain", "--allow-plain"),
        ("host1", "parties.host1.tls={ca: a, cert: b, key: c}", "Cannot read `tls.ca`"),
        ("hots1", "seed=1", "Did you mean 'host1'"),
    ],
)
def test_both_refuse_in_the_same_words(path, tmp_path, name, setting, words):
    assert words in refusal(load_job(path, [setting]), name, tmp_path / "out")


def test_a_port_must_be_free_and_the_check_leaves_it_so(path, tmp_path):
    job = load_job(path)
    assert list(check_job(job, "bank", lambda *_: None)) == ["bank"]
    with socket.create_server(("127.0.0.1", int(job.parties["bank"].address.split(":")[1]))):
        assert "the port is in use" in refusal(job, "bank", tmp_path / "out")


def test_the_check_takes_the_partys_flags(path):
    settings = ["--set", "backend=plain", "--set", "parties.bank.address=bank.invalid:7000"]
    flags = ["--name", "host1", "--insecure", "--allow-plain"]
    assert "No problem found for host1" in command("check", path, *settings, *flags)


@pytest.mark.parametrize("protocol", ["hetero_lr", "secureboost"])
def test_a_job_has_at_most_62_hosts(protocol):
    def job(hosts):
        parties = {f"host{number}": {"role": "host"} for number in range(hosts)}
        return {"protocol": protocol, "parties": {"bank": {"role": "guest"}} | parties}

    assert len(load_job(job(62)).hosts) == 62
    with pytest.raises(InputError, match="from 1 to 62 hosts"):
        load_job(job(63))
