"""What a validator needs to repeat a run: the release, the job, the files and the split."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from vfl.data.queries import queries_of
from vfl.data.rows import Rows, Split
from vfl.job.loading import dump_job
from vfl.job.schema import FILE_KEYS, Job, PartySpec, Query
from vfl.results import Command, OwnFile, RowSplit
from vfl.storage import checksum, hash_of
from vfl_datasets.cells import bytes_of
from vfl_datasets.errors import DataError
from vfl_datasets.parts import FRAME_SUFFIX, list_parts

# They say how parties reach each other, change no result, and may hold or lead to a secret.
_OF_A_PARTY = {"address", "serve_address", "listen", "proxy", "tls", "tls_name", "state"}


def _lasts(source: object) -> bool:
    """A data frame does not."""
    return isinstance(source, Query) or (isinstance(source, Path) and source.suffix != FRAME_SUFFIX)


def job_of(job: Job, names: Collection[str]) -> dict[str, Any]:
    """As a job file, with every default spelt out. Of other parties it has only the roles."""
    content = dump_job(job)
    del content["run"]
    for name, spec in job.parties.items():
        frames = {key for key in FILE_KEYS if not _lasts(getattr(spec, key))}
        keys = content["parties"][name].keys() - _OF_A_PARTY - frames if name in names else ["role"]
        content["parties"][name] = {k: v for k, v in content["parties"][name].items() if k in keys}
        for key, query in queries_of(spec, content["parties"][name]).items():
            content["parties"][name][key] = query.without_secrets().model_dump(mode="json")
    for owner in (content, *content["parties"].values()):
        if "engine" in owner:
            owner["engine"] = {k: v for k, v in owner["engine"].items() if k != "tls"}
    return content


def _hash(path: Path) -> str:
    if not path.is_dir():
        return hash_of(path)
    return checksum({str(part.relative_to(path)): hash_of(part) for part in list_parts(path)})


def keys_read(spec: PartySpec, command: Command) -> list[str]:
    """Those of the tables that the command reads."""
    return {"train": ["data", "validation"], "screen": ["data"]}.get(
        command, ["predict" if spec.predict else "data"]
    )


def own_files(job: Job, name: str, command: Command) -> dict[str, OwnFile]:
    """Those that the command reads, by the job's key. Reading tells of any that is missing."""
    spec, found = job.parties[name], {}
    for key in (*keys_read(spec, command), "exclude"):
        # A pipe can be read only once.
        if isinstance(path := getattr(spec, key), Path) and (path.is_file() or path.is_dir()):
            with suppress(OSError, DataError):
                found[key] = OwnFile(name=path.name, sha256=_hash(path))
    return found


def _hash_of_ids(rows: Rows) -> str:
    digest = hashlib.sha256()
    for ids in rows.id_shards():
        text, bounds = bytes_of(ids)
        digest.update((bounds[1:] - bounds[:-1]).astype("<u4").tobytes() + bytes(text))
    return digest.hexdigest()


def split_of(job: Job, name: str, split: Split) -> RowSplit:
    """A host is told only which rows train."""
    spec = job.parties[name]
    keys = (key for key in ("validation", "validate_from") if getattr(spec, key) is not None)
    by = next(keys, "validation_fraction") if name == job.guest else "guest"
    return RowSplit(
        by=by,
        fraction=job.validation_fraction if by == "validation_fraction" else None,
        seed=job.seed,
        folds=job.cv,
        train=_hash_of_ids(split.train),
        validation=_hash_of_ids(split.validation),
    )
