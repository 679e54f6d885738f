"""A party's state after each round, for going on after a failure.

`<rounds>.npz` is a NumPy archive, followed by the SHA-256 of that archive. Its `header` is JSON.
The values that only grow are in a journal, and the header has the length and the SHA-256 of the
part that belongs to the checkpoint. The checkpoints take turns with `KEPT` journals, so that no
damaged file costs more than one of them.

Format 1 is the archive alone, with all values in its header.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from vfl.errors import InputError
from vfl.model.journal import Extent, Journal, read_journal
from vfl.storage import atomic

FORMAT = 2
# Parties are never more than two rounds apart, so they always have one of these in common.
KEPT = 3
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Arrays, and values that JSON can hold.
State: TypeAlias = dict[str, Any]


class History(list[Any]):
    """A value of a state that is only ever appended to, such as the trees so far.

    Only its new items are written. It is restored as a plain list.
    """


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


def read_checkpoint(path: Path) -> tuple[dict[str, Any], State] | None:
    """The header and the state, or None if anything of them is damaged."""
    try:
        data = path.read_bytes()
        archive, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        sealed = hashlib.sha256(archive).digest() == checksum
        arrays = _unpack(archive if sealed else data)
        header = json.loads(arrays.pop("header").tobytes())
    except MemoryError:
        raise
    except Exception:
        # Damaged flags make zipfile raise almost anything, such as that it needs a password.
        return None
    if header["format"] > FORMAT:
        raise InputError(f"{path} has format {header['format']}. Upgrade vfl to resume from it.")
    if header["format"] > 1 and not sealed:
        return None
    histories: State | None = {}
    if extent := header.get("journal"):
        histories = read_journal(_journal_path(path.parent, header["rounds"]), Extent(**extent))
    return None if histories is None else (header, header["values"] | histories | arrays)


class Checkpoints:
    def __init__(self, folder: Path, agreed: dict[str, Any], digest: str) -> None:
        self._folder, self._agreed, self._digest = folder, agreed, digest
        self._journals = [Journal(_journal_path(folder, turn)) for turn in range(KEPT)]

    def stored(self, warn: Callable[[str], None]) -> dict[tuple[str, int], State]:
        """By run and rounds done. Refuses those of other data or another job."""
        found = {}
        for path in sorted(self._folder.glob("*.npz")):
            if (content := read_checkpoint(path)) is None:
                warn(f"The checkpoint {path} is damaged or unreadable, so it is not used.")
                continue
            header, state = content
            self._require_unchanged(header)
            found[header["run"], header["rounds"]] = state
        return found

    def _require_unchanged(self, header: dict[str, Any]) -> None:
        then, now = header["agreed"], self._agreed
        changed = [f"`{key}`" for key in then | now if then.get(key) != now.get(key)]
        if not changed and header["digest"] != self._digest:
            raise InputError(
                "Cannot resume: the data has changed since the checkpoint, or this version reads "
                "it differently. Restore it, or start anew with another --out. For a checkpoint "
                "of release 0.1.0, list dates and amounts under `categorical`, and name the "
                "`positive_label` that it took.",
                public=True,
            )
        if changed:
            verb, them = ("has", "it") if len(changed) == 1 else ("have", "them")
            raise InputError(
                f"Cannot resume: {', '.join(changed)} {verb} changed since the checkpoint. "
                f"Restore {them}, or start anew with another --out.",
                public=True,
            )

    def save(self, run: str, rounds: int, state: State) -> None:
        """Nothing is flushed to the disk: after a power cut, the checksums pick an earlier one."""
        arrays: dict[str, Any] = {
            name: value for name, value in state.items() if isinstance(value, np.ndarray)
        }
        histories = {name: value for name, value in state.items() if isinstance(value, History)}
        header = {
            "format": FORMAT,
            "run": run,
            "rounds": rounds,
            "agreed": self._agreed,
            "digest": self._digest,
            "values": {name: state[name] for name in state if name not in arrays | histories},
        }
        if histories:
            header["journal"] = self._journals[rounds % KEPT].record(histories)._asdict()
        archive = io.BytesIO()
        np.savez(archive, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
        with atomic(self._folder / f"{rounds}.npz", private=True, durable=False) as file:
            file.write(archive.getbuffer())
            file.write(hashlib.sha256(archive.getbuffer()).digest())
        (self._folder / f"{rounds - KEPT}.npz").unlink(missing_ok=True)
