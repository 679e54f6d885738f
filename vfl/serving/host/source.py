"""The file that a host seals, and whether it has changed."""

import hashlib
import json
from pathlib import Path

from vfl.data.inputs import file_to_score
from vfl.job.schema import PartySpec
from vfl.serving.table import hash_of
from vfl.version import VERSION
from vfl_datasets.errors import explaining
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
        self._settings = [VERSION, run, spec.model_dump(mode="json", include=_KEYS)]
        # The hashes of all but the file that goes into the answers, and of all with the file.
        self.settings = self.digest = _hash(self._settings)
        self.stamp = self._last_stamp = ""

    def read(self) -> None:
        stamp = stamp_of(self.path)
        self.digest, self.stamp, self._last_stamp = self._digest(), stamp, stamp

    def _digest(self) -> str:
        with explaining(self.path):
            parts = [
                (str(part.relative_to(self.path)), hash_of(part)) for part in list_parts(self.path)
            ]
        return _hash([self._settings, parts])

    def look(self) -> bool:
        """Takes in a change, once the file is as at the last look, and tells if there was one."""
        before, self._last_stamp = self._last_stamp, stamp_of(self.path)
        if self._last_stamp == self.stamp or self._last_stamp != before:
            return False
        self.digest, self.stamp = self._digest(), self._last_stamp
        return True
