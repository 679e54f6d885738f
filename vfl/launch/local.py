"""Each party as a process, on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Protocol

from vfl.events import Event
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch.child import TIDYING_SECONDS
from vfl.launch.runs import Launcher
from vfl.run.task import Task

# A child finds its modules where this process does, and not in whatever folder it starts in.
_ENTRY = "import sys; sys.path[:] = sys.argv[2:]; from {module} import main; main()"


def command_of_child(module: str, title: str) -> list[str]:
    """It runs the module's `main`."""
    return [sys.executable, "-c", _ENTRY.format(module=module), title, *filter(None, sys.path)]


def environment_of_child(scratch: Path) -> dict[str, str]:
    """A child that is killed leaves no file, and Python frees its workers' locks in silence."""
    quiet = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"])
    return os.environ | {"TMPDIR": str(scratch), "PYTHONWARNINGS": ",".join(quiet)}


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"ended with status {status} before it had finished."
    hint = " That may be for lack of memory." if -status == signal.SIGKILL else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}).{hint}"


class Child(Protocol):
    """What the launcher needs of `subprocess.Popen`."""

    stdin: IO[str] | None
    stdout: IO[str] | None

    def wait(self, timeout: float | None = None) -> int: ...

    def send_signal(self, number: int, /) -> None: ...


class Processes(Launcher):
    # The module whose `main` each child runs.
    child_module = "vfl.launch.child"

    def __init__(self, job: Job, task: Task, scratch: Path) -> None:
        super().__init__(job, task, scratch)
        self._children: dict[str, Child] = {}
        self._readers: list[threading.Thread] = []
        self._addresses: dict[str, str] = {}

    def new_child(self, title: str) -> Child:
        """`title` names it in the list of processes."""
        # In a session of its own, a child does not see Ctrl-C, and is stopped from here.
        return subprocess.Popen(
            command_of_child(self.child_module, title),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment_of_child(self.scratch),
            start_new_session=True,
        )

    def start(self) -> None:
        for name in self.job.parties:
            self._children[name] = self.new_child(f"vfl-party={name}")
            self._readers.append(threading.Thread(target=self._read, args=(name,), daemon=True))
            self._readers[-1].start()
        for name, child in self._children.items():
            self.tell(
                child,
                {
                    "job": dump_job(self.job),
                    "name": name,
                    "task": self.task.model_dump(mode="json"),
                },
            )

    def _read(self, name: str) -> None:
        child = self._children[name]
        assert child.stdout is not None
        with child.stdout:
            for line in child.stdout:
                with suppress(ValueError):
                    self.events.put((name, json.loads(line)))
        self.events.put((name, {"exit": describe_exit(child.wait())}))

    def tell(self, child: Child, content: Any) -> None:
        assert child.stdin is not None
        with suppress(BrokenPipeError):
            print(json.dumps(content), file=child.stdin, flush=True)

    def handle(self, name: str, event: Event) -> None:
        if "address" in event:
            self._addresses[name] = event["address"]
            if len(self._addresses) == len(self._children):
                for child in self._children.values():
                    self.tell(child, self._addresses)

    def stop(self) -> None:
        deadline = time.monotonic() + TIDYING_SECONDS
        for name, child in self._children.items():
            # A party on Dask has a spool and its workers' keys to clear away.
            on_dask = self.job.engine_of(name).name == "dask"
            child.send_signal(signal.SIGTERM if on_dask else signal.SIGKILL)
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
            child.send_signal(signal.SIGKILL)
        for child in self._children.values():
            child.wait()
            assert child.stdin is not None
            with suppress(BrokenPipeError):
                child.stdin.close()
        for reader in self._readers:
            reader.join(1)
