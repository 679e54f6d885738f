"""Files that the party writes and its workers read. Dask can run a lost task again, but it cannot
bring back a value that was only handed to a worker.
"""

import itertools
import shutil
import stat
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.errors import InputError
from vfl.storage import FOLDER_MODE, create


class Spooled:
    """A file that lasts as long as this object does in the party's process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, path.unlink, missing_ok=True)


def read(path: Path) -> bytes | NDArray[Any]:
    return np.asarray(np.load(path, allow_pickle=False)) if path.suffix else path.read_bytes()


class Spool:
    def __init__(self, parent: Path | None, is_for_others: bool) -> None:
        """`is_for_others` is whether the workers are not the party's own processes."""
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="vfl-spool-", dir=parent))
            # Such a parent hands its group down, so that workers may run as another user in it.
            self._admits_group = bool(
                is_for_others and parent is not None and parent.stat().st_mode & stat.S_ISGID
            )
            self.folder.chmod(stat.S_ISGID | 0o750 if self._admits_group else FOLDER_MODE)
        except OSError as error:
            raise InputError(
                f"Cannot write to {parent or tempfile.gettempdir()}: {error.strerror}. Name "
                "another folder in `engine.spool`."
            ) from None
        self._numbers = itertools.count()

    def write(self, value: bytes | NDArray[Any]) -> Spooled:
        suffix = ".npy" if isinstance(value, np.ndarray) else ""
        spooled = Spooled(self.folder / f"{next(self._numbers)}{suffix}")
        with create(spooled.path) as file:
            if self._admits_group:
                spooled.path.chmod(0o640)
            if isinstance(value, np.ndarray):
                np.save(file, value, allow_pickle=False)
            else:
                file.write(value)
        return spooled

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
