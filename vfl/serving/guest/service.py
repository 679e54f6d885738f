"""Runs the guest, with its hosts elsewhere or as processes of its own."""

import asyncio
import gc
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vfl.errors import InputError
from vfl.events import Log, Show
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch.hangups import Hangups
from vfl.run.serial_algebra import serial_algebra
from vfl.serving.guest.metrics import Metrics
from vfl.serving.guest.model import Office, ServedModel, find_model
from vfl.serving.guest.switch import Switch
from vfl.serving.host.child import ServeAsHost, keep_running
from vfl.serving.host.service import HostOptions
from vfl.serving.http.routes import make_app
from vfl.serving.http.server import Server, listen
from vfl.serving.http.settings import HttpSettings, keep_token, with_token
from vfl.serving.tasks import until_one_ends
from vfl.transport.keyring import Keyring
from vfl.transport.line_server import LineServer
from vfl.transport.topology import endpoint_of

# So long a replica that is told to stop still answers, for a load balancer to notice.
_SECONDS_TO_DRAIN = 2


class GuestOptions(NamedTuple):
    model: Path
    out: Path | None
    http: HttpSettings
    # It takes the hosts at the first of these that is free. Without any, it starts the hosts here.
    addresses: list[str]
    accept_changes: bool = False


async def _listen(lines: LineServer, addresses: list[str], log: Log) -> int:
    for address in addresses:
        try:
            port = await lines.listen(address)
        except InputError:
            if len(addresses) == 1:
                raise
        else:
            log.note(f"It takes its hosts at {address}.")
            return port
    if addresses:
        raise InputError(
            f"Cannot listen on any of {', '.join(addresses)}: each port is in use, or the address "
            "is not this machine's. Set this replica's `listen` to one like 0.0.0.0:7001."
        )
    return await lines.listen("127.0.0.1:0")


async def serve_as_guest(
    job: Job, options: GuestOptions, keyring: Keyring | None, show: Show, hangups: Hangups
) -> None:
    name, log, is_alone = job.guest, Log(partial(show, job.guest)), bool(options.addresses)
    replicas = len(job.parties[name].serve_address or ()) if is_alone else 0
    lines = LineServer(endpoint_of(job, name), keyring if is_alone else None, log)
    metrics = Metrics(name, keyring, lines.chains)
    office = Office(job, options.model, options.out, is_alone, lines, metrics, log)
    async with AsyncExitStack() as stack:
        stack.enter_context(serial_algebra())
        switch = await stack.enter_async_context(Switch(office, find_model(office), replicas))
        listener = stack.enter_context(listen(options.http))
        http = with_token(options.http, switch.model.folder, log)
        server = Server(make_app(switch, http, log), keyring if http.tls else None, log)
        stack.push_async_callback(lines.close)
        port = await _listen(lines, options.addresses, log)
        of_hosts = HostOptions(
            models=[options.model],
            out=options.out,
            addresses=[f"127.0.0.1:{port}"],
            accept_changes=options.accept_changes,
            is_alone=False,
        )
        orders = [
            ServeAsHost(job=dump_job(job), name=host, options=of_hosts)
            for host in (() if is_alone else job.hosts)
        ]

        def on_change(model: ServedModel) -> None:
            """The next start looks for the token beside this model."""
            with suppress(OSError):
                if http.token != options.http.token:
                    keep_token(http, model.folder)

        async def drain() -> None:
            """It is cancelled first, while all else still runs."""
            try:
                await asyncio.Future()
            finally:
                switch.begin_to_stop()
                await server.drain(_SECONDS_TO_DRAIN if replicas else 0)

        # A full collection would else walk all that was imported, and hold up a request.
        gc.freeze()
        log.note(f"It serves the model {switch.model.run}.")
        log.note(f"Listening on {http.url}. /readyz tells when it can score.")
        await until_one_ends(
            drain(),
            server.serve(listener),
            switch.keep_up(hangups, on_change),
            *([keyring.keep_up()] if keyring else []),
            *(keep_running(order, partial(show, order.name), hangups) for order in orders),
        )
