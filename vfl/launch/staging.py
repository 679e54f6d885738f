"""Turns a job into one that has no data frames, and names every party that the run needs."""

import re
import secrets
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from vfl.errors import InputError
from vfl.job.schema import FILE_KEYS, STATE_FOLDER, Job, PartySpec, Query
from vfl.protocols import protocol_of
from vfl.storage import create
from vfl_datasets import named
from vfl_datasets.parts import FRAME_SUFFIX


def stage(job: Job, folder: Path, training: bool) -> Job:
    """Named data sets and data frames are written to `folder`."""
    job = _deal_dataset(job, folder) if job.dataset else job
    parties = {name: write_frames(name, party, folder) for name, party in job.parties.items()}
    if training and lacks_coordinator(job):
        if "coordinator" in map(str.lower, parties):
            raise InputError("A party is called coordinator, but has another role. Rename it.")
        parties["coordinator"] = PartySpec(role="coordinator")
    # The random `run` turns away any other process on this machine.
    job = job.with_parties(parties).model_copy(update={"run": secrets.token_hex(16)})
    return job if training else without_coordinator(job)


def count_parties(job: Job, training: bool) -> int:
    """How many the job has once it is staged."""
    hosts = job.dataset.hosts if job.dataset else len(job.hosts)
    return 1 + hosts + (training and (lacks_coordinator(job) or bool(job.named("coordinator"))))


def lacks_coordinator(job: Job) -> bool:
    return protocol_of(job).coordinator is not None and not job.named("coordinator")


def without_coordinator(job: Job) -> Job:
    """Only training needs one."""
    return job.with_parties(
        {name: party for name, party in job.parties.items() if party.role != "coordinator"}
    )


def without_proxies(job: Job) -> Job:
    """On one machine, none lies between the parties."""
    return job.with_parties(
        {name: spec.model_copy(update={"proxy": None}) for name, spec in job.parties.items()}
    )


def _deal_dataset(job: Job, folder: Path) -> Job:
    spec = job.dataset
    assert spec is not None
    tables = named.deal(
        *named.load(spec.name, spec.rows, spec.features, job.seed), parties=spec.hosts + 1
    )
    parties = {}
    for number, table in enumerate(tables):
        name = f"host{number}" if number else "guest"
        with create(path := folder / f"{spec.name}-{name}.parquet") as file:
            pyarrow.parquet.write_table(table, file, use_dictionary=False)
        parties[name] = (
            PartySpec(role="host", data=path, state=STATE_FOLDER.absolute() / name)
            if number
            else PartySpec(role="guest", data=path, predict=path, label="y")
        )
    fraction = (
        job.validation_fraction if spec.validation_fraction is None else spec.validation_fraction
    )
    return job.with_parties(parties).model_copy(update={"validation_fraction": fraction})


def write_frames(name: str, party: PartySpec, folder: Path) -> PartySpec:
    paths = {}
    for key in FILE_KEYS:
        frame = getattr(party, key)
        if frame is not None and not isinstance(frame, Path | Query):
            paths[key] = folder / f"{name}.{key}{FRAME_SUFFIX}"
            table = _as_table(frame, f"parties.{name}.{key}", party.decimal)
            with create(paths[key]) as file:
                pyarrow.parquet.write_table(table, file)
    return party.model_copy(update=paths)


def _as_table(frame: Any, place: str, decimal: str | None) -> pa.Table:
    """A named index counts as a column."""
    if indexes := [
        name for name in frame.index.names if name is not None and name not in frame.columns
    ]:
        frame = frame.reset_index(indexes)
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise InputError(f"`{place}` has two columns of one name. Rename them.")
    return pa.table([_as_column(series, decimal) for _, series in frame.items()], names)


def _without_point(cell: Any) -> Any:
    """4.321 as 4321e-3, which is the same number beside decimal commas."""
    if not re.fullmatch(r"-?\d+\.\d+(e.\d+)?", str(cell)) or isinstance(cell, str):
        return cell
    negative, digits, exponent = Decimal(str(cell)).as_tuple()
    return f"{'-' * negative}{''.join(map(str, digits))}e{exponent}"


def _as_column(series: Any, decimal: str | None) -> pa.Array:
    """Mixed types and intervals are read as a file's text would be."""
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(series, from_pandas=True)
        if not isinstance(getattr(column.type, "value_type", column.type), pa.BaseExtensionType):
            return column
        if getattr(column.type, "extension_name", None) == "pandas.period":
            return column
    if series.dtype == object and (
        decimal == ","
        or any(isinstance(cell, str) and re.search(r"\d,\d", cell) for cell in series)
    ):
        series = series.map(_without_point)
    return pa.array(series.astype(str).where(series.notna()), pa.string(), from_pandas=True)
