"""A party's process: connects, works, and tells its peers if it fails."""

import ctypes
import os
import platform
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from typing import Any, NoReturn

from fastahe import InsecureWarning
from vfl.engine.base import Engine
from vfl.engine.choice import choose_engine
from vfl.errors import Error, as_error
from vfl.events import Emit, Log
from vfl.exposure.evidence import median_of
from vfl.job.schema import Job
from vfl.ledger.lines import Facts
from vfl.protocols import protocol_of
from vfl.results import Command, ExposedClasses, Findings, Report
from vfl.role.context import Party
from vfl.run import resuming
from vfl.run.consent import require_consent
from vfl.run.meeting import Meeting
from vfl.run.prediction import predict
from vfl.run.reading import with_own_files
from vfl.run.screening import screen
from vfl.run.serial_algebra import serial_algebra
from vfl.run.task import Task
from vfl.run.trained import with_models
from vfl.run.training import train
from vfl.run.view import own_view
from vfl.terms.host import HostTerms, Terms
from vfl.transport.credentials import Credentials
from vfl.transport.greeting import Proposal
from vfl.transport.meter import Meter
from vfl.transport.topology import Endpoint, endpoint_of

# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def agreed_keys(job: Job, command: Command) -> dict[str, Any]:
    """What the parties compare as they meet."""
    if command == "train":
        return {"command": command, **job.agreed()}
    agreed = {"command": command, "parties": [job.guest, *sorted(job.hosts)]}
    if command == "screen":
        keys = job.agreed().items()
        agreed |= {key: value for key, value in keys if key.startswith(("seed", "backend."))}
    return agreed


class Session:
    def __init__(
        self,
        job: Job,
        name: str,
        task: Task,
        emit: Emit,
        tls: Credentials | None = None,
        *,
        endpoint: Endpoint | None = None,
        meter: Meter | None = None,
        is_alone: bool = False,
        proposal: Proposal | None = None,
    ) -> None:
        """By default, the endpoint is the job's. A host that stands by has the guest's `proposal`.

        Only a party that `is_alone` keeps a ledger, and has terms.
        """
        self._job, self._name, self._task = job, name, task
        self._log, self._meter = Log(emit), meter or Meter()
        self._obstacle: Error | None = None
        if name == job.guest:
            proposal = Proposal(run=resuming.id_of_run(task, name), resumes=task.resume)
            try:
                proposal = with_models(proposal, job, task) if is_alone else proposal
            except Error as error:
                self._obstacle = error
        agreed, facts = agreed_keys(job, task.command), None
        if is_alone:
            out = (task.finished or task.out).absolute()
            facts = Facts(command=task.command, agreed=agreed, out=str(out))
        endpoint = endpoint or endpoint_of(job, name)
        self._meeting = Meeting(job, endpoint, agreed, tls, self._log, proposal, facts)
        self.network, self._terms = self._meeting.network, Terms()
        self._worker: threading.Thread | None = None
        self._engine: Engine | None = None
        self._has_finished = False
        # It has the files with the rows of the party's queries.
        self._scratch = ExitStack()

    def listen(self, address: str) -> None:
        try:
            self.network.listen(address)
        except Error as error:
            self._meeting.note_failure(error)
            raise

    def _require_readiness(self) -> None:
        if obstacle := self._meeting.obstacle or self._obstacle:
            raise obstacle
        require_consent(self._job, self._name, self._task)
        if (recording := self._meeting.recording) is not None and self._name in self._job.hosts:
            self._terms = HostTerms(self._job, self._name, self._log, recording)

    def run(self, addresses: dict[str, str]) -> Report:
        """Returns this party's report.

        The work has a thread of its own, so that a failure ends the call even in a long step.
        """
        try:
            self._require_readiness()
        except Error as refusal:
            self._meeting.refuse(addresses, refusal)
        board, results = self.network.board, []

        def work() -> None:
            try:
                with self._scratch:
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
            if board.failure is not None and not results:
                raise board.failure
        except BaseException as cause:
            self.network.abort(error := as_error(cause))
            with suppress(Error):
                self._terms.close()
            self._meeting.note_failure(error)
            if self._engine is not None:
                self._engine.close()
            with suppress(OSError):
                self._scratch.close()
            raise
        return results[0]

    def wait_for_work(self) -> None:
        """After a failure, the work goes on up to its next message."""
        if self._worker is not None:
            self._worker.join()

    def _work(self, addresses: dict[str, str]) -> Report:
        job, task, meter = self._job, self._task, self._meter
        self._log.emit({"phase": "connect"})
        peers, recording = self._meeting.connect(addresses, meter), self._meeting.recording
        self._engine = engine = choose_engine(job, self._name)
        proposal = self._meeting.proposal
        assert proposal is not None
        of_the_run = self.network.board, proposal.run, recording, self._terms
        party = Party(job, self._name, engine, self._log, peers, meter, *of_the_run)
        party, files = with_own_files(party, task.command, self._scratch)
        party.record(Facts(files={key: file.sha256 for key, file in files.items()}))
        protocol, rounds = protocol_of(job), 0
        with serial_algebra(), closing(engine):
            engine.start(self._log)
            if task.command == "train":
                findings, rounds = train(party, task)
            elif task.command == "predict":
                findings, protocol = predict(party, task, lambda: self._finish(party, Findings()))
            else:
                findings = screen(party, task, files)
        if task.finished is not None:
            party.log.note(f"The run had finished, so nothing in {task.finished} is overwritten.")
        party.enter("finish")
        self._finish(party, findings)
        if recording is not None:
            recording.end(None, _exposure_in(findings))
        return own_view(replace(party, job=job), task, protocol, findings, files, rounds)

    def _finish(self, party: Party, findings: Findings) -> None:
        """Parts from the peers, who hear of no later failure."""
        if not self._has_finished:
            self._terms.close()
            self._meeting.part(dict(party.peers), self._meter, _exposure_in(findings))
            self._has_finished = True


def _exposure_in(findings: Findings) -> Facts:
    """The ledger names no column, and so has only the median one's."""
    figures: dict[str, float | None] = {}
    for host, labels in findings.exposure.labels.items() if findings.exposure else ():
        figure = labels.auc if isinstance(labels, ExposedClasses) else labels.rank_correlation
        figures[f"labels at {host}"] = figure
    for columns in findings.exposure.columns.values() if findings.exposure else ():
        total = None if columns.total is None else columns.total.median
        figures = {"run": median_of(columns.r2), "total": total}
    return Facts.of_exposure(figures)


def _keep_freed_memory() -> None:
    """glibc would return each array of a round to the system, and fault the next one in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 32 << 20)


def own_the_process(
    threads: int | None, main: Callable[[], int], at_exit: Callable[[], None] = lambda: None
) -> NoReturn:
    """Runs a party as the whole process, which ends without waiting for a step in progress."""
    if threads is not None:
        os.environ["FASTAHE_THREADS"] = str(threads)
    # For what libraries write, such as the shards that Dask spills.
    os.umask(0o077)
    # By default, a link's thread would wait 5 ms for the work to let it send.
    sys.setswitchinterval(0.0002)
    _keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A party reports a weak key once, as it makes or receives it.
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
            at_exit()
        finally:
            os._exit(status)
