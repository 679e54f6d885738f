"""What a party keeps from one start to the next: its folder, and its count of lookups there."""

import asyncio
import os
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, timezone
from pathlib import Path
from typing import Literal, NoReturn

from pydantic import BaseModel, NonNegativeInt, ValidationError

from vfl.errors import InputError
from vfl.model.parts import find_part
from vfl.storage import locked, make_folder, write_text

# Every count is written over the last, at one length and within one sector.
_LENGTH = 80


@contextmanager
def claim_folder(name: str, model: Path, out: Path | None) -> Iterator[Path]:
    """By default it lies beside the party's part."""
    folder = (find_part(model, name).parent if out is None else out / name) / "serving"
    with ExitStack() as lock:
        try:
            make_folder(folder)
            lock.enter_context(locked(folder / ".lock"))
        except BlockingIOError:
            raise InputError(
                f"{folder} is in use by another vfl serve. Stop that, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. Name a lasting folder with --out."
            ) from None
        for partial in folder.glob(".*.partial"):
            partial.unlink(missing_ok=True)
        yield folder.absolute()


class _StoredTally(BaseModel):
    format: Literal[1]
    day: date
    lookups: NonNegativeInt


def _today() -> date:
    return datetime.now(timezone.utc).date()


class Tally:
    """The count of one day's lookups. Days are those of UTC."""

    def __init__(self, path: Path) -> None:
        self._day, self._lookups, self._is_synced = _today(), 0, True
        if not path.exists():
            write_text(path, self._text())
        try:
            stored = _StoredTally.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} is damaged, or from a later release. Restore it, or remove it to count "
                "today's lookups from 0."
            ) from None
        self._day, self._lookups = stored.day, stored.lookups
        write_text(path, self._text())
        self._descriptor = os.open(path, os.O_WRONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def _text(self) -> str:
        line = f'{{"format": 1, "day": "{self._day}", "lookups": {self._lookups}}}'
        return line.ljust(_LENGTH - 1) + "\n"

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

    async def keep_synced(self) -> NoReturn:
        while True:
            await asyncio.sleep(1)
            if not self._is_synced:
                self._is_synced = True
                await asyncio.to_thread(os.fsync, self._descriptor)
