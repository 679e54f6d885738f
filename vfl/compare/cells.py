"""Runs each job on each backend. A finished cell is kept, so an interrupted comparison goes on."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from vfl.compare.extrapolation import extrapolate, rehearsal_of
from vfl.compare.rehearsing import RehearsingProcesses
from vfl.data.queries import queries_of, with_saved_queries
from vfl.errors import InputError
from vfl.events import Show
from vfl.job.schema import Job, PartySpec, Query
from vfl.launch.runs import Launcher, run_all
from vfl.objectives import Metrics
from vfl.results import Report
from vfl.run.loading import load_job
from vfl.run.manifest import job_of
from vfl.run.task import Task
from vfl.storage import hash_of, scratch_folder, write_json
from vfl.version import VERSION

_SLOW = ("paillier", "phe", "ou", "cl", "bcp", "joye-libert", "dgk", "opt-paillier", "bgn")


class Cell(BaseModel):
    """One job on one backend."""

    job: str
    protocol: str
    backend: str
    rounds: int
    # What one of those is.
    iteration: str = "round"
    metrics: Metrics
    # Of the training rounds.
    seconds: float
    bytes: int
    bytes_per_round: float
    # Whether those figures are the estimates, since the job never ran in full.
    extrapolated: bool
    # Only on a slow backend.
    estimated_seconds: float | None = None
    estimated_bytes: int | None = None
    # Only of a run in full.
    wire: int | None = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


def split_backends(text: str) -> list[str]:
    """A piece with = and no colon is a further option of the backend before it."""
    backends: list[str] = []
    for piece in filter(None, map(str.strip, text.split(","))):
        if "=" in piece and ":" not in piece and backends:
            backends[-1] += f":{piece}"
        else:
            backends.append(piece)
    if not backends or len(set(backends)) < len(backends):
        raise InputError("--backends takes different names, like elgamal,paillier:key_bits=2048.")
    return backends


def plan(
    paths: Sequence[Path], backends: list[str], settings: Sequence[str]
) -> dict[tuple[str, str], Job]:
    """Validates every job before the first one runs. Only the final model is compared."""
    stems = [path.stem for path in paths]
    jobs = {}
    for path in paths:
        for backend in backends:
            name, *options = backend.split(":")
            chosen = [f"backend={name}", *(f"backend.{option}" for option in options)]
            own = load_job(path, settings).backend
            if "max_bits" in own.model_fields_set:
                chosen.insert(1, f"backend.max_bits={own.max_bits}")
            title = path.stem if stems.count(path.stem) == 1 else str(path)
            jobs[title, backend] = load_job(path, [*settings, *chosen]).model_copy(
                update={"cv": None}
            )
    return jobs


@dataclass
class Runner:
    out: Path
    launcher: type[Launcher]
    # A run on a slow backend that would take longer is extrapolated.
    limit: float
    progress: Callable[[], AbstractContextManager[Show]]
    _hashes: dict[Query, str] = field(default_factory=dict, init=False)

    def cell(self, title: str, backend: str, job: Job) -> Cell:
        folder = self.out / re.sub(r"[^\w.-]+", "_", f"{title}-{backend}-{self._fingerprint(job)}")
        with suppress(OSError, ValueError):
            kept = Cell.model_validate_json((folder / "cell.json").read_bytes())
            if not kept.extrapolated or kept.seconds > self.limit:
                return kept
        extras: dict[str, Any] = {}
        is_extrapolated = False
        if job.backend.name in _SLOW:
            report = self._run(rehearsal_of(job), folder / "rehearsal", RehearsingProcesses)
            shutil.rmtree(folder / "rehearsal")
            seconds, size = extrapolate(job, report)
            extras = {"estimated_seconds": seconds, "estimated_bytes": size}
            is_extrapolated = seconds > self.limit
        if not is_extrapolated:
            report = self._run(job, folder / "run", self.launcher)
            seconds, size = report.seconds.train, report.bytes.train
            extras["wire"] = report.bytes.wire
        cell = Cell(
            job=title,
            protocol=job.protocol,
            backend=backend,
            rounds=report.iterations,
            iteration=report.iteration,
            metrics=report.metrics.get("validation", report.metrics["train"]),
            seconds=seconds,
            bytes=size,
            bytes_per_round=size / report.iterations,
            extrapolated=is_extrapolated,
            **extras,
        )
        write_json(folder / "cell.json", cell.as_json())
        return cell

    def _run(self, job: Job, folder: Path, launcher: type[Launcher]) -> Report:
        """From the start, since a resumed run would have half a time."""
        shutil.rmtree(folder, ignore_errors=True)
        with self.progress() as show:
            return run_all(job, Task(out=folder), launcher, show)

    def _fingerprint(self, job: Job) -> str:
        files = [
            path.stat()
            for party in job.parties.values()
            for path in (party.data, party.validation, party.exclude)
            if isinstance(path, Path) and path.exists()
        ]
        parts = [
            VERSION,
            self.launcher.__name__,
            job_of(job, job.parties),
            [(each.st_size, each.st_mtime_ns) for each in files],
            [self._hashes_of_queries(name, spec) for name, spec in job.parties.items()],
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:8]

    def _hashes_of_queries(self, name: str, spec: PartySpec) -> list[str]:
        """Only its rows tell whether a query's have changed since a cell was kept."""
        queries = queries_of(spec, ("data", "validation"))
        for key, query in queries.items():
            if query not in self._hashes:
                with scratch_folder() as folder:
                    saved = with_saved_queries(name, spec, [key], folder)
                    self._hashes[query] = hash_of(getattr(saved, key))
        return [self._hashes[query] for query in queries.values()]
