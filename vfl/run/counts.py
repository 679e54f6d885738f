"""A party's time and bytes up to each checkpoint, so that a resumed run's report has them all."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from vfl.results import Measurements
from vfl.storage import append, atomic
from vfl.transport.meter import Meter

FORMAT = 1


class _Lap(Measurements):
    format: Literal[1]
    # The rounds that were done at its end.
    done: int


class Counts:
    """A file with a line for each round, of what was measured since the line before."""

    def __init__(self, folder: Path, meter: Meter, rounds_done: int) -> None:
        """Gives the meter the rounds that are done. A later one is done, and counted, anew."""
        self._path, self._meter = folder / "counts.jsonl", meter
        self._kept: list[str] | None = []
        if not (rounds_done and self._path.exists()):
            return
        for line in self._path.read_text(errors="replace").splitlines():
            # A power cut may have torn it.
            with suppress(ValueError):
                if (lap := _Lap.model_validate_json(line)).done <= rounds_done:
                    meter.add_earlier(lap)
                    self._kept.append(f"{line}\n")

    def save(self, rounds_done: int) -> None:
        line = json.dumps({"format": FORMAT, "done": rounds_done, **self._meter.lap()}) + "\n"
        if self._kept is None:
            append(self._path, line.encode())
        else:
            with atomic(self._path, durable=False) as file:
                file.write("".join([*self._kept, line]).encode())
            self._kept = None
