"""A party that a launcher has started. It reads lines of JSON, and writes its events as such."""

import json
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from vfl.errors import PeerError, as_error
from vfl.job.loading import load_job
from vfl.party.session import Session, own_the_process
from vfl.party.task import Emit, Event, Task
from vfl.report.views import Report

# What a party gets to clear its engine's spool and keys away, once it is told to stop.
TIDYING_SECONDS = 5


def event_writer() -> Emit:
    """Takes standard output for events alone. Whatever else is printed goes to standard error."""
    channel, lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)

    def emit(event: Event) -> None:
        # With the launcher gone, the party is about to end too.
        with lock, suppress(BrokenPipeError):
            print(json.dumps(event), file=channel, flush=True)

    return emit


def report_to(emit: Emit, run: Callable[[], Report]) -> int:
    """Ends the events with the report or the error, and returns the exit status."""
    try:
        emit({"report": run()})
    except BaseException as cause:
        error = as_error(cause)
        emit(
            {
                "error": str(error),
                "status": error.exit_status,
                "hearsay": isinstance(error, PeerError),
            }
        )
        return error.exit_status
    return 0


def _leave_with_the_launcher() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(TIDYING_SECONDS)
    os._exit(1)


def _read_line() -> str:
    return sys.stdin.readline() or os._exit(1)


def main() -> NoReturn:
    emit, order = event_writer(), json.loads(_read_line())
    name = order["name"]

    def run() -> Report:
        session = Session(load_job(order["job"]), name, Task(**order["task"]), emit)
        # The launcher sees a party that dies before it connects.
        session.network.patience = math.inf
        port = session.network.listen("127.0.0.1:0") if session.network.callers else 0
        emit({"address": f"127.0.0.1:{port}"})
        addresses = json.loads(_read_line())
        threading.Thread(target=_leave_with_the_launcher, daemon=True).start()
        return session.run(addresses)

    own_the_process(order["job"]["parties"][name].get("threads"), lambda: report_to(emit, run))
