"""Runs a host. It follows the guest's replicas, and serves each model that one of them wants."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

from pydantic import BaseModel

from vfl.errors import Error, InputError, RefusalError, as_error
from vfl.events import Log
from vfl.job.schema import Job
from vfl.launch.hangups import Hangups
from vfl.run.trained import of_different_runs
from vfl.serving.host.catalogue import Catalogue, KeptModel
from vfl.serving.host.model import HostedModel, require_welcome
from vfl.serving.host.premises import GoodFile, Premises
from vfl.serving.host.rows import RowsToSeal, without_cells
from vfl.serving.host.store import SealingError
from vfl.serving.record import table_folders
from vfl.serving.tasks import each_hangup, end, until_one_ends
from vfl.storage import scratch_folder
from vfl.transport.keyring import Keyring
from vfl.transport.line_client import Follower, Route, TurnedAwayError
from vfl.transport.topology import endpoint_of
from vfl_datasets.errors import DataError

_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_BETWEEN_SEARCHES = 1
# Before a model that has failed is tried again. Each try leaves an entry in the ledgers.
_FIRST_PAUSE, _LONGEST_PAUSE = 10, 3600


class HostOptions(BaseModel, frozen=True):
    models: list[Path]
    out: Path | None
    # Those of the guest's replicas.
    addresses: list[str]
    accept_changes: bool = False
    # Only a host that is alone keeps a ledger, and has terms.
    is_alone: bool = True
    # It then serves nothing until it is asked, and no model can end it.
    stands_by: bool = False


class _LackError(RefusalError):
    """The guest wants a model of which the host has no part."""


class _Rest(NamedTuple):
    """Of a model that has failed. It lasts even if the guest leaves the model and comes back."""

    error: Error
    seconds: float
    end: float
    # SIGHUP and a new file end it sooner.
    hangups: int
    stamp: str | None


class _Models:
    def __init__(self, host: Premises, replicas: Sequence[Follower], hangups: Hangups) -> None:
        self._host, self._replicas, self._hangups = host, replicas, hangups
        self._tasks: dict[str, asyncio.Task[NoReturn]] = {}
        # Of the models that wait for another try.
        self._failures: dict[str, Error] = {}
        self._rests: dict[str, _Rest] = {}
        self._has_had_a_wanted_one = False

    def _wanted(self) -> set[str]:
        return {run for replica in self._replicas for run in replica.wanted or ()}

    async def keep_up(self) -> NoReturn:
        try:
            while True:
                due = self._host.catalogue.named | self._wanted()
                for run in sorted(due - self._tasks.keys()):
                    self._tasks[run] = asyncio.ensure_future(self._keep(run))
                for task in self._tasks.values():
                    if task.done():
                        task.result()
                for run in self._tasks.keys() - due:
                    await end(self._tasks.pop(run))
                    if not self._host.catalogue.has(run):
                        self._rests.pop(run, None)
                    if self._failures.pop(run, None) is None:
                        self._host.log.note(f"The model {run} is no longer in use.")
                self._require_a_purpose()
                if self._failures.keys() == self._tasks.keys():
                    require_welcome(self._replicas)
                await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        finally:
            await asyncio.gather(*map(end, self._tasks.values()))

    def _require_a_purpose(self) -> None:
        """A service stops once every model has failed, or if it was started with the wrong one."""
        if self._replicas[0].route.endpoint.stands_by:
            return
        wanted, failures = self._wanted(), self._failures
        self._has_had_a_wanted_one |= any(map(self._host.catalogue.has, wanted))
        lacking = {run for run, error in failures.items() if isinstance(error, _LackError)}
        if failures.keys() == self._tasks.keys() and failures.keys() - lacking:
            raise failures[min(failures.keys() - lacking)]
        has_heard_all = all(replica.wanted for replica in self._replicas)
        if has_heard_all and wanted <= lacking and not self._has_had_a_wanted_one:
            raise failures[min(wanted)]

    async def _find(self, run: str) -> KeptModel | Error:
        host = self._host
        try:
            model = await asyncio.to_thread(host.catalogue.find, run)
        except (InputError, OSError) as cause:
            return as_error(cause)
        return model or _LackError(
            f"{host.name} has no part of the model {run}. "
            f"{of_different_runs(host.job.guest, host.name)}"
        )

    async def _keep(self, run: str) -> NoReturn:
        hosted, told = HostedModel(self._host, run, self._replicas), set[Follower]()
        while True:
            if (rest := self._rests.get(run)) is not None:
                await self._wait_out(run, rest, hosted, told)
            hangups, stamp = self._hangups.count, self._host.rows.stamp()
            try:
                found = await self._find(run)
                await (hosted.refuse(found) if isinstance(found, Error) else hosted.serve(found))
            except TurnedAwayError:
                raise
            except (Error, DataError, OSError) as cause:
                self._failures[run] = error = as_error(cause)
            self._require_a_purpose()
            self._host.log.warn(f"It cannot serve the model {run}. {self._for_the_log(error)}")
            seconds = _FIRST_PAUSE if rest is None else min(2 * rest.seconds, _LONGEST_PAUSE)
            self._rests[run] = _Rest(error, seconds, time.monotonic() + seconds, hangups, stamp)
            told = hosted.wanted_by()

    async def _is_over(self, run: str, rest: _Rest) -> bool:
        if isinstance(rest.error, _LackError):
            return not isinstance(await self._find(run), _LackError)
        has_news = self._hangups.is_past(rest.hangups) or self._host.rows.stamp() != rest.stamp
        return has_news or time.monotonic() >= rest.end

    async def _wait_out(
        self, run: str, rest: _Rest, hosted: HostedModel, told: set[Follower]
    ) -> None:
        """Meanwhile each replica that asks for the model hears why it cannot have it."""
        self._failures[run] = rest.error
        while not await self._is_over(run, rest):
            if (asking := hosted.wanted_by()) - told:
                with suppress(Error):
                    await hosted.refuse(rest.error)
            told = asking
            await asyncio.sleep(_SECONDS_BETWEEN_SEARCHES)
        del self._failures[run]

    def _for_the_log(self, error: Error) -> str:
        if isinstance(error, SealingError):
            return error.without_cells
        return without_cells(error) if error is self._host.rows.failure else str(error)


async def _read_again(host: Premises, hangups: Hangups) -> None:
    async for _ in each_hangup(hangups):
        await asyncio.to_thread(host.catalogue.read_again, host.log.warn)
        await host.rows.read_again()


async def serve_as_host(
    job: Job, name: str, options: HostOptions, keyring: Keyring | None, log: Log, hangups: Hangups
) -> None:
    catalogue = Catalogue(job, name, options.models, options.out, options.stands_by)
    endpoint = replace(endpoint_of(job, name), stands_by=options.stands_by)
    replicas = [Follower(Route(endpoint, keyring, job.guest, at), log) for at in options.addresses]
    with scratch_folder() as scratch:
        rows = RowsToSeal(job, name, scratch, options.accept_changes, log)
        folders = catalogue.folders()
        if options.is_alone:
            folders |= await asyncio.to_thread(table_folders, job.state_of(name), job.guest)
        good_file = GoodFile.stored_in(folders, rows.origin)
        host = Premises(rows.job, name, log, options.is_alone, catalogue, rows, good_file)
        await until_one_ends(
            _Models(host, replicas, hangups).keep_up(),
            _read_again(host, hangups),
            rows.keep_trying(),
            *(replica.keep_following() for replica in replicas),
            *([keyring.keep_up()] if keyring else []),
        )
