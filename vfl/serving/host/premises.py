"""What all models of a serving host share."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vfl.events import Event, Log, escaped
from vfl.job.schema import Job
from vfl.serving.folder import Folders
from vfl.serving.host import keys
from vfl.serving.host.budget import Budget
from vfl.serving.host.catalogue import Catalogue
from vfl.serving.host.keys import TableKey
from vfl.serving.host.rows import RowsToSeal
from vfl.serving.table import model_of
from vfl.storage import write_text


class GoodFile(NamedTuple):
    """That of the table in use. No model goes back behind it, and a new model is held to it."""

    run: str | None
    key: TableKey

    @classmethod
    def stored_in(cls, folders: Iterable[Path], origin: str) -> "GoodFile | None":
        if (newest := keys.newest_key(folders, origin)) is None:
            return None
        folder, key = newest
        return cls(model_of(folder, key.table), key)


@dataclass
class Premises:
    job: Job
    name: str
    log: Log
    # Only then does it keep a ledger, and have terms.
    is_alone: bool
    catalogue: Catalogue
    rows: RowsToSeal
    good_file: GoodFile | None
    # The table whose key was last written or marked.
    newest: str | None = None
    budget: Budget = field(default_factory=Budget)
    folders: Folders = field(default_factory=Folders)
    # One model at a time seals, or tidies a folder. So the memory is that of one.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    # By folder and model.
    _remarks: dict[Path, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(dict))

    def write_remarks(self, folder: Path, run: str, said: list[Event]) -> Path:
        """What reading the file has said may quote cells, so it stays out of the service's log."""
        texts = (each for event in said for each in event.items() if isinstance(each[1], str))
        entries = (escaped(f"{kind}: {text}") for kind, text in texts)
        path, remarks = folder / "sealing.log", self._remarks[folder]
        # A line feed in a name must not start an entry.
        remarks[run] = [each.replace("\n", "\\n") + "\n" for each in entries]
        lines = (
            f"model {model}, {line}" if len(remarks) > 1 else line
            for model, own in remarks.items()
            for line in own
        )
        try:
            write_text(path, "".join(lines))
        except OSError as error:
            self.log.warn(f"Cannot write {path}: {error.strerror}.")
        if any("warning" in event for event in said):
            self.log.warn(f"Reading its file gave warnings. They are in {path}.")
        return path
