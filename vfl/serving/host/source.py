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


def stamp_of(path: Path) -> str:
    """It changes whenever the file is written or replaced, and takes no reading."""
    with explaining(path):
        states = [(str(part), part.stat()) for part in list_parts(path)]
    marks = [(name, each.st_ino, each.st_size, each.st_ctime_ns) for name, each in states]
    return hashlib.sha256(json.dumps(marks).encode()).hexdigest()


class Source:
    def __init__(self, name: str, spec: PartySpec, run: str) -> None:
        self.path = file_to_score(name, spec)
        self._settings = [VERSION, run, spec.model_dump(mode="json", include=_KEYS)]
        self.stamp = self._last_stamp = stamp_of(self.path)
        # Of all that goes into the answers.
        self.digest = self._digest()

    def _digest(self) -> str:
        with explaining(self.path):
            parts = [
                (str(part.relative_to(self.path)), hash_of(part)) for part in list_parts(self.path)
            ]
        return hashlib.sha256(json.dumps([self._settings, parts]).encode()).hexdigest()

    def look(self) -> bool:
        """Takes in a change, once the file is as at the last look, and tells if there was one."""
        before, self._last_stamp = self._last_stamp, stamp_of(self.path)
        if self._last_stamp == self.stamp or self._last_stamp != before:
            return False
        self.digest, self.stamp = self._digest(), self._last_stamp
        return True
