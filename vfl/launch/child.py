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
from dataclasses import replace
from typing import Any, NoReturn

from vfl.errors import PeerError, as_error
from vfl.events import Emit, Event
from vfl.run.loading import load_job
from vfl.run.session import Session, own_the_process
from vfl.run.task import Task
from vfl.transport.meter import Meter
from vfl.transport.topology import endpoint_of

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


def report_to(emit: Emit, run: Callable[[], dict[str, Any]]) -> int:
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


def leave_with_the_launcher() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(TIDYING_SECONDS)
    os._exit(1)


def read_line() -> str:
    return sys.stdin.readline() or os._exit(1)


def main(meter: type[Meter] = Meter) -> NoReturn:
    emit, order = event_writer(), json.loads(read_line())
    name = order["name"]

    def run() -> dict[str, Any]:
        task = Task(**order["task"])
        job = load_job(order["job"], to_screen=task.screen)
        # The launcher sees a party that dies before it connects.
        endpoint = replace(endpoint_of(job, name), patience=math.inf)
        session = Session(job, name, task, emit, endpoint=endpoint, meter=meter())
        port = session.network.listen("127.0.0.1:0") if session.network.callers else 0
        emit({"address": f"127.0.0.1:{port}"})
        addresses = json.loads(read_line())
        threading.Thread(target=leave_with_the_launcher, daemon=True).start()
        return session.run(addresses).as_json()

    own_the_process(order["job"]["parties"][name].get("threads"), lambda: report_to(emit, run))
