"""The HTTP server around the routes: where it listens, and with what protection."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn
from fastapi import FastAPI

from vfl.errors import InputError
from vfl.job.schema import Job, Tls, is_place
from vfl.transport.tls import is_loopback, load_credentials

_SECONDS_TO_FINISH = 5


class HttpSettings(NamedTuple):
    address: str
    tls: Tls | None
    token: str | None

    def __repr__(self) -> str:
        return f"<HttpSettings {self.url}>"

    @property
    def url(self) -> str:
        return f"{'http' if self.tls is None else 'https'}://{self.address}"


def http_settings(job: Job, address: str, insecure: bool) -> HttpSettings:
    if not is_place(address):
        raise InputError("Write --http as host:port, like 127.0.0.1:8080.")
    token = os.environ.get("VFL_API_TOKEN")
    if token is not None:
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(
                "VFL_API_TOKEN is empty, or no plain text. Make one with: openssl rand -hex 32"
            )
    if insecure or is_loopback(address):
        return HttpSettings(address, None, token)
    spec = job.parties[job.guest]
    if spec.tls is None or token is None:
        raise InputError(
            f"{address} is not on loopback, so it needs TLS and a bearer token. Set "
            f"`parties.{job.guest}.tls` and VFL_API_TOKEN, or pass --insecure on a network that "
            "you trust."
        )
    load_credentials(spec.tls, spec.tls_name or job.guest)
    return HttpSettings(address, spec.tls, token)


def listen(settings: HttpSettings) -> socket.socket:
    host, _, port = settings.address.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), int(port)), family=family)
    except (OSError, UnicodeError):
        raise InputError(
            f"Cannot listen on {settings.address}: the port is in use, or the address is not this "
            "machine's. Choose another --http."
        ) from None
    # Connections inherit it. Without it, a reply's body would wait for its header's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They belong to the whole service."""
        yield


async def serve_http(app: FastAPI, settings: HttpSettings, listener: socket.socket) -> None:
    """When cancelled, it first finishes the requests that it has taken."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        # A client may put an id into the path.
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        ssl_certfile=settings.tls.cert if settings.tls else None,
        ssl_keyfile=settings.tls.key if settings.tls else None,
    )
    server = _Server(config)
    serving = asyncio.ensure_future(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
