"""What a host that stands by makes of a guest's proposal: a job and a task, or a refusal.

The guest chooses only keys that all parties must have alike, and only those that the host's own job
leaves open.
"""

from pathlib import Path
from typing import Any, get_args

import fastahe
from fastahe import plugin
from vfl.errors import InputError, RefusalError
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch.staging import lacks_coordinator, without_coordinator
from vfl.results import Command
from vfl.run.loading import load_job
from vfl.run.task import Task
from vfl.transport.frames import printable
from vfl.transport.greeting import VERSION_KEYS, Proposal

# The most that a guest may ask for, unless the host's job states the value.
LARGEST = {
    "params.n_estimators": 1000,
    "params.max_depth": 10,
    "params.max_bin": 256,
    "params.epochs": 1000,
    "cv": 10,
    "backend.key_bits": 8192,
}
_ON_TOP = ("protocol", "seed", "accept_label_leakage", "cv", "coordinator")
_OF_THE_BACKEND = ("backend.name", "backend.max_bits", "backend.key_bits")
# The parties compare these themselves.
_NO_CHOICE = ("command", "parties", *VERSION_KEYS)


def stated_keys(job: Job) -> dict[str, Any]:
    """The agreed keys that the job has written, with their values."""
    written = {*job.model_fields_set}
    for section in ("backend", "params"):
        written |= {f"{section}.{key}" for key in getattr(job, section).model_fields_set}
    return {key: value for key, value in job.agreed().items() if key in written - {"parties"}}


def _spell(value: Any) -> str:
    return printable(repr(value))[:60]


def _require_open(name: str, stated: dict[str, Any], chosen: dict[str, Any]) -> None:
    for key, value in chosen.items():
        if key in stated:
            if value != stated[key]:
                raise RefusalError(
                    f"{name} refuses `{key}: {_spell(value)}`, since its own job has "
                    f"{_spell(stated[key])}. Use that, or ask {name} to leave the key out."
                )
        elif key not in (*_ON_TOP, *_OF_THE_BACKEND) and not key.startswith("params."):
            raise RefusalError(
                f"{name} refuses the key {_spell(key)}, which no guest may choose. Remove it."
            )


def _require_within_limits(name: str, stated: dict[str, Any], job: Job) -> None:
    for key, value in job.agreed().items():
        if key not in stated and key in LARGEST and (value or 0) > LARGEST[key]:
            raise RefusalError(
                f"{name} refuses `{key}: {value}`, since it takes at most {LARGEST[key]:,} from a "
                f"guest. Lower it, or ask {name} to write that value in its own job."
            )


def _require_strong_backend(name: str, stated: dict[str, Any], chosen: dict[str, Any]) -> None:
    """The default key of each backend that comes with vfl has 128 bits of security."""
    backend, bits = chosen.get("backend.name"), chosen.get("backend.key_bits")
    if "backend.name" not in stated and (
        not isinstance(backend, str)
        or plugin.is_plugin(backend)
        or not plugin.find(backend).encrypts
    ):
        raise RefusalError(
            f"{name} refuses the backend {_spell(backend)}, which is not known to encrypt with 128 "
            "bits of security. Use 'elgamal'."
        )
    least = plugin.key_bits(str(backend), {})
    is_weak = bits is not None and not (type(bits) is int and bits >= (least or 0))
    if is_weak and "backend.key_bits" not in stated:
        raise RefusalError(
            f"{name} refuses the weak key of `backend.key_bits: {_spell(bits)}`. Remove that key, "
            "for 128 bits of security."
        )


def job_for(own: Job, name: str, stated: dict[str, Any], agreed: dict[str, Any]) -> Job:
    """`agreed` is what the guest's greeting has."""
    command = agreed.get("command")
    if command not in get_args(Command):
        raise RefusalError(f"{name} refuses {_spell(command)}. It screens, trains and predicts.")
    if command == "predict":
        return without_coordinator(own)
    chosen = {key: value for key, value in agreed.items() if key not in _NO_CHOICE}
    _require_open(name, stated, chosen)
    try:
        _require_strong_backend(name, stated, chosen)
        job = load_job(_merged(own, stated, chosen), to_screen=command == "screen")
    except RefusalError:
        raise
    except (InputError, fastahe.UsageError) as error:
        raise RefusalError(f"{name} refuses the guest's keys. {printable(str(error))}") from None
    _require_within_limits(name, stated, job)
    if command == "screen":
        return without_coordinator(job)
    if lacks_coordinator(job):
        raise RefusalError(
            f"{name} refuses {job.protocol} with a coordinator, since its job names none. With one "
            f"host, set `coordinator: false`. Otherwise ask {name} to add the coordinator."
        )
    return job


def _merged(own: Job, stated: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    content = dump_job(own)
    for section in ("backend", "params"):
        kept = {*stated, "backend.table_bits"}
        content[section] = {k: v for k, v in content[section].items() if f"{section}.{k}" in kept}
    for key, value in chosen.items():
        section, _, inner = key.partition(".")
        # With amounts or counts, a guest says of its `l1` only that it has one.
        value = 1.0 if (key, value) == ("params.l1", "above 0") else value
        if key not in stated:
            (content[section] if inner else content)[inner or key] = value
    return content


def task_for(name: str, out: Path, command: str, proposal: Proposal, accept_changes: bool) -> Task:
    """Each run has a folder under `out`, named after its id."""
    if not proposal.is_well_formed:
        raise RefusalError(f"{name} refuses a run or a model that is named by other than its id.")

    def folder_of(run: str | None) -> Path:
        if run is None or not (out / run / name / "model.json").is_file():
            raise RefusalError(
                f"{name} refuses, since it has no part of the model of run {run}. Use a model that "
                f"was trained with it, or ask {name} to put its part under that id."
            )
        return out / run

    trains = command == "train"
    return Task(
        out=out / proposal.run,
        screen=command == "screen",
        model=folder_of(proposal.model) if command == "predict" else None,
        earlier=folder_of(proposal.earlier) if trains and proposal.earlier else None,
        resume=trains and proposal.resumes,
        accept_changes=accept_changes,
    )
