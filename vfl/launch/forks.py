"""Parties as forks of the command's own process, which spares each of them the imports.

The forks are made ahead of the run, before any table is read, any secret is drawn, or gRPC is
started. So they inherit only code and the job, and each waits to be told which party it is.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

from setproctitle import setproctitle

from fastahe import plugin
from vfl.job.schema import Job
from vfl.launch import child
from vfl.launch.local import Child, Processes
from vfl.launch.runs import Kind
from vfl.launch.staging import count_parties
from vfl.run.task import Task


class _Fork:
    """A `Child`, for which several threads may wait."""

    def __init__(self, earlier: list["_Fork"]) -> None:
        (its_input, orders), (events, its_output) = os.pipe(), os.pipe()
        self.stdin: IO[str] | None = os.fdopen(orders, "w")
        self.stdout: IO[str] | None = os.fdopen(events)
        self._status: int | None = None
        self._reaping = threading.Lock()
        with warnings.catch_warnings():
            # Python counts the idle threads of OpenBLAS and jemalloc, which both allow for forks.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._pid = os.fork()
        if self._pid == 0:
            _become_a_party(its_input, its_output, [*earlier, self])
        os.close(its_input)
        os.close(its_output)

    def close_pipes(self) -> None:
        for pipe in filter(None, (self.stdin, self.stdout)):
            pipe.close()

    def _poll(self) -> int | None:
        if self._status is None:
            try:
                pid, status = os.waitpid(self._pid, os.WNOHANG)
            except ChildProcessError:
                # With SIGCHLD ignored, the system keeps no status.
                pid, status = self._pid, 0
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status

    def wait(self, timeout: float | None = None) -> int:
        started = time.monotonic()
        while True:
            with self._reaping:
                if (status := self._poll()) is not None:
                    return status
            if timeout is not None and time.monotonic() - started >= timeout:
                raise subprocess.TimeoutExpired("party", timeout)
            time.sleep(0.002)

    def send_signal(self, number: int) -> None:
        with self._reaping, suppress(ProcessLookupError):
            if self._poll() is None:
                os.kill(self._pid, number)


def _become_a_party(orders: int, events: int, forks: list[_Fork]) -> NoReturn:
    """Leaves the fork as `Processes` would start it. It never returns to the command's code."""
    try:
        os.setsid()
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
        # A party knows that the launcher is gone when nobody holds the other end of its input.
        for fork in forks:
            fork.close_pipes()
        for pipe, standard in ((orders, 0), (events, 1)):
            os.dup2(pipe, standard)
            os.close(pipe)
        sys.stdin = os.fdopen(0, closefd=False)
        if line := sys.stdin.readline():
            title, scratch = json.loads(line)
            setproctitle(title)
            os.environ["TMPDIR"] = tempfile.tempdir = scratch
            child.main()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


class _Forks(Processes):
    def __init__(self, job: Job, task: Task, scratch: Path, waiting: list[_Fork]) -> None:
        super().__init__(job, task, scratch)
        self._waiting = waiting

    def new_child(self, title: str) -> Child:
        fork = self._waiting.pop()
        self.tell(fork, [title, str(self.scratch)])
        return fork


def _can_fork(job: Job) -> bool:
    engines = [job.engine, *filter(None, (party.engine for party in job.parties.values()))]
    return (
        # The system's libraries on macOS do not survive a fork.
        sys.platform == "linux"
        and threading.active_count() == 1
        # A pipe would take the number of a standard stream that is closed.
        and None not in (sys.stdin, sys.stdout, sys.stderr)
        # A plugin is loaded by now, and may have started threads or seeded a generator.
        and plugin.find(job.backend.name).__module__.startswith("fastahe.")
        # Dask's workers would each load the command again, as their parent's main module.
        and all(engine.name != "dask" for engine in engines)
    )


@contextmanager
def forked_ahead(job: Job, task: Task) -> Iterator[Kind]:
    """A launcher for one run of this job. Only a process that is vfl's own may ask for it."""
    if not _can_fork(job):
        yield Processes
        return
    sys.stdout.flush()
    sys.stderr.flush()
    waiting: list[_Fork] = []
    try:
        for _ in range(count_parties(job, training=task.trains)):
            waiting.append(_Fork(waiting))
        yield partial(_Forks, waiting=waiting)
    finally:
        for fork in waiting:
            fork.send_signal(signal.SIGKILL)
            fork.wait()
            fork.close_pipes()
