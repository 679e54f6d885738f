"""One model at a host: its tables, and a line to each replica of the guest that wants it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NoReturn

from vfl.errors import Error, RefusalError, as_error
from vfl.run.consent import refusal_to_score, refuses_to_score
from vfl.serving.folder import InUseError
from vfl.serving.host.catalogue import KeptModel
from vfl.serving.host.premises import Premises
from vfl.serving.host.replies import Replies
from vfl.serving.host.store import TableStore
from vfl.serving.record import ServiceRecord, ending, opening_facts
from vfl.serving.tasks import until, until_one_ends
from vfl.terms.lookups import (
    begin_tally_beside_tables,
    budget_of,
    tally_beside_ledger,
    tally_beside_tables,
)
from vfl.terms.tally import Tally
from vfl.transport.line_client import Follower, LineClient, TurnedAwayError
from vfl_datasets.errors import DataError


def require_welcome(replicas: Sequence[Follower]) -> None:
    """One replica that turns the host away must not take it from the others."""
    refusals = [each.refusal for each in replicas if each.refusal is not None]
    if len(refusals) == len(replicas) and not replicas[0].route.endpoint.stands_by:
        raise TurnedAwayError(str(refusals[0]))


class HostedModel:
    def __init__(self, host: Premises, run: str, replicas: Sequence[Follower]) -> None:
        self._host, self._run, self._replicas = host, run, replicas
        self._records: dict[Follower, ServiceRecord] = {}

    def _is_wanted_by(self, replica: Follower) -> bool:
        return self._run in (replica.wanted or ())

    def _line_to(self, replica: Follower) -> LineClient:
        record = self._records.get(replica)
        record = record if record is not None and record.can_write else None
        return LineClient(replica.route, self._host.log, self._run, record)

    @asynccontextmanager
    async def _recorded(self, folder: Path | None) -> AsyncIterator[None]:
        """Within it each replica has an entry. Those that wait for the model hear of a failure."""
        host, self._records = self._host, {}
        facts = opening_facts(host.job, host.name, self._run, folder)
        async with AsyncExitStack() as entries:
            try:
                for replica in self._replicas if host.is_alone else ():
                    record = ServiceRecord(host.job.state_of(host.name), facts, host.job.guest)
                    self._records[replica] = record
                    await entries.enter_async_context(ending(record))
                    await record.open()
                yield
            except (TurnedAwayError, InUseError):
                raise
            except (Error, DataError, OSError) as cause:
                try:
                    await self._tell(as_error(cause))
                finally:
                    # A service that is told to stop meanwhile has still refused.
                    await entries.__aexit__(type(cause), cause, None)
                raise

    async def _tell(self, error: Error) -> None:
        """A refusal also waits a while for replicas that have not been heard."""
        failures = (record.failure for record in self._records.values())
        is_patient = isinstance(error, RefusalError) or error in failures

        def may_want(replica: Follower) -> bool:
            return self._is_wanted_by(replica) or (is_patient and replica.wanted is None)

        async def tell(replica: Follower) -> None:
            refusing = self._line_to(replica).refuse(error)
            await until_one_ends(refusing, until(lambda: not may_want(replica)))

        told = list(filter(may_want, self._replicas))
        if told and is_patient:
            guest = self._host.job.guest
            self._host.log.note(f"It cannot take part, and tries to tell {guest} why: {error}")
        await asyncio.gather(*map(tell, told))

    def wanted_by(self) -> set[Follower]:
        return set(filter(self._is_wanted_by, self._replicas))

    async def refuse(self, error: Error) -> NoReturn:
        """For a model that cannot be opened."""
        async with self._recorded(None):
            raise error

    async def _open_tally(self, model: KeptModel) -> Tally:
        if not self._records:
            self._host.budget.join(model.folder, tally := tally_beside_tables(model.folder))
            return tally
        begin_tally_beside_tables(model.folder)
        guest, folders = self._host.job.guest, (model.folder, model.beside)
        first = next(iter(self._records.values()))
        tally = await first.open_count(lambda own: tally_beside_ledger(own, guest, folders))
        for record in self._records.values():
            await record.begin_lookups()
        return tally

    async def serve(self, model: KeptModel) -> None:
        """It ends only by an error."""
        host = self._host
        async with self._recorded(model.folder):
            if refuses_to_score(host.job, host.name, model.protocol):
                raise refusal_to_score(host.job, host.name, model.protocol)
            with host.folders.claim(model.folder):
                tally = await self._open_tally(model)
                async with host.rows.at_hand():
                    await self._answer(model, tally)

    async def _answer(self, model: KeptModel, tally: Tally) -> None:
        host, records = self._host, list(self._records.values())
        store = TableStore(host, model)
        await store.take_stock(await records[0].tables() if records else None)
        budget = budget_of(host.job, host.name, model.part, host.is_alone)
        limit = "and `max_lookups` sets no limit" if budget is None else f"of at most {budget:,}"
        answered = f"It has answered {tally.today:,} lookups today"
        host.log.note(f"{answered}, {limit}, for model {self._run}.")
        await until_one_ends(
            *(self._keep_line(each, store, tally, budget) for each in self._replicas),
            self._watch(model),
            store.keep_up(),
            tally.keep_synced(host.log),
            *(record.keep_up() for record in records),
        )

    async def _keep_line(
        self, replica: Follower, store: TableStore, tally: Tally, budget: int | None
    ) -> NoReturn:
        host, record = self._host, self._records.get(replica)
        replies = Replies(host, replica.route.address, store, tally, budget, record)
        while True:
            await until(lambda: self._is_wanted_by(replica))
            await until_one_ends(
                self._line_to(replica).keep_replying(replies),
                until(lambda: not self._is_wanted_by(replica)),
            )
            store.forget(replica.route.address)

    async def _watch(self, model: KeptModel) -> NoReturn:
        while not model.is_one_of_many or model.path.exists():
            require_welcome(self._replicas)
            await asyncio.sleep(0.25)
        raise RefusalError(f"{self._host.name} has withdrawn its part of the model {self._run}.")
