"""A host's tables and their keys. Beside each table lies a file with all that is secret of it."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fastahe import curve
from vfl.serving import table
from vfl.serving.host.extent import Extent
from vfl.serving.messages import Offer
from vfl.serving.table import MaskKeys
from vfl.storage import write_text
from vfl.transport.frames import Hex
from vfl.upgrades.table_keys import upgrade

_SUFFIX = ".key"


class FileVersion(BaseModel, frozen=True):
    """One content of the host's file, and the secret of its masks."""

    digest: Hex
    # For X25519. No other content ever has the same.
    mask_secret: Hex


class TableKey(BaseModel, frozen=True):
    format: Literal[2] = 2
    table: Hex
    size: int
    key: Hex
    data: FileVersion
    mask_keys: MaskKeys
    # What the next file is held to: the hash of all but the file that went into the answers, how
    # far the file went, and the places of the faults that were accepted in it.
    settings: Hex | None
    extent: Extent | None
    accepted: list[str]
    # The same for every model: the hash of the file alone, and that of its path or its query.
    file: Hex | None = None
    origin: Hex | None = None

    def __repr__(self) -> str:
        return "<TableKey>"

    @cached_property
    def scalar(self) -> curve.Scalar:
        return curve.Scalar(bytes.fromhex(self.key))

    @property
    def offer(self) -> Offer:
        return Offer(self.table, self.size, self.mask_keys)

    def write(self, folder: Path) -> None:
        """A wrong key would find no id, so a second line has the checksum of the first."""
        line = self.model_dump_json()
        write_text(folder / f"{self.table}{_SUFFIX}", _with_checksum(line))


def _with_checksum(line: str) -> str:
    return f"{line}\n{hashlib.sha256(line.encode()).hexdigest()}\n"


def _key_alone(folder: Path, name: str) -> TableKey | None:
    try:
        text = (folder / f"{name}{_SUFFIX}").read_text()
        line = text.partition("\n")[0]
        key = TableKey.model_validate(upgrade(json.loads(line)))
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        return None
    return key if text == _with_checksum(line) and key.table == name else None


def read_key(folder: Path, name: str) -> TableKey | None:
    """None if the key or its table is missing or damaged."""
    key = _key_alone(folder, name)
    return key if key is not None and table.is_whole(folder, name) else None


def mark_as_newest(folder: Path, name: str) -> None:
    """For the table in use, after another model's was sealed or its file was put back."""
    with suppress(OSError):
        os.utime(folder / f"{name}{_SUFFIX}")


def newest_key(folders: Iterable[Path], origin: str) -> tuple[Path, TableKey] | None:
    """Another service may be at work in some of the folders."""
    found = {}
    for path in (path for folder in folders for path in folder.glob(f"*{_SUFFIX}")):
        with suppress(OSError):
            if (key := _key_alone(path.parent, path.stem)) is not None and key.origin == origin:
                found[path.stat().st_mtime_ns] = path.parent, key
    return found[max(found)] if found else None


def stored_tables(folder: Path) -> list[str]:
    """Those of which any file is there, the oldest first."""
    files = [path for path in folder.iterdir() if path.suffix in (_SUFFIX, table.SUFFIX)]
    return list(dict.fromkeys(path.stem for path in sorted(files, key=lambda p: p.stat().st_mtime)))


def remove(folder: Path, name: str) -> None:
    for suffix in (_SUFFIX, table.SUFFIX):
        (folder / f"{name}{suffix}").unlink(missing_ok=True)
