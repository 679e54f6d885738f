"""A whole run: stages the job, starts the parties, follows them, and writes the report."""

import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias

from vfl.engine.admission import require_private_clusters
from vfl.errors import Error, InputError, RunError, as_error
from vfl.events import Event, Show
from vfl.job.schema import Job
from vfl.launch.out_folder import claim_out_folder, write_reports
from vfl.launch.outcomes import Exited, Failed, Finished, Update
from vfl.launch.staging import stage, without_proxies
from vfl.report.files import load_ahead
from vfl.report.views import join_views
from vfl.results import Report
from vfl.run.consent import with_consent
from vfl.run.manifest import job_of
from vfl.run.task import Task
from vfl.storage import create_folder, make_folder, scratch_folder
from vfl_datasets.errors import DataError

# How long a party that only heard of a failure waits for the one that caused it.
_GRACE_SECONDS = 3


class Launcher(ABC):
    """Puts each party's updates on the queue, and last of all `Exited`."""

    def __init__(self, job: Job, task: Task, scratch: Path) -> None:
        self.job, self.task, self.scratch = with_consent(without_proxies(job)), task, scratch
        self.updates: queue.SimpleQueue[tuple[str, Update]] = queue.SimpleQueue()

    def put(self, name: str, update: Update) -> None:
        self.updates.put((name, update))

    def prepare(self, show: Show) -> None:  # noqa: B027
        """Work that is no part of the run's time."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Leaves nothing running, whatever `start` got to."""

    def handle(self, name: str, update: Update) -> None:  # noqa: B027
        """Sees every update."""

    def collect(self) -> None:  # noqa: B027
        """Brings the parties' files to the output folder."""


MakeLauncher: TypeAlias = Callable[[Job, Task, Path], Launcher]


def new_folder(parent: Path = Path("runs")) -> Path:
    """Makes a folder named after the time."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    try:
        make_folder(parent)
        for attempt in count(1):
            folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
            with suppress(FileExistsError):
                create_folder(folder)
                break
    except OSError as error:
        raise InputError(
            f"Cannot make a folder in {parent}: {error.strerror}. Name a folder with --out."
        ) from None
    return folder


def run_all(job: Job, task: Task, make: MakeLauncher, show: Show) -> Report:
    """Writes the reports, and returns the joined one."""
    return run_parties(job, task, make, show, writes_reports=True)[1]


def run_parties(
    job: Job, task: Task, make: MakeLauncher, show: Show, writes_reports: bool = False
) -> tuple[Report, Report]:
    """The guest's own view, and all views joined."""

    def show_and_load(name: str, event: Event) -> None:
        show(name, event)
        # The parties have met, and need this process no more until they end.
        if writes_reports and event.get("phase") == "read":
            load_ahead(task.command)

    given = job
    with scratch_folder() as scratch:
        try:
            job = stage(job, scratch, training=task.trains)
        except DataError as error:
            raise as_error(error) from None
        require_private_clusters(job, job.parties)
        with claim_out_folder(task, list(job.parties)) as claimed:
            own, joined = _launch(make(job, claimed, scratch), show_and_load)
            assert joined.manifest is not None
            joined.manifest.job = job_of(given, given.parties)
            if writes_reports:
                joined.out = str(task.out)
                write_reports(claimed, job.guest, own, joined)
    return own, joined


def _launch(launcher: Launcher, show: Show) -> tuple[Report, Report]:
    try:
        launcher.prepare(show)
        started = time.perf_counter()
        launcher.start()
        views = _follow(launcher, show)
        launcher.collect()
    finally:
        launcher.stop()
    job = launcher.job
    ordered = {name: views[name] for name in job.parties}
    return views[job.guest], join_views(ordered, job.guest, time.perf_counter() - started)


def _follow(launcher: Launcher, show: Show) -> dict[str, Report]:
    """Returns every party's view, or raises the error that lies behind all others."""
    views: dict[str, Report] = {}
    from_peers: dict[str, Error] = {}
    running, deadline = set(launcher.job.parties), float("inf")
    while running and time.monotonic() < deadline:
        try:
            name, update = launcher.updates.get(timeout=0.2)
        except queue.Empty:
            continue
        launcher.handle(name, update)
        match update:
            case Finished(report):
                views[name] = Report.model_validate(report)
            case Failed():
                error = update.as_error(f"{name}: ")
                if not update.is_from_peer:
                    raise error
                from_peers[name] = error
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            case Exited(how):
                running.remove(name)
                if name not in views and name not in from_peers:
                    raise RunError(f"{name} {how}")
            case _:
                show(name, update)
    if from_peers:
        raise next(iter(from_peers.values()))
    return views
