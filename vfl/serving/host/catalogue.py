"""The models that a host may serve. A path names one, or holds many under their runs' ids.

A model that a path names is sealed at once. Of a folder of runs, only what the guest asks for is
sealed, since each table counts against `max_exposure`.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.model.parts import ModelPart, find_part
from vfl.role.protocol import Protocol
from vfl.run.trained import open_part
from vfl.terms.lookups import serving_folder
from vfl.transport.greeting import is_run


class KeptModel(NamedTuple):
    part: ModelPart
    protocol: Protocol
    # Its model.json, and what that held.
    path: Path
    text: str
    # Where its tables go, and where they would without --out.
    folder: Path
    beside: Path
    # Whether it lies under its run's id, among others.
    is_one_of_many: bool


class Catalogue:
    def __init__(
        self, job: Job, name: str, paths: Sequence[Path], out: Path | None, stands_by: bool
    ) -> None:
        """The folder of a host that `stands_by` may still be empty."""
        self._job, self._name, self._out = job, name, out
        self._collections = [each for each in paths if stands_by or self._holds_runs(each)]
        # The run to which each of the other paths led when it was last read.
        self._named = dict.fromkeys((each for each in paths if each not in self._collections), "")
        # Those to which they have ever led, so that the guest can go back.
        self._seen: dict[str, KeptModel] = {}
        for path in self._named:
            self._read_named(path)

    def _holds_runs(self, path: Path) -> bool:
        runs = (each.parents[1].name for each in path.glob(f"*/{self._name}/model.json"))
        return not (path / self._name / "model.json").exists() and any(map(is_run, runs))

    def _open(self, path: Path, is_one_of_many: bool) -> KeptModel:
        file = find_part(path, self._name)
        # A link may be turned to another model at any time.
        own = file.parent.resolve()
        part, protocol = open_part(self._job, self._name, own)
        text = (file := own / file.name).read_text("utf-8-sig")
        if json.loads(text)["run"] != part.run:
            raise InputError(f"{file} changed while it was read. Try again.")
        folders = (serving_folder(self._name, own, out).absolute() for out in (self._out, None))
        return KeptModel(part, protocol, file, text, next(folders), next(folders), is_one_of_many)

    def _read_named(self, path: Path) -> str:
        model = self._open(path, is_one_of_many=False)
        self._seen[model.part.run], self._named[path] = model, model.part.run
        return model.part.run

    def read_again(self, warn: Callable[[str], None]) -> None:
        for path in self._named:
            try:
                self._read_named(path)
            except (InputError, OSError) as error:
                warn(f"The models in use go on, since {path} cannot be opened. {error}")

    @property
    def named(self) -> set[str]:
        """Those that are sealed before the guest asks. A table counts against `max_exposure`."""
        return set(self._named.values())

    def folders(self) -> set[Path]:
        """Those in which its models may have tables."""
        found = {model.folder for model in self._seen.values()}
        for collection in self._collections:
            for file in collection.glob(f"*/{self._name}/model.json"):
                found.add(serving_folder(self._name, file.parent, self._out))
        return found

    def _among_many(self, run: str) -> Path | None:
        folders = (each / run for each in self._collections if is_run(run))
        return next((each for each in folders if (each / self._name / "model.json").exists()), None)

    def has(self, run: str) -> bool:
        return run in self._seen or self._among_many(run) is not None

    def find(self, run: str) -> KeptModel | None:
        """Raises if the model is there, and cannot be opened."""
        if run in self.named or (run in self._seen and self._seen[run].path.exists()):
            return self._seen[run]
        if (folder := self._among_many(run)) is not None:
            model = self._open(folder, is_one_of_many=True)
            if model.part.run != run:
                raise InputError(f"{folder} has the model of run {model.part.run}. Rename it.")
            return model
        for path in self._named:
            with suppress(InputError, OSError):
                if self._read_named(path) == run:
                    return self._seen[run]
        return None
