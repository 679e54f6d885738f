"""Private files that appear whole or not at all, their folders, and locks on them.

Whatever is made here is its owner's alone from the first moment, under any umask.
"""

import errno
import fcntl
import hashlib
import json
import os
import secrets
import stat
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

FILE_MODE, FOLDER_MODE = 0o600, 0o700


def _restore(target: Path | int, mode: int) -> None:
    """A umask such as 0177 takes rights from the owner too."""
    if stat.S_IMODE(os.stat(target).st_mode) & mode != mode:
        os.chmod(target, mode)


def create_folder(folder: Path) -> None:
    """A new one, whose parent exists."""
    folder.mkdir(FOLDER_MODE)
    _restore(folder, FOLDER_MODE)


def make_folder(folder: Path) -> None:
    """With its missing parents. A folder that exists keeps its mode."""
    missing = takewhile(lambda each: not each.is_dir(), (folder, *folder.parents))
    for each in reversed(list(missing)):
        try:
            create_folder(each)
        except FileExistsError:
            # Another party may have been quicker.
            if not each.is_dir():
                raise


def open_privately(path: str | Path, flags: int) -> int:
    descriptor = os.open(path, flags, FILE_MODE)
    _restore(descriptor, FILE_MODE)
    return descriptor


def create(path: Path) -> BinaryIO:
    """A new file, open for writing."""
    return open(path, "xb", opener=open_privately)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, which is removed with all that is in it."""
    with tempfile.TemporaryDirectory(prefix="vfl-") as folder:
        _restore(Path(folder), FOLDER_MODE)
        yield Path(folder)


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Writes beside `path`, and renames."""
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with create(partial) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def append(path: Path, data: bytes) -> None:
    """To a file that exists, which keeps its mode."""
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "wb") as file:
            file.write(data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _lock(descriptor: int, operation: int) -> bool:
    """Tells whether there are locks. Some file systems of clusters have none."""
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return False
    return True


def lock_while_open(descriptor: int) -> None:
    _lock(descriptor, fcntl.LOCK_EX)


def is_locked(path: Path) -> bool:
    """Without locks, any file that is there might be."""
    try:
        with path.open("rb") as file:
            return not _lock(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


class FolderLock:
    """Within `with`, no other holder of one for this folder is. It is quick to take again."""

    def __init__(self, folder: Path) -> None:
        self._descriptor = os.open(folder, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def __enter__(self) -> None:
        self._set(fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        self._set(fcntl.LOCK_UN)

    def _set(self, operation: int) -> None:
        # NFS has no such lock on what is only open for reading.
        with suppress(OSError):
            fcntl.flock(self._descriptor, operation)


@contextmanager
def in_turn(path: Path) -> Iterator[None]:
    """Waits until nobody else is within it. The lock's file stays."""
    with open(path, "ab", opener=open_privately) as file:
        lock_while_open(file.fileno())
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Raises BlockingIOError while another holds the lock.

    The system frees it when the process ends, so the file that a killed one leaves is no obstacle.
    """
    while True:
        with open(path, "ab", opener=open_privately) as file:
            _lock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file since it was opened.
            if _is_at(file, path):
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False, ensure_ascii=False) + "\n")


def hash_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
