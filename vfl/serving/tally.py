"""A party's count of the day's lookups, in a file that shows any damage."""

import asyncio
import json
import os
import weakref
from contextlib import suppress
from datetime import date, datetime, timezone
from pathlib import Path
from typing import NoReturn

from vfl.errors import InputError
from vfl.events import Log
from vfl.storage import checksum, write_text
from vfl.upgrades.tallies import upgrade

FORMAT = 2
# Every count is written over the last, at one length and within one sector.
_LENGTH = 160
_SECONDS_BETWEEN_SYNCS = 1


def _today() -> date:
    return datetime.now(timezone.utc).date()


def _read(path: Path) -> tuple[date, int] | None:
    """None if it is damaged."""
    with suppress(ValueError, TypeError, KeyError):
        content = upgrade(json.loads(path.read_bytes()))
        if content == _content(day := date.fromisoformat(content["day"]), content["lookups"]):
            return day, content["lookups"]
    return None


def _content(day: date, lookups: int) -> dict[str, object]:
    fields = {"format": FORMAT, "day": str(day), "lookups": lookups}
    return {**fields, "sha256": checksum(fields)}


class Tally:
    """The count of one day's lookups. Days are those of UTC."""

    def __init__(self, path: Path, removable: str = "it") -> None:
        """`removable` is what a user must remove to give up the count."""
        stored = _read(path) if path.exists() else (_today(), 0)
        if stored is None:
            raise _lost(path, "is damaged, or from a later release", removable)
        self._path, (self._day, self._lookups), self._is_synced = path, stored, True
        write_text(path, self._text())
        self._descriptor = os.open(path, os.O_WRONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def _text(self) -> str:
        return json.dumps(_content(self._day, self._lookups)).ljust(_LENGTH - 1) + "\n"

    @property
    def today(self) -> int:
        return self._lookups if self._day == _today() else 0

    def add(self, lookups: int) -> None:
        """Once it returns, only a crash of the machine within a second can lose the count."""
        if self._day != (today := _today()):
            self._day, self._lookups = today, 0
        self._lookups += lookups
        self._is_synced = False
        os.pwrite(self._descriptor, self._text().encode(), 0)

    def restore(self) -> bool:
        """Writes the file again if it has been changed or removed, and tells if so."""
        with suppress(FileNotFoundError):
            is_same = os.path.samestat(self._path.stat(), os.fstat(self._descriptor))
            if is_same and self._path.read_bytes() == self._text().encode():
                return False
        write_text(self._path, self._text())
        with self._path.open("r+b") as file:
            os.dup2(file.fileno(), self._descriptor, inheritable=False)
        return True

    async def keep_synced(self, log: Log) -> NoReturn:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SYNCS)
            # The count is still in memory, so a full disk need not end the service.
            with suppress(OSError):
                if self.restore():
                    log.warn(f"{self._path} was changed or removed, and is written again.")
            if not self._is_synced:
                self._is_synced = True
                await asyncio.to_thread(os.fsync, self._descriptor)


def _lost(path: Path, state: str, removable: str) -> InputError:
    return InputError(
        f"{path} {state}. Restore it, or remove {removable} to count today's lookups from 0."
    )


def hosts_tally(folder: Path) -> Tally:
    """A host writes it before any other file, so it is never missing beside those."""
    path, removable = folder / "lookups.json", "its whole folder"
    if not path.exists() and any(folder.glob("[!.]*")):
        raise _lost(path, "is missing", removable)
    return Tally(path, removable)
