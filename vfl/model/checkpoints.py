"""A party's state after each round, for going on after a failure.

`<rounds>.npz` is a NumPy archive, followed by the SHA-256 of that archive. Its `header` is JSON.
The values that only grow are in a journal, and the header has the length and the SHA-256 of the
part that belongs to the checkpoint. The checkpoints take turns with `KEPT` journals, so that no
damaged file costs more than one of them.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from vfl.data.inputs import PinnedReading, RecordedReading
from vfl.errors import InputError
from vfl.model.state import History, State, Values, flatten
from vfl.storage import append, atomic
from vfl.upgrades.checkpoints import upgrade

FORMAT = 3
# Parties are never more than two rounds apart, so they always have one of these in common.
KEPT = 3
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Extent(NamedTuple):
    """The start of a journal, which holds the lists as they once were."""

    size: int
    sha256: str


class Journal:
    """Named lists that only grow, in a file that only grows. Each line has their new items."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._forget()

    def _forget(self) -> None:
        self._lengths: dict[str, int] = {}
        self._size, self._hash = 0, hashlib.sha256()

    def _leads_up_to(self, lists: Mapping[str, list[Any]]) -> bool:
        return (
            self._path.exists()
            and self._path.stat().st_size == self._size
            and self._lengths.keys() == lists.keys()
            and all(len(lists[name]) >= length for name, length in self._lengths.items())
        )

    def record(self, lists: Mapping[str, list[Any]]) -> Extent:
        """The first call replaces the file, which may be damaged or ahead of a resumed run."""
        if not self._leads_up_to(lists):
            self._forget()
        new = {name: items[self._lengths.get(name, 0) :] for name, items in lists.items()}
        line = json.dumps(new, default=to_jsonable_python).encode() + b"\n"
        if self._size:
            append(self._path, line)
        else:
            with atomic(self._path, durable=False) as file:
                file.write(line)
        self._lengths = {name: len(items) for name, items in lists.items()}
        self._size += len(line)
        self._hash.update(line)
        return Extent(self._size, self._hash.hexdigest())


def read_journal(path: Path, extent: Extent) -> dict[str, list[Any]] | None:
    """None if that part of the file is damaged or gone."""
    try:
        data = path.read_bytes()[: extent.size]
    except OSError:
        return None
    if hashlib.sha256(data).hexdigest() != extent.sha256:
        return None
    lists: dict[str, list[Any]] = {}
    for line in data.splitlines():
        for name, items in json.loads(line).items():
            lists.setdefault(name, []).extend(items)
    return lists


class Header(BaseModel, frozen=True):
    run: str
    rounds: int
    # Whether the last round that was done ended the training.
    finished: bool
    # All that must not change within a run, by dotted names, and a hash of the party's rows.
    agreed: dict[str, Any]
    digest: str
    reading: RecordedReading
    # Agreed keys that a job may also leave out, since their value may have been a default.
    may_be_unset: list[str] = []


class Checkpoint(NamedTuple):
    header: Header
    # The role's state.
    values: Values
    reading: PinnedReading


def _journal_path(folder: Path, rounds: int) -> Path:
    return folder / f"history-{rounds % KEPT}.jsonl"


