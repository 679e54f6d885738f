"""From a file or a dict to a valid job, and back."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from vfl.errors import InputError, suggest
from vfl.job import yaml_text
from vfl.job.databases import cut_at_url, is_url
from vfl.job.schema import Job, ProtocolKeys
from vfl.job.section import Section

S = TypeVar("S", bound=Section)
JobSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
_OF_A_QUERY = ("database", "query")


def source_name(source: JobSource) -> str:
    """What an error calls the job."""
    return "The job" if isinstance(source, Mapping) else str(source)


def parse_job(
    source: JobSource, settings: Sequence[str], protocols: Mapping[str, ProtocolKeys]
) -> Job:
    """`settings` are like `params.n_estimators=10`."""
    name = source_name(source)
    content: Any
    if isinstance(source, Mapping):
        folder, content = Path(), dict(source)
    else:
        folder, content = Path(source).parent, _read(Path(source))
    if not isinstance(content, dict):
        raise InputError(f"{name} is no job file. One has a key `parties`; see vfl init.")
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or "://" in key:
            raise InputError(f"--set {cut_at_url(key)} has no value. Write it as dotted.key=value.")
        keys = key.strip().split(".")
        # To YAML, a colon or a # within SQL or a password would end it.
        is_verbatim = keys[-1] in _OF_A_QUERY and value[:1] not in "'\""
        content = _set(
            content, keys, value if is_verbatim else yaml_text.parse(value, f"--set {key}")
        )
    return validate(Job, content, name, folder=folder, protocols=protocols)


def validate(kind: type[S], content: Any, name: str, **context: Any) -> S:
    """Any part of a job, or an error that names the wrong keys."""
    try:
        return kind.model_validate(content, context=context)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors()[:5])
        raise InputError(f"{name}: " + "\n  ".join(problems)) from None


def dump_job(job: Job) -> dict[str, Any]:
    """What `parse_job` reads back as the same job, in JSON's types."""
    content = job.model_dump(mode="json", exclude_none=True, exclude={"params"})
    units = {"bandwidth": "bit", "latency": "s"}
    content["network"] = {key: f"{value}{units[key]}" for key, value in content["network"].items()}
    for party in content["parties"].values():
        if "memory" in party:
            party["memory"] = f"{party['memory'] / 1024}k"
    return content | {"params": job.params.model_dump()}


def _read(path: Path) -> Any:
    if is_url(path):
        raise InputError(
            "This is a URL, and no job file. Name a job in which a party's `data` is "
            "{database: URL, query: SQL}."
        )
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
    # `backend: paillier` is short for `backend: {name: paillier}`. A query takes a path's place.
    is_name = isinstance(content, str) and keys[0] not in _OF_A_QUERY
    section = {"name": content} if is_name else content
    section = section if isinstance(section, dict) else {}
    return {**section, keys[0]: _set(section.get(keys[0]), keys[1:], value)}


def _describe(problem: ErrorDetails) -> str:
    place = ".".join(str(part) for part in problem["loc"] if not re.search(r"\[|^bool$", str(part)))
    message = problem["msg"].removeprefix("Value error, ")
    given = str(problem["input"])
    # It may be or hold a database's URL.
    given = "…" if "://" in given or "database" in problem["loc"] else given
    if problem["type"] == "missing":
        message = "this key is missing. Add it."
    elif problem["type"] == "literal_error":
        known = re.findall(r"'([^']*)'", problem["ctx"]["expected"])
        message = f"{given!r} is unknown. {suggest(given, known)}"
    elif problem["type"] in ("model_type", "dict_type"):
        message = "expected keys with values under it."
    elif problem["type"] != "value_error":
        # pydantic spells out every zero of a limit.
        message = re.sub(r"\b(1|0\.)0{12,}1?\b", lambda limit: f"{float(limit[0]):g}", message)
        message = f"{message.replace('Input should', 'it must')}, not {given[:40]!r}."
    return f"{cut_at_url(place)}: {message}" if place else message
