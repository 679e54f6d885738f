"""A party's process: connects, works, and tells its peers if it fails."""

import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any, NoReturn

from fastahe import InsecureWarning
from vfl.engine.choice import choose_engine
from vfl.errors import as_error
from vfl.job.schema import Job
from vfl.party.context import Party
from vfl.party.serial_algebra import serial_algebra
from vfl.party.task import Emit, Task
from vfl.transport.meter import Meter
from vfl.transport.network import Network
from vfl.transport.tls import Credentials


class Session:
    def __init__(
        self, job: Job, name: str, task: Task, emit: Emit, tls: Credentials | None = None
    ) -> None:
        self._task = task
        self._worker: threading.Thread | None = None
        agreed = (
            job.agreed() if task.model is None else {"parties": [job.guest, *sorted(job.hosts)]}
        )
        agreed = {"command": "train" if task.model is None else "predict", **agreed}
        self.network = Network(job, name, agreed, tls, lambda text: emit({"warning": text}))
        self._party = Party(
            job,
            name,
            self.network.links,
            self.network.board,
            emit,
            Meter(rehearsal=job.backend.name == "rehearsal"),
        )

    def run(self, addresses: dict[str, str]) -> dict[str, Any]:
        """Returns this party's report.

        The work has a thread of its own, so that a failure ends the call even in a long step.
        """
        board, results = self.network.board, []

        def work() -> None:
            try:
                report = self._work(addresses)
                with board.changed:
                    results.append(report)
                    board.changed.notify_all()
            except BaseException as cause:
                if os.environ.get("VFL_DEBUG"):
                    traceback.print_exc()
                board.fail(as_error(cause))

        try:
            self._worker = threading.Thread(target=work, daemon=True)
            self._worker.start()
            with board.changed:
                while not (results or board.failure):
                    board.changed.wait(0.2)
            if not results:
                board.wait(lambda: False)
        except BaseException as cause:
            self.network.abort(as_error(cause))
            self._party.engine.close()
            raise
        return results[0]

    def wait_for_work(self) -> None:
        """After a failure, the work goes on up to its next message."""
        if self._worker is not None:
            self._worker.join()

    def _work(self, addresses: dict[str, str]) -> dict[str, Any]:
        party, task = self._party, self._task
        party.emit({"phase": "connect"})
        with party.meter.waiting():
            self.network.connect(addresses)

        from vfl.report.views import own_view

        party.engine = choose_engine(party.job, party.name)
        with serial_algebra(), closing(party.engine):
            party.engine.start(party.emit)
            if task.model is not None:
                from vfl.party.prediction import predict

                entries = predict(party, task.model, task.out)
            elif party.job.parties[party.name].role == "coordinator":
                from vfl.logistic.hetero_lr import coordinator

                coordinator(party)
                entries = {}
            else:
                from vfl.party.training import train

                entries = train(party, task)
        party.enter("finish")
        with party.meter.waiting():
            self.network.finish()
        return own_view(party, entries)


def own_the_process(threads: int | None, main: Callable[[], int]) -> NoReturn:
    """Runs a party as the whole process, which ends without waiting for a step in progress."""
    if threads is not None:
        os.environ["FASTAHE_THREADS"] = str(threads)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The key's holder reports a weak key, once for all.
    warnings.simplefilter("ignore", InsecureWarning)
    status = 1
    try:
        status = main()
    except Exception:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)
