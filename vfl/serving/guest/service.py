"""Runs the guest, with its hosts elsewhere or as processes of its own."""

import asyncio
import gc
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import NoReturn

from vfl.errors import Error
from vfl.events import Log, Show
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch.supervisor import KilledError, run_child
from vfl.run.serial_algebra import serial_algebra
from vfl.run.trained import of_different_runs, open_part
from vfl.serving.folder import claim_folder
from vfl.serving.guest.partners import Partners
from vfl.serving.guest.scoring import Scoring
from vfl.serving.host.service import ServeAsHost
from vfl.serving.http.routes import make_app
from vfl.serving.http.schema import score_route
from vfl.serving.http.server import Server, listen
from vfl.serving.http.settings import HttpSettings, with_token
from vfl.serving.record import ServiceRecord, ending, opening_facts
from vfl.serving.tasks import until_one_ends
from vfl.transport.credentials import Credentials
from vfl.transport.lines import LineServer
from vfl.transport.topology import endpoint_of


async def serve_as_guest(
    job: Job,
    model: Path,
    out: Path | None,
    http: HttpSettings,
    address: str | None,
    tls: Credentials | None,
    show: Show,
    accept_changes: bool = False,
) -> None:
    """The hosts dial `address`. Without one, it starts them here, and keeps no ledger."""
    name, log = job.guest, Log(partial(show, job.guest))
    part, protocol = open_part(job, name, model)
    for other in () if address else job.hosts:
        if open_part(job, other, model)[0].run != part.run:
            raise of_different_runs(name, other)
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(claim_folder(name, model, out))
        facts, records = opening_facts(job, name, part.run, folder), {}
        for host in job.hosts if address else ():
            records[host] = ServiceRecord(job.state_of(name), facts, host)
            await stack.enter_async_context(ending(records[host]))
            await records[host].open()
        listener = stack.enter_context(listen(http))
        stack.enter_context(serial_algebra())
        partners = Partners(job, part, protocol.prediction, folder, log, records)
        scoring = Scoring(job, part, partners, log)
        http = with_token(http, folder, log)
        server = Server(make_app(scoring, score_route(job, part), http, log), http, log)
        lines = LineServer(
            endpoint_of(job, name), tls, log, partners.objection_to, partners.attend, records
        )
        port = await lines.listen(address or "127.0.0.1:0")
        orders = [
            ServeAsHost(
                job=dump_job(job),
                name=host,
                model=model,
                out=out,
                address=f"127.0.0.1:{port}",
                accept_changes=accept_changes,
            )
            for host in (() if address else job.hosts)
        ]
        # A full collection would else walk all that was imported, and hold up a request.
        gc.freeze()
        log.note(f"Listening on {http.url}. /readyz tells when it can score.")
        try:
            await until_one_ends(
                server.serve(listener),
                partners.snapshots.keep_up(),
                partners.warn_of_hosts_behind(),
                _announce(scoring, log),
                *(partner.tally.keep_synced(log) for partner in partners.each.values()),
                *(record.keep_up() for record in records.values()),
                *(_keep_running(order, show) for order in orders),
            )
        finally:
            await lines.close()


async def _announce(scoring: Scoring, log: Log) -> NoReturn:
    was_ready = False
    while True:
        is_ready = scoring.readiness() == "ready"
        if is_ready and not was_ready:
            log.note("Ready.")
        was_ready = is_ready
        await asyncio.sleep(0.25)


async def _keep_running(order: ServeAsHost, show: Show) -> NoReturn:
    """A host that is killed starts again. One that fails ends the service."""
    while True:
        try:
            await run_child(order, partial(show, order.name))
        except KilledError as error:
            show(order.name, {"warning": f"{error} It starts again."})
        except Error as error:
            raise type(error)(f"{order.name}: {error}") from None
        # The changes that were accepted are those of the file that was there at the first start.
        order = order.model_copy(update={"accept_changes": False})
        await asyncio.sleep(1)