def _unpack(data: bytes) -> dict[str, Any]:
    """Reads each member to its end, as `np.load` does not, since only then is its CRC checked."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    # A damaged entry of the directory can hide the next ones. The closing record counts them.
    if len(members) != int.from_bytes(data[-12:-10], "little"):
        raise zipfile.BadZipFile("members are missing")
    return {
        name.removesuffix(".npy"): np.load(io.BytesIO(member), allow_pickle=False)
        for name, member in members.items()
    }


def read_checkpoint(path: Path) -> Checkpoint | None:
    """None if anything of it is damaged."""
    try:
        data = path.read_bytes()
        archive, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        has_checksum = hashlib.sha256(archive).digest() == checksum
        arrays = _unpack(archive if has_checksum else data)
        stored = json.loads(arrays.pop("header").tobytes())
    except MemoryError:
        raise
    except Exception:
        # Damaged flags make zipfile raise almost anything, such as that it needs a password.
        return None
    if stored["format"] > FORMAT:
        raise InputError(f"{path} has format {stored['format']}. Upgrade vfl to resume from it.")
    histories: Values | None = {}
    if extent := stored.get("journal"):
        histories = read_journal(_journal_path(path.parent, stored["rounds"]), Extent(**extent))
    if histories is None:
        return None
    if (upgraded := upgrade(stored, stored["values"] | histories | arrays, has_checksum)) is None:
        return None
    header = Header.model_validate(upgraded.header)
    return Checkpoint(header, upgraded.values, upgraded.reading or header.reading)


def any_checkpoint(folder: Path) -> Checkpoint | None:
    """A sound one in the folder, or else below it."""
    return next(filter(None, map(read_checkpoint, sorted(folder.rglob("*.npz")))), None)


class Checkpoints:
    def __init__(
        self,
        folder: Path,
        agreed: dict[str, Any],
        digest: str,
        reading: RecordedReading,
        may_change: Collection[str] = (),
    ) -> None:
        """`may_change` has those of the `agreed` keys that have no bearing on this run's model."""
        self._may_change = may_change
        self._folder, self._agreed, self._digest, self._reading = folder, agreed, digest, reading
        self._journals = [Journal(_journal_path(folder, turn)) for turn in range(KEPT)]

    def stored(self, warn: Callable[[str], None]) -> dict[tuple[str, int], Checkpoint]:
        """By run and rounds done. Refuses those of other data or another job."""
        found = {}
        for path in sorted(self._folder.glob("*.npz")):
            if (checkpoint := read_checkpoint(path)) is None:
                warn(f"The checkpoint {path} is damaged or unreadable, so it is not used.")
                continue
            self._require_unchanged(checkpoint.header)
            found[checkpoint.header.run, checkpoint.header.rounds] = checkpoint
        return found

    def clear(self) -> None:
        """For a run that starts anew under its id, since no two tries must be mixed."""
        for path in self._folder.glob("*.npz"):
            path.unlink()

    def _require_unchanged(self, header: Header) -> None:
        now = self._agreed
        then = header.agreed | {key: None for key in header.may_be_unset if now.get(key) is None}
        fixed = [key for key in then | now if key not in self._may_change]
        if changed := [key for key in fixed if then.get(key) != now.get(key)]:
            verb, them = ("has", "it") if len(changed) == 1 else ("have", "them")
            # The job may never have named a choice whose default has changed. Numbers can be
            # private, and the peers hear this.
            choices = [
                f"`{key}: {then[key]}`"
                for key in changed
                if key.startswith(("protocol", "params.")) and isinstance(then.get(key), str)
            ]
            how = f", with {' and '.join(choices)} in the job" if choices else ""
            raise InputError(
                f"Cannot resume: {', '.join(f'`{key}`' for key in changed)} {verb} changed since "
                f"the checkpoint. Restore {them}{how}, or start anew with another --out.",
                public=True,
            )
        if header.digest != self._digest:
            raise InputError(
                "Cannot resume: the data has changed since the checkpoint, or is read in another "
                "way, or `exclude` lists other rows. Start anew with another --out, or restore the "
                "data and the keys that describe it.",
                public=True,
            )

    def save(self, run: str, rounds: int, finished: bool, state: State) -> None:
        """Nothing is flushed to the disk: after a power cut, the checksums pick an earlier one."""
        values = flatten(state)
        arrays: Values = {
            name: each for name, each in values.items() if isinstance(each, np.ndarray)
        }
        histories = {name: each for name, each in values.items() if isinstance(each, History)}
        header = Header(
            run=run,
            rounds=rounds,
            finished=finished,
            agreed=self._agreed,
            digest=self._digest,
            reading=self._reading,
        )
        stored = {
            "format": FORMAT,
            **header.model_dump(),
            "values": {name: values[name] for name in values if name not in arrays | histories},
        }
        if histories:
            stored["journal"] = self._journals[rounds % KEPT].record(histories)._asdict()
        archive = io.BytesIO()
        np.savez(archive, header=np.frombuffer(json.dumps(stored).encode(), np.uint8), **arrays)
        with atomic(self._folder / f"{rounds}.npz", durable=False) as file:
            file.write(archive.getbuffer())
            file.write(hashlib.sha256(archive.getbuffer()).digest())
        (self._folder / f"{rounds - KEPT}.npz").unlink(missing_ok=True)
