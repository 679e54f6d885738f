"""ledger.jsonl: lines that are only appended, each with the SHA-256 of the one before.

`ledger.end` has the number of lines and the hash of the last, so that a lost end shows. It is
written after its line, and so may lag behind.
"""

import hashlib
import json
import os
import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

from pydantic import BaseModel, NonNegativeInt, ValidationError

from vfl.errors import InputError, RefusalError, RunError
from vfl.ledger.lines import FORMAT, Facts, Line
from vfl.storage import in_turn, make_folder, open_privately, write_json

# What the first line has in place of a hash.
_NOTHING = "0" * 64
# No party has one of these folders without a ledger.
RUNNING, _TOLD = "running", "told"


class DamagedStateError(RefusalError):
    def __init__(self, folder: Path, fault: str) -> None:
        super().__init__(
            f"{fault} Restore {folder} from a copy. To start anew, move that folder away and keep "
            "it for an auditor. Budgets and exposure then count from nothing, and the peers' "
            "ledgers show the gap.",
            public="it refuses to answer, since its ledger or the record beside it is damaged.",
        )


class _End(BaseModel, defer_build=True):
    lines: NonNegativeInt
    sha256: str


def today() -> str:
    """What a line's `time` starts with. Days are those of UTC."""
    return datetime.now(timezone.utc).date().isoformat()


class Ledger:
    """Several processes of a party may write to it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / "ledger.jsonl"
        self._end = folder / "ledger.end"
        self.lines: list[Line] = []
        self.hashes: list[str] = []
        # The entries that have an outcome.
        self.ended: set[int] = set()
        self._size, self._threads, self._is_held = 0, threading.RLock(), False

    def _damaged(self, fault: str) -> DamagedStateError:
        return DamagedStateError(self.folder, f"The ledger {self.path} {fault}.")

    def _read_end(self) -> _End:
        try:
            return _End.model_validate_json(self._end.read_bytes())
        except ValidationError:
            raise self._damaged(f"has a damaged {self._end.name}") from None
        except FileNotFoundError:
            others = self.path, self.folder / RUNNING, self.folder / _TOLD
            if self.lines or any(each.exists() for each in others):
                raise self._damaged(f"has lost its {self._end.name}") from None
            return _End(lines=0, sha256=_NOTHING)

    def _read_rest(self) -> bytes:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            if (more := os.fstat(file.fileno()).st_size - self._size) >= 0:
                file.seek(self._size)
                return file.read(more)
        if self._size:
            raise self._damaged("has lost its end")
        return b""

    def _take(self, text: bytes) -> None:
        number = len(self.lines) + 1
        try:
            line = Line.model_validate_json(text)
        except ValidationError:
            raise self._damaged(f"has a line {number} that this release cannot read") from None
        if line.previous != self.head:
            raise self._damaged(
                f"is broken at line {number}, which does not follow from the one before"
            )
        if line.format > FORMAT:
            raise self._damaged(f"has format {line.format} in line {number}, of a later release")
        if line.entry in self.ended:
            raise self._damaged(f"has a line {number} that adds to an entry which had ended")
        if line.outcome:
            self.ended.add(line.entry)
        self.lines.append(line)
        self.hashes.append(hashlib.sha256(text).hexdigest())
        self._size += len(text) + 1

    @property
    def head(self) -> str:
        return self.hashes[-1] if self.hashes else _NOTHING

    def read(self) -> None:
        """Takes in the lines that are new to it, as far as they are sound. It writes nothing."""
        end = self._read_end()
        # A line without its line feed was torn by a crash, and so nothing has relied on it.
        for text in self._read_rest().split(b"\n")[:-1]:
            self._take(text)
        if end.lines > len(self.lines):
            raise self._damaged(f"has lost its end: {len(self.lines)} of {end.lines} lines remain")
        if end.sha256 != (self.hashes[end.lines - 1] if end.lines else _NOTHING):
            raise self._damaged(f"is broken at line {end.lines}, which is not as it was written")

    def told_path(self, name: str) -> Path:
        """That of a file whose SHA-256 a line has under `told`."""
        return self.folder / _TOLD / f"{name}.npz"

    def read_told(self, name: str) -> bytes:
        path = self.told_path(name)
        data = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(data).hexdigest() != name:
            raise DamagedStateError(self.folder, f"{path} is damaged or missing.")
        return data

    def explained(self, error: OSError) -> InputError:
        """Gives the cause and the cure for whatever fails in the folder."""
        return InputError(
            f"Cannot keep the ledger in {self.folder}: {error.strerror}. Make room there, or set "
            "this party's `state` to a folder that can be written and that lasts.",
            public="it cannot write its ledger, and sends nothing unrecorded.",
        )

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.explained(error) from None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Within it the lines are up to date, and nobody else appends."""
        with self._threads, self.explaining():
            if self._is_held:
                yield
                return
            make_folder(self.folder)
            with in_turn(self.folder / "ledger.lock"):
                self.read()
                if not self._end.exists():
                    self._write_end()
                self._is_held = True
                try:
                    yield
                finally:
                    self._is_held = False

    def require_writable(self) -> None:
        """It makes nothing."""
        nearest = next(each for each in (self.folder, *self.folder.parents) if each.exists())
        with self.explaining(), tempfile.TemporaryFile(dir=nearest):
            pass

    def _write_end(self) -> None:
        write_json(self._end, {"format": FORMAT, "lines": len(self.lines), "sha256": self.head})

    def append(self, entry: int, facts: Facts) -> str:
        """Returns the line's hash, once the line is on the disk."""
        with self.held():
            if entry in self.ended:
                raise RunError(f"Another process has ended this run's entry in {self.path}.")
            time = datetime.now(timezone.utc).isoformat(timespec="seconds")
            content = {"format": FORMAT, "entry": entry, "time": time, **facts.as_json()}
            content |= {"salt": secrets.token_hex(16), "previous": self.head}
            text = json.dumps(content, ensure_ascii=False).encode(errors="replace")
            with open(self.path, "ab", opener=open_privately) as file:
                file.truncate(self._size)
                file.write(text + b"\n")
                file.flush()
                os.fsync(file.fileno())
            self._take(text)
            self._write_end()
            return self.head
