"""The commands that screen, train and predict."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from vfl.commands import console, relay
from vfl.commands.imports import quick_imports
from vfl.commands.options import (
    TEXT,
    AcceptChanges,
    AllowPlain,
    Earlier,
    Insecure,
    JobFile,
    LogFormat,
    ModelFolder,
    OnlyParty,
    Out,
    OwnName,
    Resume,
    Settings,
)
from vfl.errors import InputError, as_error

if TYPE_CHECKING:
    from vfl.job.schema import Job
    from vfl.launch.runs import MakeLauncher
    from vfl.run.task import Task


def _prepare(
    path: Path, settings: Settings, out: Out, insecure: bool = False, **asked: Any
) -> tuple[Job, Task]:
    """`asked` are the task's other fields."""
    with quick_imports():
        from vfl.launch.runs import new_folder
        from vfl.run.loading import load_job
        from vfl.run.task import Task, require_possible_reasons

    job = load_job(path, settings or (), to_screen="screen" in asked)
    require_possible_reasons(asked.get("reasons", 0))
    if asked.get("resume") and out is None:
        raise InputError("--resume needs --out, the folder of the run to go on with.")
    return job.with_insecure_clusters(insecure), Task(out=out or new_folder(), **asked)


def _run_all(job: Job, task: Task, launcher: MakeLauncher) -> None:
    from vfl.launch.runs import run_all

    try:
        with console.live_progress(has_own_files=job.dataset is None) as show:
            report = run_all(job, task, launcher, show)
    except KeyboardInterrupt:
        hint = (
            f" Go on with --resume --out {task.out}" if any(task.out.glob("*/checkpoints")) else ""
        )
        console.errors.print(f"Interrupted, and all parties have stopped.{hint}")
        raise
    console.print_summary(report)


def _run_here(job: Job, task: Task) -> None:
    with quick_imports():
        from vfl.launch.local import forked_ahead

    with forked_ahead(job, task) as launcher:
        _run_all(job, task, launcher)


def _run_one(
    job: Job, name: str, task: Task, insecure: bool, allow_plain: bool, events: bool = False
) -> NoReturn:
    from vfl.launch.deployed import run_party, spec_of
    from vfl.launch.outcomes import send_outcome, take_standard_output
    from vfl.report.views import wire_bytes
    from vfl.run.session import own_the_process

    def in_a_container() -> int:
        def run() -> dict[str, Any]:
            report = run_party(job, name, task, send, insecure, allow_plain, is_simulated=True)
            report.parties[name].wire = wire_bytes()
            return report.as_json()

        send = take_standard_output()
        return send_outcome(send, run)

    def for_a_person() -> int:
        try:
            with console.live_progress() as show:
                report = run_party(
                    job, name, task, lambda event: show(name, event), insecure, allow_plain
                )
        except BaseException as cause:
            return console.print_error(as_error(cause))
        console.print_summary(report)
        return 0

    main = in_a_container if events else for_a_person
    own_the_process(spec_of(job, name).threads, main, relay.finish)


def _run_without_coordinator(
    job: Job, name: str | None, task: Task, insecure: bool, allow_plain: bool
) -> None:
    if name is None:
        _run_here(job, task)
    elif name in job.named("coordinator"):
        console.errors.print(f"vfl {task.command} needs no coordinator, so there is nothing to do.")
    else:
        from vfl.launch.staging import without_coordinator

        _run_one(without_coordinator(job), name, task, insecure, allow_plain)


def train(
    job: JobFile,
    settings: Settings = None,
    out: Out = None,
    resume: Resume = False,
    insecure: Insecure = False,
    earlier: Earlier = None,
    accept_changes: AcceptChanges = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Train a model, with all parties on this machine.

    Each party runs as a process of its own. The folder --out gets each party's part of the model,
    the validation scores and report.html. To train across machines, use `vfl party`.
    """
    _run_here(
        *_prepare(
            job,
            settings,
            out,
            insecure,
            resume=resume,
            earlier=earlier,
            accept_changes=accept_changes,
        )
    )


def simulate(
    job: JobFile,
    settings: Settings = None,
    out: Out = None,
    earlier: Earlier = None,
    accept_changes: AcceptChanges = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Train in Docker containers, and measure time and bytes.

    Each party gets a container on this machine. The job's `network` slows the links down, and a
    party's `cpus` and `memory` limit its container.
    """
    from vfl.launch.containers import Containers

    loaded, task = _prepare(job, settings, out, earlier=earlier, accept_changes=accept_changes)
    _run_all(loaded, task, Containers)


def party(
    job: JobFile,
    name: OwnName,
    settings: Settings = None,
    out: Out = None,
    resume: Resume = False,
    insecure: Insecure = False,
    allow_plain: AllowPlain = False,
    earlier: Earlier = None,
    accept_changes: AcceptChanges = False,
    log_format: LogFormat = TEXT,
    events: Annotated[bool, typer.Option("--events", hidden=True)] = False,
) -> None:
    """Train as one party, with the others on their machines.

    It reads only that party's files, and writes only its part of the model and its own report. The
    other parties run the same command with their own names, or a host runs `vfl host`.
    """
    loaded, task = _prepare(
        job, settings, out, insecure, resume=resume, earlier=earlier, accept_changes=accept_changes
    )
    _run_one(loaded, name, task, insecure, allow_plain, events)


def predict(
    job: JobFile,
    model: ModelFolder,
    name: OnlyParty = None,
    settings: Settings = None,
    out: Out = None,
    insecure: Insecure = False,
    reasons: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Name the N columns that raise each score most, and write contributions.csv.",
        ),
    ] = 0,
    accept_changes: AcceptChanges = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Score the rows of the guest's `predict` table.

    The scores go to scores.csv in the guest's folder under --out. Data that is plainly unlike that
    of training is refused.
    """
    loaded, task = _prepare(
        job, settings, out, insecure, model=model, reasons=reasons, accept_changes=accept_changes
    )
    # Prediction encrypts nothing, so the backend does not matter.
    _run_without_coordinator(loaded, name, task, insecure, allow_plain=True)


def screen(
    job: JobFile,
    name: OnlyParty = None,
    settings: Settings = None,
    out: Out = None,
    insecure: Insecure = False,
    allow_plain: AllowPlain = False,
    log_format: LogFormat = TEXT,
) -> None:
    """Rate every party's columns, before any training.

    The report shows how much each column tells about the label, and what a host's columns would add
    to the guest's own.
    """
    loaded, task = _prepare(job, settings, out, insecure, screen=True)
    _run_without_coordinator(loaded, name, task, insecure, allow_plain)
