"""Starts the service of one party, or of all, or that of a host which stands by for runs too."""

import importlib.util
from functools import partial
from pathlib import Path

from vfl.engine.admission import require_private_clusters
from vfl.errors import InputError, how_to_install
from vfl.events import Log, Show
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch import standing
from vfl.launch.deployed import credentials_of, keyring_of
from vfl.launch.hangups import Hangups
from vfl.launch.staging import stage, without_coordinator, without_proxies
from vfl.run.consent import with_consent
from vfl.serving.host.child import ServeAsHost, keep_running
from vfl.serving.host.service import HostOptions, serve_as_host
from vfl.serving.tasks import run_until_stopped, until_one_ends
from vfl.storage import scratch_folder

_EXTRA = ("fastapi", "prometheus_client", "uvicorn")


def addresses_to_serve(job: Job, name: str) -> list[str]:
    """Where a host dials, or where the guest may listen."""
    guest = job.parties[job.guest]
    replicas = guest.serve_address or ([guest.address] if guest.address else [])
    if name == job.guest and guest.listen is not None:
        interface, _, port = guest.listen.rpartition(":")
        ports = list(dict.fromkeys(each.rpartition(":")[2] for each in replicas))
        is_for_runs = port not in ports and port == str(guest.address).rpartition(":")[2]
        return [f"{interface}:{each}" for each in ports] if is_for_runs else [guest.listen]
    if not replicas:
        raise InputError(f"`parties.{job.guest}.address` is missing. Give it as host:port.")
    return replicas


def serve(
    job: Job,
    name: str | None,
    models: list[Path],
    out: Path | None,
    http: str,
    insecure: bool,
    show: Show,
    accept_changes: bool,
    hangups: Hangups,
) -> None:
    """Returns once it is told to stop."""
    addresses, tls, job = list[str](), None, job.with_insecure_clusters(insecure)
    with scratch_folder() as scratch:
        if name is None:
            job = with_consent(without_proxies(stage(job, scratch, training=False)))
            require_private_clusters(job, job.hosts)
        else:
            job = without_coordinator(job)
            addresses = addresses_to_serve(job, name)
            tls = credentials_of(job, name, insecure, addresses)
        name = name or job.guest
        log = Log(partial(show, name))
        if name != job.guest:
            require_private_clusters(job, [name])
            own = HostOptions(
                models=models, out=out, addresses=addresses, accept_changes=accept_changes
            )
            keyring = keyring_of(job, name, tls, log)
            return run_until_stopped(partial(serve_as_host, job, name, own, keyring, log, hangups))
        if len(models) > 1:
            raise InputError(
                "The guest scores with one model at a time, so give it one --model. To change the "
                "model, make that a link, turn the link, and send SIGHUP."
            )
        if not all(map(importlib.util.find_spec, _EXTRA)):
            raise InputError(f"The guest needs an extra to serve. {how_to_install('serve')}")
        from vfl.serving.guest.service import GuestOptions, serve_as_guest
        from vfl.serving.http.settings import http_settings

        settings = http_settings(job, http, insecure)
        if settings.tls and tls is None:
            tls = credentials_of(job, name, insecure, [])
        options = GuestOptions(models[0], out, settings, addresses, accept_changes)
        keyring = keyring_of(job, name, tls, log)
        return run_until_stopped(partial(serve_as_guest, job, options, keyring, show, hangups))


def stand_by(
    job: Job,
    name: str,
    out: Path,
    show: Show,
    insecure: bool,
    allow_plain: bool,
    accept_changes: bool,
    hangups: Hangups,
) -> None:
    """Returns once it is told to stop. Its runs and its service each have a child process."""
    log = Log(partial(show, name))
    order = standing.admit(job, name, out, insecure, allow_plain, accept_changes)
    pair = without_coordinator(job)
    addresses = addresses_to_serve(pair, name)
    keyring = keyring_of(job, name, credentials_of(pair, name, insecure, addresses), log)
    options = HostOptions(
        models=[order.out],
        out=None,
        addresses=addresses,
        accept_changes=accept_changes,
        stands_by=True,
    )
    service = ServeAsHost(job=dump_job(pair), name=name, options=options)

    async def both() -> None:
        await until_one_ends(
            standing.take_runs(order, keyring, log),
            keep_running(service, log.emit, hangups, keyring),
            *([keyring.keep_up()] if keyring else []),
        )

    with standing.standing_by(job, name, out, log):
        run_until_stopped(both)
