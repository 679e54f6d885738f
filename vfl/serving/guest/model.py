"""One model at the guest: its folder, its lines to the hosts, and its scoring."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vfl.events import Log
from vfl.job.schema import Job
from vfl.model.parts import ModelPart
from vfl.role.protocol import Protocol
from vfl.run.trained import of_different_runs, open_part
from vfl.serving.folder import Folders
from vfl.serving.guest.metrics import Metrics
from vfl.serving.guest.partners import Partners
from vfl.serving.guest.scoring import Scoring
from vfl.serving.http.schema import fields_of, score_route
from vfl.serving.record import ServiceRecord, ending, opening_facts
from vfl.serving.tasks import until_one_ends
from vfl.terms.lookups import serving_folder
from vfl.transport.line_server import Desk, LineServer


@dataclass
class Office:
    """What all models of a guest share."""

    job: Job
    # What --model and --out name.
    path: Path
    out: Path | None
    # Otherwise it runs the hosts too, and keeps no ledger.
    is_alone: bool
    lines: LineServer
    metrics: Metrics
    log: Log
    folders: Folders = field(default_factory=Folders)
    # The models whose tables stay on the disk: the next, the one in use, and the one before it.
    kept: set[str] = field(default_factory=set)


class Found(NamedTuple):
    part: ModelPart
    protocol: Protocol
    # For its tables.
    folder: Path


def find_model(office: Office) -> Found:
    """The one to which --model leads now."""
    job, path = office.job, office.path
    # A link may be turned to another model at any time.
    path = path.resolve() if path.exists() else path
    part, protocol = open_part(job, job.guest, path)
    for other in () if office.is_alone else job.hosts:
        if open_part(job, other, path)[0].run != part.run:
            raise of_different_runs(job.guest, other)
    return Found(part, protocol, serving_folder(job.guest, path, office.out).absolute())


class ServedModel:
    def __init__(self, office: Office, found: Found, records: dict[str, ServiceRecord]) -> None:
        job, log, part = office.job, office.log, found.part
        self.run, self.folder, self._log, self._records = part.run, found.folder, log, records
        self.partners = Partners(
            job, part, found.protocol.prediction, self.folder, office.kept, log, records
        )
        self.scoring = Scoring(job, part, self.partners, office.metrics, log)
        self.route = score_route(job, part)
        self.fields = list(fields_of(job, part))
        # Those under way. A request keeps one model to its end.
        self.requests = 0

    async def keep_up(self) -> None:
        """It ends only by an error."""
        partners = self.partners
        await until_one_ends(
            partners.snapshots.keep_up(),
            partners.warn_of_hosts_behind(),
            *(partner.tally.keep_synced(self._log) for partner in partners.each.values()),
            *(record.keep_up() for record in self._records.values()),
        )


@asynccontextmanager
async def opened(office: Office, found: Found) -> AsyncIterator[ServedModel]:
    """Within it, the hosts are asked for lines."""
    job, run = office.job, found.part.run
    async with AsyncExitStack() as stack:
        stack.enter_context(office.folders.claim(found.folder))
        facts, records = opening_facts(job, job.guest, run, found.folder), {}
        for host in job.hosts if office.is_alone else ():
            records[host] = ServiceRecord(job.state_of(job.guest), facts, host)
            await stack.enter_async_context(ending(records[host]))
            await records[host].open()
        model = await asyncio.to_thread(ServedModel, office, found, records)
        office.kept.add(run)
        office.lines.open_desk(run, Desk(model.partners.attend, records))
        stack.callback(office.lines.close_desk, run)
        try:
            yield model
        finally:
            model.partners.is_retired = True
