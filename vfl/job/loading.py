"""From a file or a dict to a valid job, and back."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fastahe._errors import UsageError, suggest
from fastahe._keys import check_options
from fastahe._registry import find
from vfl.errors import InputError
from vfl.job import yaml_text
from vfl.job.params import LogisticParams
from vfl.job.schema import Job


def load_job(
    source: str | os.PathLike[str] | Mapping[str, Any], settings: Sequence[str] = ()
) -> Job:
    """`settings` are like `params.epochs=5`."""
    content: Any
    if isinstance(source, Mapping):
        name, folder, content = "The job", Path(), dict(source)
    else:
        name, folder, content = str(source), Path(source).parent, _read(Path(source))
    if not isinstance(content, dict):
        raise InputError(f"{name} is no job file. One starts like `protocol: vflwc`; see vfl init.")
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--set {setting} has no value. Write it as dotted.key=value.")
        content = _set(content, key.strip().split("."), yaml_text.parse(value, f"--set {key}"))
    try:
        job = Job.model_validate(content, context={"folder": folder})
        check_options(job.backend.name, find(job.backend.name).generate, job.backend.options)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors()[:5])
        raise InputError(f"{name}: " + "\n  ".join(problems)) from None
    except UsageError as error:
        raise InputError(f"{name}: backend: {error}") from None
    if isinstance(job.params, LogisticParams) and not find(job.backend.name).opens:
        raise InputError(
            f"{name}: {job.protocol} needs blind opening, which the backend {job.backend.name!r} "
            "does not offer. Use 'elgamal', or train trees."
        )
    return job


def dump_job(job: Job) -> dict[str, Any]:
    """What `load_job` reads back as the same job, in JSON's types."""
    content = job.model_dump(mode="json", exclude_none=True, exclude={"params"})
    units = {"bandwidth": "bit", "latency": "s"}
    content["network"] = {key: f"{value}{units[key]}" for key, value in content["network"].items()}
    for party in content["parties"].values():
        if "memory" in party:
            party["memory"] = f"{party['memory'] / 1024}k"
    return content | {"params": job.params.model_dump()}


def _read(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(yaml_text.MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the job file {path}: {error.strerror}. Check the path."
        ) from None
    return yaml_text.parse(data, str(path))


def _set(content: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    # `backend: paillier` is short for `backend: {name: paillier}`.
    section = {"name": content} if isinstance(content, str) else content
    section = section if isinstance(section, dict) else {}
    return {**section, keys[0]: _set(section.get(keys[0]), keys[1:], value)}


def _describe(problem: ErrorDetails) -> str:
    place = ".".join(str(part) for part in problem["loc"] if not re.search(r"\[|^bool$", str(part)))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "this key is missing. Add it."
    elif problem["type"] == "literal_error":
        known = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        message = f"{problem['input']!r} is unknown. {suggest(str(problem['input']), known)}"
    elif problem["type"] in ("model_type", "dict_type"):
        message = "expected keys with values under it."
    elif problem["type"] != "value_error":
        message = (
            f"{message.replace('Input should', 'it must')}, not {str(problem['input'])[:40]!r}."
        )
    return f"{place}: {message}" if place else message
