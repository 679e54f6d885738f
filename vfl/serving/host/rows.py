"""The file from which all models of a host are sealed. A query's rows are saved as one."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from vfl.data.inputs import file_to_score
from vfl.data.queries import save_query
from vfl.errors import Error
from vfl.events import Log
from vfl.job.loading import dump_job
from vfl.job.schema import Job, Query
from vfl.launch.child import Order, Parent
from vfl.launch.supervisor import run_child
from vfl.run.loading import load_job
from vfl.serving.host.source import stamp_of
from vfl.storage import checksum
from vfl_datasets.errors import DataError
from vfl_datasets.parts import QUERY_SUFFIX

_SECONDS_TO_RETRY = 30
# A database quotes the cell that it cannot convert.
_QUOTED = re.compile(r'(?<=has failed: )([^"]*)".*"', re.DOTALL)


class SaveQuery(Order, frozen=True):
    """It has a process of its own, so lookups go on and its memory is returned."""

    key: str
    path: Path

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        query = getattr(load_job(self.job).parties[self.name], self.key)
        save_query(query, self.path, f"parties.{self.name}.{self.key}")
        return {}


class RowsToSeal:
    def __init__(self, job: Job, name: str, scratch: Path, accept_changes: bool, log: Log) -> None:
        spec, self._name, self._log = job.parties[name], name, log
        key = "data" if spec.predict is None else "predict"
        self._order: SaveQuery | None = None
        source = getattr(spec, key)
        named = source.without_secrets().model_dump_json() if isinstance(source, Query) else source
        self.origin = checksum({"source": str(named)})
        if isinstance(source, Query):
            path = scratch / f"parties.{name}.{key}{QUERY_SUFFIX}"
            self._order = SaveQuery(job=dump_job(job), name=name, key=key, path=path)
            job = job.with_parties(job.parties | {name: spec.model_copy(update={key: path})})
        # With that file in the query's place.
        self.job = job
        # Why the query has left no file.
        self.failure: Error | None = None
        self._users, self._turn = 0, asyncio.Lock()
        # That of the file which --accept-changes is about: the first that there is.
        self.accepted_stamp: str | None = None
        self._accepts = accept_changes
        if self._order is None:
            self._note_the_first()

    def _stamp(self) -> str | None:
        with suppress(DataError):
            return stamp_of(file_to_score(self._name, self.job.parties[self._name]))
        return None

    def stamp(self) -> str | None:
        """None for a query, which has no news unless it is run."""
        return self._stamp() if self._order is None else None

    def _note_the_first(self) -> None:
        if self._accepts:
            self._accepts, self.accepted_stamp = False, self._stamp()

    async def _save(self, order: SaveQuery) -> Error | None:
        try:
            await run_child(order, self._log.emit)
        except Error as error:
            self.failure = None if order.path.exists() else error
            return error
        self.failure = None
        self._note_the_first()
        return None

    @asynccontextmanager
    async def at_hand(self) -> AsyncIterator[None]:
        """A query runs for the first model, and its rows are deleted after the last."""
        self._users += 1
        try:
            async with self._turn:
                if self._order is not None and not self._order.path.exists():
                    await self._save(self._order)
            yield
        finally:
            self._users -= 1
            if self._order is not None and not self._users:
                self._order.path.unlink(missing_ok=True)

    def warn_of(self, failure: Error) -> None:
        self._log.warn(f"The last table goes on. {without_cells(failure)}")

    async def read_again(self) -> None:
        async with self._turn:
            if self._order is not None and self._users:
                if (failure := await self._save(self._order)) is not None:
                    self.warn_of(failure)
                else:
                    self._log.note("It has read its query again.")

    async def keep_trying(self) -> NoReturn:
        """For a database that was down at the start."""
        while True:
            await asyncio.sleep(_SECONDS_TO_RETRY)
            async with self._turn:
                if self._order is not None and self._users and self.failure is not None:
                    await self._save(self._order)


def without_cells(failure: Error) -> str:
    text, count = _QUOTED.subn(r'\1"…"', str(failure))
    return text + " vfl check shows all of it." * count
