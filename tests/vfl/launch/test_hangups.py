"""SIGHUP while a command is still loading."""

import signal
import subprocess
import sys

import pytest

from tests.running import ROOT

# It sends itself the signal with each module that it loads, from typer on.
PROGRAM = """
import runpy, signal, sys

def hang_up(event, details):
    if event == "import" and "typer" in sys.modules:
        signal.raise_signal(signal.SIGHUP)

signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.addaudithook(hang_up)
runpy.run_module("vfl", run_name="__main__")
"""


def under_hangups(*arguments):
    call = [sys.executable, "-c", PROGRAM, *arguments]
    return subprocess.run(call, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.full
@pytest.mark.parametrize(("name", "option"), [("serve", "--model"), ("host", "--out")])
def test_a_service_goes_on_to_read_its_job(tmp_path, name, option):
    done = under_hangups(name, tmp_path / "lost.yaml", "--name", "bank", option, tmp_path)
    assert (done.returncode, "lost.yaml" in done.stderr) == (2, True)


def test_a_run_ends(tmp_path):
    assert under_hangups("train", tmp_path / "lost.yaml").returncode == -signal.SIGHUP
