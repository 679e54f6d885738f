"""The folder of a run: one run uses it at a time, and none overwrites another's results."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from vfl.errors import InputError
from vfl.report.files import write_report
from vfl.results import Report
from vfl.run.task import Task
from vfl.storage import atomic, locked, make_folder, scratch_folder

_REPORTS = ("report.json", "report.html")
_RESULTS = ("model.json", "scores.csv", "screen.csv", *_REPORTS)


def _lock_of(out: Path, name: str) -> Path:
    return out / f".{name}.lock"


@contextmanager
def lock_out_folder(out: Path, names: list[str]) -> Iterator[None]:
    """Keeps other runs from these parties' folders. Other parties may share `out`.

    Unless it is for just one party, the lock is on the report too.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    files = [out / ".lock"] * (len(names) != 1) + [_lock_of(out, name) for name in sorted(names)]
    with ExitStack() as locks:
        try:
            make_folder(out)
            for file in files:
                locks.enter_context(locked(file))
        except BlockingIOError:
            raise InputError(
                f"{out} is in use by another run. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {out}: {error.strerror}. Choose another --out."
            ) from None
        yield


@contextmanager
def claim_out_folder(task: Task, names: list[str]) -> Iterator[Task]:
    """Gives the task to carry out.

    Parties that have finished still take part in a resumed run, since a peer may not have. They
    write elsewhere, and only what their folders lack is kept.
    """
    with lock_out_folder(task.out, names):
        if not (task.resume and any((task.out / name / "checkpoints").exists() for name in names)):
            _require_unused(task, names)
            yield task
        elif not _has_finished(task.out, names):
            yield task
        else:
            with scratch_folder() as aside:
                yield task.model_copy(update={"out": aside, "finished": task.out})
                _copy_missing(aside, task.out)


def _require_unused(task: Task, names: list[str]) -> None:
    out = task.out
    results = [out / name / file for name in names for file in _RESULTS]
    if found := [path for path in (*results, *(out / file for file in _REPORTS)) if path.exists()]:
        lack = ", and no checkpoint to resume from" * task.resume
        raise InputError(
            f"{out} holds the results of an earlier run, such as {found[0].relative_to(out)}"
            f"{lack}. Choose another --out."
        )
    if any(any((out / name).glob("checkpoints/**/*.npz")) for name in names):
        raise InputError(f"{out} holds an unfinished run. Pass --resume, or choose another --out.")


def _has_finished(out: Path, names: list[str]) -> bool:
    """A report is the last thing that a run writes."""
    for folder in (out, *(out / name for name in names)):
        with suppress(OSError, ValueError, KeyError):
            if set(names) & set(json.loads((folder / "report.json").read_bytes())["parties"]):
                return True
    return False


def _copy_missing(source: Path, target: Path) -> None:
    for path in source.glob("*/*"):
        if not (place := target / path.relative_to(source)).exists():
            with path.open("rb") as file, atomic(place) as copy:
                shutil.copyfileobj(file, copy)


def is_shared(out: Path, others: list[str]) -> bool:
    """Whether one of these parties writes there too. It holds its lock until it has its report."""
    return any(
        _lock_of(out, name).exists() or (out / name / "report.json").exists() for name in others
    )


def write_reports(task: Task, name: str, own: Report, on_top: Report | None) -> None:
    """A party's own view goes to its folder, and `on_top` above that, if the place is free."""
    if task.finished is not None:
        return
    pictures = None
    if on_top is not None and not (task.out / "report.json").exists():
        pictures = write_report(task.out, on_top)
    write_report(task.out / name, own, pictures)
