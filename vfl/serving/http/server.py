"""Takes connections, as many as there is room for, and closes those that stall."""

import asyncio
import logging
import math
import resource
import socket
import ssl
import time
from asyncio.sslproto import SSLProtocol
from email.utils import formatdate
from typing import Any, NoReturn

import uvicorn
from starlette.types import ASGIApp
from uvicorn.server import ServerState

from vfl.errors import InputError
from vfl.events import Log
from vfl.serving.http.connection import PATIENCE, Connection, Room
from vfl.serving.http.settings import HttpSettings
from vfl.serving.tasks import until_one_ends
from vfl.transport.credentials import Credentials
from vfl.transport.keyring import Keyring

MOST_CONNECTIONS = 1000
_BACKLOG = 2048
# At a time. It bounds what a connection buffers, and how long parsing holds up the others.
_READ_BYTES = 32 << 10
# Clients' time is counted in ticks, so that it stands still while the service itself is held up.
_TICK = 0.25
_SECONDS_TO_FINISH = 5
_SECONDS_BETWEEN_WARNINGS = 600


def listen(settings: HttpSettings) -> socket.socket:
    host, _, port = settings.address.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        place = host.strip("[]"), int(port)
        listener = socket.create_server(place, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError):
        raise InputError(
            f"Cannot listen on {settings.address}: the port is in use, or the address is not this "
            "machine's. Choose another --http."
        ) from None
    # Connections inherit it. Without it, a reply's body would wait for its header's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setblocking(False)
    return listener


class _Tls(SSLProtocol):
    max_size = _READ_BYTES


class Server:
    """Uvicorn's own takes every connection that comes, and waits for a request for ever."""

    def __init__(self, app: ASGIApp, keyring: Keyring | None, log: Log) -> None:
        self._config = uvicorn.Config(
            app,
            ws="none",
            log_config=None,
            # Uvicorn warns of every odd request, and a client may put an id into the path.
            log_level=logging.ERROR,
            access_log=False,
            proxy_headers=False,
        )
        self._config.load()
        self._state, self._room, self._log = ServerState(), Room(), log
        self._connections: set[Connection] = set()
        # The other files are for tables and hosts.
        self._most = min(MOST_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        self._last_warned: dict[str, float] = {}
        self._keyring, self._is_draining = keyring, False
        self._tls: ssl.SSLContext | None = None
        # The credentials that it was last made from.
        self._taken: Credentials | None = None
        self._take_up_certificate()

    def _take_up_certificate(self) -> None:
        """Python reads a key only from its file, which must still be the one that was checked."""
        if (keyring := self._keyring) is None or (checked := keyring.current) is self._taken:
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(keyring.files.cert, keyring.files.key, password="")
        except OSError as error:
            problem = f"HTTPS cannot use the certificate in `tls.cert`: {error}."
            if self._tls is None:
                raise InputError(f"{problem} Have it issued anew.") from None
            self._warn(f"{problem} The old one stays in use there.")
            return
        if self._tls is None or keyring.on_disk() == checked:
            self._tls, self._taken = context, checked

    async def drain(self, seconds: float) -> None:
        """For so long it goes on answering, and has each client close its connection after that."""
        self._is_draining = True
        await asyncio.sleep(seconds)

    async def serve(self, listener: socket.socket) -> None:
        """When cancelled, it first gives the requests that it has taken some time to finish."""
        try:
            await until_one_ends(self._keep_accepting(listener), self._keep_time())
        finally:
            listener.close()
            await self._finish()

    def _warn(self, text: str) -> None:
        if time.monotonic() > self._last_warned.get(text, -math.inf) + _SECONDS_BETWEEN_WARNINGS:
            self._last_warned[text] = time.monotonic()
            self._log.warn(text)

    async def _keep_accepting(self, listener: socket.socket) -> NoReturn:
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, _ = await loop.sock_accept(listener)
                await self._make_room()
                await self._take(accepted)
            except OSError as error:
                self._warn(f"Cannot take a connection: {error.strerror}.")
                await asyncio.sleep(_TICK)

    async def _take(self, accepted: socket.socket) -> None:
        """It sets up TLS itself, so that a connection counts before its handshake too."""
        loop = asyncio.get_running_loop()
        protocol: Any
        protocol = connection = Connection(self._config, self._state, self._room)
        if self._tls is not None:
            protocol = _Tls(loop, connection, self._tls, None, server_side=True)  # type: ignore[arg-type]
        connection.wire, _ = await loop.connect_accepted_socket(lambda: protocol, accepted)
        connection.wire.max_size = _READ_BYTES  # type: ignore[attr-defined]
        self._connections.add(connection)

    def _forget_closed(self) -> None:
        for each in [each for each in self._connections if each.wire.is_closing()]:
            if not each.is_busy:
                each.leave_room()
                self._connections.remove(each)

    async def _make_room(self) -> None:
        """The client that is furthest behind gives way. A new one first gets a moment to speak."""
        has_waited = False
        while len(self._connections) >= self._most:
            self._forget_closed()
            if len(self._connections) < self._most:
                return
            awaited = (each for each in self._connections if not each.is_worked_on)
            last = min(awaited, key=lambda each: each.seconds_left, default=None)
            if last is not None and (has_waited or last.seconds_left < PATIENCE - _TICK):
                self._warn(f"{self._most:,} connections are open, so the idlest ones are closed.")
                last.cut_off()
                await asyncio.sleep(0)
            else:
                await asyncio.sleep(2 * _TICK)
                has_waited = True

    async def _keep_time(self) -> NoReturn:
        while True:
            closing = [(b"connection", b"close")] * self._is_draining
            self._state.default_headers = [(b"date", formatdate(usegmt=True).encode()), *closing]
            await asyncio.sleep(_TICK)
            self._take_up_certificate()
            self._forget_closed()
            for each in self._connections:
                each.pass_time(_TICK)
                if each.seconds_left <= 0:
                    if each.is_busy:
                        self._warn("Closed a connection whose client sent or read too slowly.")
                    each.cut_off()

    async def _finish(self) -> None:
        # A connection that was just taken has its request still to be read.
        await asyncio.sleep(_TICK if self._connections else 0)
        for _ in range(round(_SECONDS_TO_FINISH / _TICK)):
            for each in self._connections:
                if each.cycle:
                    each.cycle.keep_alive = False
            if not any(each.is_busy for each in self._connections):
                break
            await asyncio.sleep(_TICK)
        if unfinished := sum(each.is_busy for each in self._connections):
            self._log.warn(f"Requests cut off by the stop: {unfinished:,}.")
        for each in self._connections:
            each.cut_off()
        await asyncio.gather(*self._state.tasks)
