"""A link between a guest and a host that run their own code."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from vfl.errors import as_error
from vfl.job.loading import load_job
from vfl.launch.deployed import credentials_of
from vfl.party.context import Party
from vfl.party.task import Event
from vfl.transport.meter import Meter
from vfl.transport.network import Network


def _warn(event: Event) -> None:
    if "warning" in event:
        warnings.warn(event["warning"], stacklevel=1)


@contextmanager
def connect(
    role: str,
    address: str,
    backend: str | Mapping[str, Any],
    tls: Mapping[str, str] | None,
    insecure: bool,
) -> Iterator[Party]:
    """The parties are called guest and host, also in their certificates."""
    parties: dict[str, dict[str, Any]] = {
        "guest": {"role": "guest", "address": address},
        "host": {"role": "host"},
    }
    parties[role]["tls"] = tls
    job = load_job({"protocol": "vflwc", "backend": backend, "parties": parties})
    agreed = {"command": "vfl.nn", "backend": job.backend.name}
    network = Network(
        job,
        role,
        agreed,
        credentials_of(job, role, insecure),
        lambda text: _warn({"warning": text}),
    )
    try:
        if network.callers:
            network.listen(address)
        network.connect({"guest": address})
        yield Party(job, role, network.links, network.board, _warn, Meter())
        network.finish()
    except BaseException as cause:
        network.abort(as_error(cause))
        raise
