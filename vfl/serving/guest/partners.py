"""The guest's dealings with all hosts: it admits them, polls them, and looks ids up."""

import asyncio
import time
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

import fastahe
from vfl.arrays import Bits
from vfl.errors import PeerError
from vfl.events import Log
from vfl.job.schema import Job
from vfl.ledger.chain import today
from vfl.model.parts import ModelPart
from vfl.role.alignment import NO_MATCH_CAUSES
from vfl.role.answers import Answers, Prediction
from vfl.run.unmatched import fallback_of
from vfl.serving.guest.partner import AbsentError, Cause, Partner
from vfl.serving.guest.snapshots import Snapshot, Snapshots
from vfl.serving.messages import Poll
from vfl.serving.oprf import Blind
from vfl.serving.record import ServiceRecord
from vfl.serving.table import DamagedError, MaskKeys, Table
from vfl.serving.tasks import work_on
from vfl.transport.lines import Line

_SECONDS_BETWEEN_POLLS = 0.25
_MANY_MISSES = 100


class Found(NamedTuple):
    # Whether every host has the row.
    is_matched: Bits
    # By host, for the matched rows.
    answers: dict[str, Answers]


class Partners:
    def __init__(
        self,
        job: Job,
        part: ModelPart,
        prediction: Prediction[Any, Any],
        folder: Path,
        kept: Container[str],
        log: Log,
        records: Mapping[str, ServiceRecord],
    ) -> None:
        """`kept` are the models whose tables must stay in the `folder`."""
        self._job, self._run, self._log = job, part.run, log
        self._records = records
        # By host, the last day on which the log has told of its budget.
        self._spent_on: dict[str, str] = {}
        self._blinds: list[Blind] = []
        # The ids since the last that matched.
        self._misses = 0
        self.is_retired = False
        self.each = {host: Partner(host, folder) for host in job.hosts}
        self.snapshots = Snapshots(
            part, fallback_of(job, part), prediction, self.each, folder, kept, job.timeout, log
        )

    def have_tables(self) -> bool:
        """Whether all hosts could answer, but for their budgets."""
        return self.first_absence(self.snapshots.current, 0) is None

    def count_on_from(self, earlier: "Partners") -> None:
        """Without --out, each model has its counts in a folder of its own."""
        self._spent_on = earlier._spent_on
        for host, partner in self.each.items():
            partner.tally.add(max(0, earlier.each[host].tally.today - partner.tally.today))

    def _mask_keys(self) -> MaskKeys | None:
        statuses = {host: partner.status for host, partner in self.each.items()}
        found = {host: each.mask_key for host, each in statuses.items() if each and each.mask_key}
        return found if len(found) == len(statuses) else None

    def is_behind(self, host: str) -> bool:
        """Whether it has no table for the masks that the hosts want now."""
        keys, status = self._mask_keys(), self.each[host].status
        return bool(keys and status and all(offer.mask_keys != keys for offer in status.offers))

    async def warn_of_hosts_behind(self) -> NoReturn:
        while True:
            behind = list(filter(self.is_behind, self.each))
            await asyncio.sleep(self._job.timeout)
            for host in filter(self.is_behind, behind):
                self._log.warn(
                    f"{host} has not sealed again yet, so the other hosts' new data is not in use. "
                    "Its log tells whether it is still sealing."
                )

    async def attend(self, host: str, line: Line) -> None:
        """For as long as the line lasts, and the host is heard within the job's `timeout`."""
        partner, last_heard = self.each[host], time.monotonic()
        try:
            while line.is_open and time.monotonic() - last_heard < max(2, self._job.timeout):
                poll = Poll(self._mask_keys(), self.snapshots.in_use(host), partner.doubted)
                if not line.is_stalled:
                    last_heard = time.monotonic()
                    if await partner.poll(line, poll) and partner.line is not line:
                        partner.line = line
                        self._log.note(f"{host} has connected, for model {self._run}.")
                await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
        finally:
            if partner.line is line:
                partner.line = None
                if not self.is_retired:
                    self._log.warn(f"{host} is no longer connected, for model {self._run}.")

    def absence(self, host: str, snapshot: Snapshot, lookups: int = 1) -> AbsentError | None:
        table = snapshot.tables.get(host)
        try:
            self.each[host].require_ready(table.id if table else None, lookups)
        except AbsentError as error:
            return error.with_traceback(None)
        return None

    def first_absence(self, snapshot: Snapshot, lookups: int = 1) -> AbsentError | None:
        """A host that is down, or else one that is behind, keeps the others' tables from use."""
        found = {
            host: error for host in self.each if (error := self.absence(host, snapshot, lookups))
        }
        if not found:
            return None
        return found[
            min(found, key=lambda at: (found[at].cause is Cause.TABLE, not self.is_behind(at)))
        ]

    async def look_up(self, snapshot: Snapshot, ids: list[str]) -> Found | AbsentError:
        """No host is asked about an empty id."""
        places = {each: at for at, each in enumerate(dict.fromkeys(filter(None, ids)))}
        if not places:
            return Found(np.zeros(len(ids), bool), {})
        # No host's budget is spent unless all can answer.
        if absence := self.first_absence(snapshot, len(places)):
            return self._noted(absence)
        distinct = [each.encode() for each in places]
        asked = [self._ask(host, table, distinct) for host, table in snapshot.tables.items()]
        replies = await asyncio.gather(*asked) if len(asked) > 1 else [await asked[0]]
        is_matched, answers = np.ones(len(distinct), bool), {}
        for host, reply in zip(snapshot.tables, replies, strict=True):
            if isinstance(reply, AbsentError):
                return self._noted(reply)
            is_matched &= reply[0]
            answers[host] = reply[1]
        matches = int(np.count_nonzero(is_matched))
        self._watch_matches(len(distinct), matches > 0)
        if matches == len(ids):
            return Found(is_matched, answers)
        rows = np.array([places.get(each, -1) for each in ids])
        is_matched = np.append(is_matched, False)
        matched = rows[is_matched[rows]]
        return Found(is_matched[rows], {host: each[matched] for host, each in answers.items()})

    def _noted(self, absence: AbsentError) -> AbsentError:
        """A spent budget is told once a day."""
        host = absence.host
        if absence.cause is Cause.BUDGET and self._spent_on.get(host) != (day := today()):
            self._spent_on[host] = day
            self._log.warn(f"{absence}. Its count starts anew at 00:00 UTC.")
            if host in self._records:
                self._records[host].note_spent_budget(PeerError(f"{absence}."))
        return absence

    def _watch_matches(self, ids: int, has_match: bool) -> None:
        before, self._misses = self._misses, 0 if has_match else self._misses + ids
        if before < _MANY_MISSES <= self._misses:
            self._log.warn(f"None of the last {self._misses:,} ids matched. {NO_MATCH_CAUSES}")

    def _draw_ahead(self) -> None:
        if len(self._blinds) < len(self.each):
            self._blinds.append(Blind())

    async def _ask(
        self, host: str, table: Table, ids: list[bytes]
    ) -> tuple[Bits, Answers] | AbsentError:
        """An error is returned without its traceback, which would keep the table in use."""
        partner = self.each[host]
        blind = self._blinds.pop() if self._blinds else Blind()
        points = await work_on(len(ids), blind.points, ids)
        # The next one is drawn while the host works.
        asyncio.get_running_loop().call_later(0, self._draw_ahead)
        try:
            evaluated = await partner.look_up(table.id, points, len(ids))
            return await work_on(len(ids), lambda: table.open(blind.secrets(ids, evaluated)))
        except AbsentError as error:
            return AbsentError(host, error.cause)
        except fastahe.FormatError:
            return AbsentError(host, Cause.DOWN)
        except DamagedError:
            self.snapshots.discard(table)
            return AbsentError(host, Cause.TABLE)
