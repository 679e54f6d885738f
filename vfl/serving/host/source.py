"""The file that a host seals, and whether it or the host's `exclude` has changed."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from vfl.data.inputs import file_to_score
from vfl.job.schema import PartySpec
from vfl.storage import hash_of
from vfl.version import VERSION
from vfl_datasets.errors import DataError, explaining
from vfl_datasets.parts import list_parts

# The party's keys that bear on its answers.
_KEYS = {
    *("id", "drop", "categorical", "disclose", "header", "delimiter", "decimal", "encoding"),
    *("sheet", "missing", "date_format", "percent"),
}


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def stamp_of(path: Path) -> str:
    """It changes whenever the file is written or replaced, and takes no reading."""
    with explaining(path):
        states = [(str(part), part.stat()) for part in list_parts(path)]
    marks = [(name, each.st_ino, each.st_size, each.st_ctime_ns) for name, each in states]
    return _hash(marks)


class Source:
    """Until its file has been read, it has the stamp and the digest of no file."""

    def __init__(self, name: str, spec: PartySpec, run: str) -> None:
        self.path = file_to_score(name, spec)
        self._exclude = spec.exclude
        # Where the key is not set, the hashes stay those that stored tables have.
        keys = _KEYS if spec.normalize is None else {*_KEYS, "normalize"}
        self._of_the_job = [VERSION, run, spec.model_dump(mode="json", include=keys)]
        # Hashes of all but the file that goes into the answers, of all with it, and of it alone.
        self.settings = self.digest = _hash(self._settings())
        self.file = _hash([])
        # Those of the file and of `exclude`.
        self._stamps = self._last_stamps = ("", "")

    @property
    def stamp(self) -> str:
        return self._stamps[0]

    def _settings(self) -> list[object]:
        if self._exclude is None:
            return [*self._of_the_job]
        with explaining(self._exclude):
            return [*self._of_the_job, hash_of(self._exclude)]

    def _stamps_now(self) -> tuple[str, str]:
        return stamp_of(self.path), "" if self._exclude is None else stamp_of(self._exclude)

    def has_moved_on(self) -> bool:
        return self._stamps_now() != self._stamps

    def read(self) -> None:
        self._take_in(self._stamps_now())

    def _take_in(self, stamps: tuple[str, str]) -> None:
        settings = self._settings()
        with explaining(self.path):
            parts = [
                (str(part.relative_to(self.path)), hash_of(part)) for part in list_parts(self.path)
            ]
        self.settings, self.digest = _hash(settings), _hash([settings, parts])
        self.file, self._stamps, self._last_stamps = _hash(parts), stamps, stamps

    def read_exclude(self) -> None:
        """While the file is missing. A list that is missing too changes nothing."""
        with suppress(DataError):
            self.settings = _hash(self._settings())

    def look(self) -> bool:
        """Takes in a change, once the file is as at the last look, and tells if there was one."""
        before, self._last_stamps = self._last_stamps, self._stamps_now()
        if self._last_stamps == self._stamps or self._last_stamps != before:
            return False
        self._take_in(self._last_stamps)
        return True
