"""A child that is a new interpreter, as a service starts it."""

import asyncio
import os
import signal
import tempfile
import time
from pathlib import Path

import pytest

from vfl.launch.child import Order
from vfl.launch.supervisor import KilledError, run_child

JOB = {"parties": {"telco": {"threads": 3}}}


class Sleep(Order, frozen=True):
    """It describes itself, and leaves a file if it gets to tidy up."""

    tidied: Path

    def carry_out(self, parent):
        try:
            print("Not an event.", flush=True)
            own = {key: os.environ[key] for key in ("FASTAHE_THREADS", "FASTAHE_KERNEL")}
            parent.emit({"pid": os.getpid(), "file": tempfile.mkstemp()[1], "environment": own})
            time.sleep(600)
        finally:
            self.tidied.touch()


def test_a_killed_child_is_named_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAHE_KERNEL", "portable")
    seen = {}

    def kill(event):
        seen.update(event, command=Path(f"/proc/{event['pid']}/cmdline").read_text())
        os.kill(event["pid"], signal.SIGKILL)

    with pytest.raises(KilledError, match=r"telco was killed by signal 9 .* lack of memory"):
        asyncio.run(run_child(Sleep(job=JOB, name="telco", tidied=tmp_path / "tidied"), kill))
    assert seen["environment"] == {"FASTAHE_THREADS": "3", "FASTAHE_KERNEL": "portable"}
    assert "vfl-party=telco" in seen["command"]
    assert not Path(seen["file"]).exists()


def test_a_child_that_is_no_longer_wanted_tidies_up_and_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTAHE_KERNEL", "portable")
    order, seen = Sleep(job=JOB, name="telco", tidied=tmp_path / "tidied"), {}

    def cancel(event):
        seen.update(event)
        asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run_child(order, cancel))
    assert order.tidied.exists()
    assert not Path(f"/proc/{seen['pid']}").exists()
