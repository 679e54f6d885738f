"""Starts, follows and stops every child process: a party, a run of a host, or a sealing.

A child is a new interpreter, or a fork that the command made ahead. Either has a session of its
own, so it does not see Ctrl-C, and is stopped from here.

`multiprocessing` only makes the forks. Its fork server would load all modules a second time, and
its new interpreters would run the user's script again.
"""

import asyncio
import json
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from setproctitle import setproctitle

from vfl.errors import RunError
from vfl.events import Emit
from vfl.launch import child
from vfl.launch.child import TIDYING_SECONDS, Order
from vfl.launch.outcomes import Exited, Failed, Finished, Send, Update, read_update
from vfl.storage import scratch_folder

# A child finds its modules where this process does, and not in whatever folder it starts in.
_ENTRY = f"import sys; sys.path[:] = sys.argv[2:]; from {child.__name__} import main; main()"


class KilledError(RunError):
    """A child ended without a word."""


class Fork:
    """A copy of this process, which has its modules loaded and waits to become a `Child`."""

    def __init__(self, earlier: list["Fork"]) -> None:
        (its_input, orders), (updates, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(orders, "w"), os.fdopen(updates)
        pipes = [pipe for fork in (*earlier, self) for pipe in (fork.stdin, fork.stdout)]
        self.process = multiprocessing.get_context("fork").Process(
            target=_wait_in_the_fork, args=(its_input, its_output, pipes), daemon=True
        )
        with warnings.catch_warnings():
            # Python counts the idle threads of OpenBLAS and jemalloc, which both allow for forks.
            warnings.simplefilter("ignore", DeprecationWarning)
            self.process.start()
        os.close(its_input)
        os.close(its_output)

    def wait(self) -> int:
        self.process.join()
        # With SIGCHLD ignored, the system keeps no status.
        return self.process.exitcode or 0


def _wait_in_the_fork(orders: int, updates: int, parents_pipes: list[IO[str]]) -> NoReturn:
    """Leaves the fork as `_new_interpreter` would start it."""
    try:
        os.setsid()
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
            signal.signal(signal.SIGHUP, signal.SIG_DFL)
        # A child knows that its parent is gone when nobody holds the other end of its input.
        for pipe in parents_pipes:
            pipe.close()
        for descriptor, standard in ((orders, 0), (updates, 1)):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        lines = os.fdopen(0, closefd=False)
        if line := lines.readline():
            title, scratch = json.loads(line)
            setproctitle(title)
            os.environ["TMPDIR"] = tempfile.tempdir = scratch
            child.obey(lines)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def can_fork() -> bool:
    return (
        # The system's libraries on macOS do not survive a fork.
        sys.platform == "linux"
        and threading.active_count() == 1
        # A pipe would take the number of a standard stream that is closed.
        and None not in (sys.stdin, sys.stdout, sys.stderr)
    )


@contextmanager
def forks_ahead(count: int) -> Iterator[list[Fork]]:
    """Call it before any table is read, any secret is drawn, or gRPC is started.

    The forks then inherit only code and the job. Those left in the list are killed at the end.
    """
    forks: list[Fork] = []
    try:
        for _ in range(count):
            forks.append(Fork(forks))
        yield forks
    finally:
        for fork in forks:
            fork.process.kill()
            fork.wait()
            fork.stdin.close()
            fork.stdout.close()


def _new_interpreter(title: str, scratch: Path) -> "subprocess.Popen[str]":
    # Python frees the locks of a killed child's workers, and need not say so.
    quiet = filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"])
    return subprocess.Popen(
        [sys.executable, "-c", _ENTRY, title, *filter(None, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch), "PYTHONWARNINGS": ",".join(quiet)},
        start_new_session=True,
    )


class Child:
    def __init__(self, order: Order, scratch: Path, send: Send, fork: Fork | None = None) -> None:
        """A thread passes each of the child's updates to `send`, and last of all `Exited`.

        Its temporary files go to `scratch`, so that it leaves none if it is killed.
        """
        started = fork or _new_interpreter(order.title, scratch)
        assert started.stdin is not None
        assert started.stdout is not None
        self._input, self._output, self._wait = started.stdin, started.stdout, started.wait
        self._process = started.process if isinstance(started, Fork) else started
        if fork is not None:
            self.tell([order.title, str(scratch)])
        self._has_its_order = threading.Event()
        self._follower = threading.Thread(target=self._follow, args=(order, send), daemon=True)
        self._follower.start()

    def _follow(self, order: Order, send: Send) -> None:
        # A long order blocks until the child has loaded its modules.
        self.tell(order.encode())
        self._has_its_order.set()
        with self._output:
            for line in self._output:
                with suppress(ValueError):
                    send(read_update(line))
        send(Exited.with_status(self._wait()))

    def tell(self, value: Any) -> None:
        with suppress(BrokenPipeError):
            print(json.dumps(value, default=os.fspath), file=self._input, flush=True)

    def tell_later(self, value: Any) -> None:
        """For a child that has not asked, and may not have read its order yet."""
        self._has_its_order.wait()
        self.tell(value)

    def terminate(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        self._process.kill()

    def reap(self, deadline: float) -> None:
        """Waits for its end, and kills it at the deadline."""
        self._follower.join(max(0, deadline - time.monotonic()))
        self.kill()
        # A process that the child has forked may still hold its output open.
        self._follower.join(1)
        self._wait()
        with suppress(BrokenPipeError):
            self._input.close()


def stop(children: Collection[Child]) -> None:
    """Returns once all are gone. They get a few seconds to tidy up."""
    deadline = time.monotonic() + TIDYING_SECONDS
    for each in children:
        each.terminate()
    for each in children:
        each.reap(deadline)


def _result_of(order: Order, update: Update, emit: Emit) -> dict[str, Any] | None:
    """None for an event, which it passes on. It raises the child's error."""
    match update:
        case Finished(result):
            return result
        case Failed():
            raise update.as_error()
        case Exited(how):
            raise KilledError(f"A process of {order.name} {how}")
    emit(update)
    return None


def wait_for_child(order: Order, emit: Emit) -> dict[str, Any]:
    """Returns the order's result, or raises its error. When interrupted, it stops the child."""
    updates = queue.SimpleQueue[Update]()
    with scratch_folder() as scratch:
        started = Child(order, scratch, updates.put)
        try:
            while (result := _result_of(order, updates.get(), emit)) is None:
                pass
            return result
        finally:
            stop([started])


async def _tell_each(started: Child, values: AsyncIterator[Any]) -> None:
    async for value in values:
        await asyncio.to_thread(started.tell_later, value)


async def run_child(
    order: Order, emit: Emit, to_tell: AsyncIterator[Any] | None = None
) -> dict[str, Any]:
    """The same for a service, which cancels it."""
    updates: asyncio.Queue[Update] = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def send(update: Update) -> None:
        loop.call_soon_threadsafe(updates.put_nowait, update)

    with scratch_folder() as scratch:
        started = Child(order, scratch, send)
        teller = asyncio.ensure_future(_tell_each(started, to_tell)) if to_tell else None
        try:
            while (result := _result_of(order, await updates.get(), emit)) is None:
                pass
            return result
        finally:
            if teller is not None:
                teller.cancel()
            await asyncio.to_thread(stop, [started])
