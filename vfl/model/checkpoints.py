"""A party's state after each round, for going on after a failure."""

import json
import zipfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from vfl.errors import InputError
from vfl.storage import atomic

FORMAT = 1
# Parties are never more than two rounds apart, so they always have one of these in common.
KEPT = 3
# Arrays, and values that JSON can hold.
State: TypeAlias = dict[str, Any]


class History(list[Any]):
    """A value of a state that is only ever appended to, such as the trees so far."""


def read_checkpoint(path: Path) -> tuple[dict[str, Any], State] | None:
    """The header and the state, or None if the file is damaged."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in archive.files}
        header = json.loads(arrays.pop("header").tobytes())
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    if header["format"] > FORMAT:
        raise InputError(f"{path} has format {header['format']}. Upgrade vfl to resume from it.")
    return header, header["values"] | arrays


class Checkpoints:
    def __init__(self, folder: Path, agreed: dict[str, Any], digest: str) -> None:
        self._folder, self._agreed, self._digest = folder, agreed, digest

    def stored(self) -> dict[tuple[str, int], State]:
        """By run and rounds done. Refuses those of other data or another job."""
        found = {}
        for path in self._folder.glob("*.npz"):
            if (content := read_checkpoint(path)) is None:
                continue
            header, state = content
            changed = [
                f"`{key}`"
                for key, value in header["agreed"].items()
                if self._agreed.get(key) != value
            ]
            if changed or header["digest"] != self._digest:
                raise InputError(
                    f"Cannot resume: {changed[0] if changed else 'the data'} has changed since the "
                    "checkpoint. Restore it, or start anew with another --out.",
                    public=True,
                )
            found[header["run"], header["rounds"]] = state
        return found

    def save(self, run: str, rounds: int, state: State) -> None:
        arrays: dict[str, Any] = {
            name: value for name, value in state.items() if isinstance(value, np.ndarray)
        }
        header = {
            "format": FORMAT,
            "run": run,
            "rounds": rounds,
            "agreed": self._agreed,
            "digest": self._digest,
            "values": {name: value for name, value in state.items() if name not in arrays},
        }
        # Not flushed to the disk: after a power cut, the archive's checksums pick an earlier one.
        with atomic(self._folder / f"{rounds}.npz", private=True, durable=False) as file:
            np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
        (self._folder / f"{rounds - KEPT}.npz").unlink(missing_ok=True)
