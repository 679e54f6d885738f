"""A party's count of the day's lookups, in a file that shows any damage.

A host's `vfl serve` and `vfl predict` count in one file, and may do so at the same time.
Its checksum does not show an older copy put in its place, or the work of whoever can write the
folder.
"""

import asyncio
import hashlib
import json
import os
import weakref
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NoReturn

from vfl.errors import RefusalError
from vfl.events import Log
from vfl.ledger.chain import today
from vfl.storage import FolderLock, make_folder, write_text
from vfl.upgrades.tallies import binds_a_host_alone, upgrade

FORMAT = 2
# Every count is written over the last, at one length and within one sector.
_LENGTH = 160
_SECONDS_BETWEEN_SYNCS = 1


def _parse(text: bytes) -> tuple[str, int] | None:
    """None if it is damaged."""
    with suppress(ValueError, TypeError, KeyError):
        content = upgrade(json.loads(text))
        day, lookups = date.fromisoformat(content["day"]).isoformat(), content["lookups"]
        if content == json.loads(_text_of(day, lookups)):
            return day, lookups
    return None


def _text_of(day: str, lookups: int) -> bytes:
    """JSON with the `checksum` of its fields. A lookup waits for it, so it is spelt out."""
    fields = f'"day": "{day}", "format": {FORMAT}, "lookups": {lookups}'
    digest = hashlib.sha256(f"{{{fields}}}".encode()).hexdigest()
    return f'{{{fields}, "sha256": "{digest}"}}'.ljust(_LENGTH - 1).encode() + b"\n"


def _damaged(path: Path, cure: str) -> RefusalError:
    return RefusalError(
        f"{path} is damaged, or from a later release. Restore it, or {cure}.",
        public="it refuses to answer, since its count for `max_lookups` is damaged.",
    )


def still_to_count(path: Path) -> int:
    """Today's lookups in a count beside the tables, if a host that runs alone has answered them."""
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        return 0
    if (stored := _parse(text)) is None:
        raise _damaged(path, "remove it to leave its lookups out of today's count")
    return stored[1] if stored[0] == today() and binds_a_host_alone(json.loads(text)) else 0


class Tally:
    """The count of one day's lookups. Days are those of UTC."""

    def __init__(self, path: Path, cure: str = "remove it to count today's lookups from 0") -> None:
        """`cure` is what a user can do who cannot restore the file."""
        self._path, self._is_synced = path, True
        make_folder(path.parent)
        # The lock is on the folder, since the file can be missing or replaced.
        self._alone = FolderLock(path.parent)
        with self._alone:
            text = path.read_bytes() if path.exists() else None
            stored = (today(), 0) if text is None else _parse(text)
            if stored is None:
                raise _damaged(path, cure)
            self._set(*stored)
            if text != self._text:
                write_text(path, self._text.decode())
            self._descriptor = os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self._descriptor)

    def _set(self, day: str, lookups: int) -> None:
        self._day, self._lookups = day, lookups
        self._text = _text_of(day, lookups)

    def _catch_up(self) -> None:
        """Another process may have raised today's count. Nothing lowers it."""
        text = os.pread(self._descriptor, _LENGTH, 0)
        if text != self._text and (stored := _parse(text)) and stored[0] <= today():
            own = self._day, self._lookups
            self._set(*(max(stored, own) if self._day <= today() else stored))

    @property
    def today(self) -> int:
        self._catch_up()
        return self._lookups if self._day == today() else 0

    def add(self, lookups: int, budget: int | None = None) -> bool:
        """Unless that would pass the budget.

        Once it returns, only a crash of the machine within a second can lose the count.
        """
        with self._alone:
            total = self.today + lookups
            if budget is not None and total > budget:
                return False
            self._set(today(), total)
            self._is_synced = False
            os.pwrite(self._descriptor, self._text, 0)
        return True

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def restore(self) -> bool:
        """Writes the file again if it has been damaged, lowered or removed, and tells if so."""
        # A model's folder that has been deleted stays so.
        if not self._path.parent.parent.exists():
            return False
        with self._alone:
            self._catch_up()
            with suppress(FileNotFoundError):
                # Another service may have written it again already, and have counted on.
                if not os.path.samestat(self._path.stat(), os.fstat(self._descriptor)):
                    self._reopen()
                    self._catch_up()
                if self._path.read_bytes() == self._text:
                    return False
            write_text(self._path, self._text.decode())
            self._reopen()
        return True

    def _reopen(self) -> None:
        with self._path.open("r+b") as file:
            os.dup2(file.fileno(), self._descriptor, inheritable=False)

    async def keep_synced(self, log: Log) -> NoReturn:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SYNCS)
            # The count is still in memory, so a full disk need not end the service.
            with suppress(OSError):
                if self.restore():
                    log.warn(f"{self._path} was changed or removed, and is written again.")
            if not self._is_synced:
                self._is_synced = True
                await asyncio.to_thread(self.sync)
