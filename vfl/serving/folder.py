"""The folders in which a party keeps its files from one start to the next.

Both sides keep the sealed tables there. A host also has each table's key and `sealing.log`, which
takes the remarks on its file, since those quote cells. The guest has its token and its own count of
each host's lookups.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from vfl.errors import InputError
from vfl.storage import locked, make_folder

_LOCK = ".lock"


class InUseError(InputError):
    """Another process has the folder."""


class Folders:
    """Those of one process. Each model has its own beside it, or all share that of --out."""

    def __init__(self) -> None:
        self._locks: dict[Path, ExitStack] = {}
        self._users = Counter[Path]()

    @contextmanager
    def claim(self, folder: Path) -> Iterator[None]:
        # Another model's folder may have been moved into the place of one that is in use.
        if not self._users[folder] or not (folder / _LOCK).exists():
            self._locks.setdefault(folder, ExitStack()).close()
            self._locks[folder] = _lock(folder)
        self._users[folder] += 1
        try:
            yield
        finally:
            self._users[folder] -= 1
            if not self._users[folder]:
                self._locks.pop(folder).close()


def _lock(folder: Path) -> ExitStack:
    lock = ExitStack()
    try:
        make_folder(folder)
        lock.enter_context(locked(folder / _LOCK))
    except BlockingIOError:
        raise InUseError(
            f"{folder} is in use by another vfl serve, or by vfl host. Stop that, or choose "
            "another --out."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Name a lasting folder with --out."
        ) from None
    for partial in folder.glob(".*.partial"):
        partial.unlink(missing_ok=True)
    return lock
