"""Hands out a host's table, and answers blinded lookups within its budget."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import fastahe
from fastahe import curve
from vfl.errors import Error, RefusalError
from vfl.events import Log
from vfl.job.schema import Job
from vfl.launch.child import Order, Parent
from vfl.run.consent import refusal_to_score, refuses_to_score
from vfl.run.loading import load_job
from vfl.run.trained import open_part
from vfl.serving import messages
from vfl.serving.folder import claim_folder
from vfl.serving.host.store import TableStore
from vfl.serving.messages import MODEL_RUN, Fetch, Lookup, Poll, Status, pack, unpack
from vfl.serving.record import ServiceRecord, ending, opening_facts
from vfl.serving.table import path_of
from vfl.serving.tasks import run_until_stopped, until_one_ends
from vfl.terms.lookups import (
    begin_tally_beside_tables,
    budget_of,
    serving_folder,
    tally_beside_ledger,
    tally_beside_tables,
)
from vfl.terms.tally import Tally
from vfl.transport.credentials import Credentials
from vfl.transport.frames import PART_BYTES, MalformedError, Packet
from vfl.transport.lines import LineClient
from vfl.transport.topology import endpoint_of


class Replies:
    def __init__(
        self,
        name: str,
        store: TableStore,
        tally: Tally,
        budget: int | None,
        log: Log,
        record: ServiceRecord | None,
    ) -> None:
        self._store, self._tally, self._budget, self._log = store, tally, budget, log
        self._record, self._has_refused = record, False
        self._spent = RefusalError(
            f"{name} has too few lookups left today, under its `max_lookups`."
        )

    def __call__(self, request: Packet) -> Packet:
        match request.name:
            case messages.LOOKUP.name:
                return self._look_up(unpack(messages.LOOKUP, request))
            case messages.FETCH.name:
                return self._fetch(unpack(messages.FETCH, request))
            case _:
                return self._status(unpack(messages.POLL, request))

    def _left(self) -> int | None:
        return None if self._budget is None else max(0, self._budget - self._tally.today)

    def _note_spent(self) -> None:
        if self._record is not None:
            self._record.note_spent_budget(self._spent)

    def _status(self, poll: Poll) -> Packet:
        self._store.note_poll(poll)
        status = Status(self._store.mask_key, self._store.offers(), self._left())
        # A guest that hears this asks no more, and so is never refused.
        if status.lookups_left == 0:
            self._note_spent()
        return pack(messages.STATUS, status)

    def _fetch(self, fetch: Fetch) -> Packet:
        key, piece = self._store.tables.get(fetch.table), b""
        if key is not None and fetch.start < key.size:
            with suppress(OSError), path_of(self._store.folder, key.table).open("rb") as file:
                file.seek(fetch.start)
                piece = file.read(min(PART_BYTES, key.size - fetch.start))
            if not piece:
                self._store.doubt(key.table)
        return pack(messages.PIECE, piece) if piece else pack(messages.REFUSAL, "table")

    def _look_up(self, lookup: Lookup) -> Packet:
        count, rest = divmod(len(lookup.points), curve.POINT_BYTES)
        if rest or not count:
            raise MalformedError("a lookup holds no whole points")
        if (key := self._store.tables.get(lookup.table)) is None:
            return pack(messages.REFUSAL, "table")
        if not self._tally.add(count, self._budget):
            if not self._has_refused:
                left = self._left()
                self._log.warn(
                    f"Refused {count:,} lookups, as `max_lookups` leaves {left:,} today."
                )
            self._has_refused = True
            self._note_spent()
            return pack(messages.REFUSAL, "budget")
        if self._left() == 0:
            self._log.warn("Today's `max_lookups` are spent. The count starts anew at 00:00 UTC.")
        self._has_refused = False
        try:
            return pack(messages.EVALUATED, key.scalar.times(lookup.points))
        except fastahe.FormatError:
            raise MalformedError("a lookup holds a point that is not on the curve") from None


async def _open_tally(
    job: Job, name: str, model: Path, folder: Path, record: ServiceRecord | None
) -> Tally:
    if record is None:
        return tally_beside_tables(folder)
    begin_tally_beside_tables(folder)
    folders = folder, serving_folder(name, model)
    return await record.begin_lookups(lambda own: tally_beside_ledger(own, job.guest, folders))


async def serve_as_host(
    job: Job,
    name: str,
    model: Path,
    out: Path | None,
    address: str,
    tls: Credentials | None,
    log: Log,
    accept_changes: bool = False,
    is_alone: bool = True,
) -> None:
    """`address` is the guest's. Only a host that `is_alone` keeps a ledger, and has terms."""
    part, protocol = open_part(job, name, model)
    is_masked = protocol.prediction.is_masked and len(job.hosts) > 1
    budget, record = budget_of(job, name, part, is_alone), None
    if is_alone:
        facts = opening_facts(job, name, part.run, serving_folder(name, model, out).absolute())
        record = ServiceRecord(job.state_of(name), facts, job.guest)
    dial = partial(
        LineClient, endpoint_of(job, name), tls, log, job.guest, address, {MODEL_RUN: part.run}
    )

    async def serve() -> None:
        if refuses_to_score(job, name, protocol):
            raise refusal_to_score(job, name, protocol)
        with claim_folder(name, model, out) as folder:
            tally = await _open_tally(job, name, model, folder, record)
            store = TableStore(job, name, model, part.run, is_masked, folder, log, is_alone)
            await store.take_stock(await record.tables() if record else None, accept_changes)
            limit = (
                "and `max_lookups` sets no limit" if budget is None else f"of at most {budget:,}"
            )
            log.note(f"It has answered {tally.today:,} lookups today, {limit}.")
            replies = Replies(name, store, tally, budget, log, record)
            await until_one_ends(
                dial(record).keep_replying(replies),
                store.keep_up(),
                tally.keep_synced(log),
                *([record.keep_up()] if record else []),
            )

    if record is None:
        return await serve()
    async with ending(record):
        try:
            await record.open()
            await serve()
        except Error as error:
            if not isinstance(error, RefusalError) and error is not record.failure:
                raise
            log.note(f"It cannot take part, and tries to tell {job.guest} why: {error}")
            await dial(record if record.can_write else None).refuse(error)


class ServeAsHost(Order, frozen=True):
    """For a host that the guest starts on its own machine."""

    model: Path
    out: Path | None
    address: str
    accept_changes: bool

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        job, log = load_job(self.job), Log(parent.emit)
        run_until_stopped(
            serve_as_host(
                job,
                self.name,
                self.model,
                self.out,
                self.address,
                None,
                log,
                self.accept_changes,
                is_alone=False,
            )
        )
        return {}
