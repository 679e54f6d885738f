"""Starts the service of one party, or of all."""

import importlib.util
import tempfile
from functools import partial
from pathlib import Path

from vfl.errors import InputError
from vfl.events import Log, Show
from vfl.job.schema import Job
from vfl.launch.deployed import addresses_of, credentials_of
from vfl.launch.staging import stage, without_coordinator, without_proxies
from vfl.serving.host.service import serve_as_host
from vfl.serving.tasks import run_until_stopped
from vfl.transport.tls import Credentials, check_for_endpoint
from vfl.transport.topology import endpoint_of

_EXTRA = ("fastapi", "prometheus_client", "uvicorn")


def serve(
    job: Job, name: str | None, model: Path, out: Path | None, http: str, insecure: bool, show: Show
) -> None:
    """Returns once it is told to stop."""
    address, tls = None, None
    with tempfile.TemporaryDirectory(prefix="vfl-") as scratch:
        if name is None:
            job = without_proxies(stage(job, Path(scratch), training=False))
        else:
            job, log = without_coordinator(job), Log(partial(show, name))
            address, tls = (
                addresses_of(job, name)[job.guest],
                _credentials(job, name, insecure, log),
            )
            if name != job.guest:
                return run_until_stopped(serve_as_host(job, name, model, out, address, tls, log))
        if not all(map(importlib.util.find_spec, _EXTRA)):
            raise InputError("The guest needs an extra to serve. Run: pip install 'vfl[serve]'")
        from vfl.serving.guest.service import serve_as_guest
        from vfl.serving.http.settings import http_settings

        settings = http_settings(job, http, insecure)
        return run_until_stopped(serve_as_guest(job, model, out, settings, address, tls, show))


def _credentials(job: Job, name: str, insecure: bool, log: Log) -> Credentials | None:
    """A guest behind a proxy that ends TLS passes --insecure, and its hosts still need theirs."""
    tls = credentials_of(job, name, insecure and job.parties[name].tls is None)
    if tls is not None:
        check_for_endpoint(tls, endpoint_of(job, name), log.warn)
    return tls
