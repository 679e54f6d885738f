"""One run at a time in an output folder."""

import errno
import fcntl
import signal
import subprocess
import sys

import pytest

from tests.jobs import customers, split_job
from tests.running import run
from vfl import InputError
from vfl.launch.deployed import run_party
from vfl.launch.out_folder import claim_out_folder
from vfl.run.loading import load_job
from vfl.run.task import Task

IN_USE = "in use by another run"


def test_a_second_run_is_refused_from_the_start_of_the_first(tmp_path):
    job = split_job(customers(), "vflwc", backend="plain", params={"epochs": 1})
    refusals = []

    def intrude(name, event):
        if (name, event.get("phase")) == ("bank", "connect"):
            for resume in (False, True):
                with pytest.raises(InputError) as caught:
                    run(job, tmp_path, resume=resume)
                refusals.append(IN_USE in str(caught.value))

    assert run(job, tmp_path, watch=intrude).scores_file.exists()
    assert refusals == [True, True]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bank", "host1"]


def test_the_parties_of_a_deployment_share_a_folder_but_not_a_name(tmp_path):
    task = Task(out=tmp_path)
    parties = {"bank": {"role": "guest", "address": "127.0.0.1:1"}, "telco": {"role": "host"}}
    job = load_job({"protocol": "vflwc", "parties": parties, "start_timeout": 1})
    with claim_out_folder(task, ["bank"]), claim_out_folder(task, ["telco"]):
        with pytest.raises(InputError, match=IN_USE):
            run_party(job, "telco", task, print, insecure=False, allow_plain=False)
        with pytest.raises(InputError, match=IN_USE), claim_out_folder(task, ["bank", "shop"]):
            pass


def test_whole_runs_with_other_names_do_not_share_a_report(tmp_path):
    task = Task(out=tmp_path)
    with claim_out_folder(task, ["a", "b"]), pytest.raises(InputError, match=IN_USE):
        claim_out_folder(task, ["c", "d"]).__enter__()


def test_a_killed_run_leaves_no_lock(tmp_path):
    script = """
import pathlib, sys, vfl.storage
with vfl.storage.locked(pathlib.Path(sys.argv[1])):
    input("locked\\n")
"""
    call, task = [sys.executable, "-c", script, tmp_path / ".bank.lock"], Task(out=tmp_path)
    with subprocess.Popen(call, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=IN_USE), claim_out_folder(task, ["bank"]):
            pass
        holder.kill()
        assert holder.wait() == -signal.SIGKILL
    with claim_out_folder(task, ["bank"]):
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_file_system_without_locks_still_takes_a_run(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with claim_out_folder(Task(out=tmp_path / "out"), ["bank"]):
        assert (tmp_path / "out").is_dir()
