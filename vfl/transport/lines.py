"""Requests and replies for serving, over a stream that the one who replies has dialled.

The caller opens with one packet. After that it replies to each request, in order. Nothing is sent
again: a line that breaks fails its open requests, and the caller dials anew.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn

from vfl.errors import InputError
from vfl.events import Log
from vfl.transport import channels
from vfl.transport.channels import grpc
from vfl.transport.frames import MalformedError, Packet, printable
from vfl.transport.tls import Credentials
from vfl.transport.topology import Endpoint

_SERVICE, _METHOD = "vfl.Line", "Answer"
_SECONDS_TO_OPEN = 10
_LONGEST_PAUSE = 0.5
_GRACE_SECONDS = 0.25
# A caller says so once it has not got through for this long.
_QUIET_SECONDS = 5


def _frame(packet: Packet) -> bytes:
    return packet.head + packet.payload


def _packet(frame: bytes) -> Packet:
    return Packet.join([memoryview(frame)])


class Line:
    """The end that asks."""

    def __init__(self) -> None:
        self.is_open = True
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._waiting = deque[tuple[asyncio.Future[Packet | None], asyncio.TimerHandle, float]]()
        self._backlog = 0.0

    @property
    def is_stalled(self) -> bool:
        """Whether a request has run out of time, and still has no reply."""
        return bool(self._waiting) and self._waiting[0][0].done()

    def ask(self, packet: Packet, patience: float, work: float = 0) -> Awaitable[Packet | None]:
        """None comes back if the line breaks, or if the time runs out.

        That time is `patience`, plus the seconds of `work` in this request and those before it.
        """
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[Packet | None] = loop.create_future()
        if not self.is_open:
            reply.set_result(None)
            return reply
        self._backlog += work
        timer = _give_up_after(patience + self._backlog, reply)
        self._waiting.append((reply, timer, work))
        self._outgoing.put_nowait(_frame(packet))
        return reply

    def _deliver(self, packet: Packet | None) -> None:
        reply, timer, work = self._waiting.popleft()
        timer.cancel()
        self._backlog -= work
        _settle(reply, packet)

    def close(self) -> None:
        self.is_open = False
        while self._waiting:
            self._deliver(None)

    async def write_to(self, context: Any) -> None:
        while True:
            await context.write(await self._outgoing.get())

    async def read_from(self, context: Any) -> None:
        while (frame := await context.read()) is not grpc.aio.EOF and self._waiting:
            self._deliver(_packet(frame))


def _settle(reply: asyncio.Future[Packet | None], packet: Packet | None) -> None:
    if not reply.done():
        reply.set_result(packet)


def _give_up_after(seconds: float, reply: asyncio.Future[Packet | None]) -> asyncio.TimerHandle:
    """If the time passed while this process was busy, the reply gets a chance to be read."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds

    def give_up() -> None:
        if loop.time() - deadline > _GRACE_SECONDS / 5 and not reply.done():
            _give_up_after(_GRACE_SECONDS, reply)
        else:
            _settle(reply, None)

    return loop.call_at(deadline, give_up)


class Exchange:
    """Takes the calls. Each caller has one line at a time."""

    def __init__(
        self,
        endpoint: Endpoint,
        tls: Credentials | None,
        log: Log,
        identify: Callable[[Packet], tuple[str, str | None]],
        attend: Callable[[str, Line], Awaitable[None]],
    ) -> None:
        """`identify` gives the name in an opening packet, and any reason to turn the caller away.

        A line is closed when `attend` returns.
        """
        self._endpoint, self._tls, self._log = endpoint, tls, log
        self._identify, self._attend = identify, attend
        self._lines: dict[str, Line] = {}
        self._refusals: set[str] = set()
        handlers = {_METHOD: grpc.stream_stream_rpc_method_handler(self._take)}
        self._server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(_SERVICE, handlers)],
            options=channels.OPTIONS,
            maximum_concurrent_rpcs=4 * len(endpoint.callers) + 16,
        )

    async def listen(self, address: str) -> int:
        """Returns the port."""
        port = channels.bind(self._server, address, self._tls)
        await self._server.start()
        return port

    async def close(self) -> None:
        await self._server.stop(0)

    async def _refuse(self, context: Any, status: Any, reason: str) -> None:
        if reason not in self._refusals:
            self._refusals.add(reason)
            self._log.warn(f"Turned away a caller: {reason}.")
        await context.abort(status, reason)

    async def _take(self, _: object, context: Any) -> None:
        try:
            first = await asyncio.wait_for(context.read(), _SECONDS_TO_OPEN)
            name, objection = self._identify(_packet(first or b""))
            channels.require_known_caller(self._endpoint, self._tls, name, context)
        except asyncio.TimeoutError:
            return None
        except MalformedError as error:
            objection = str(error)
        if objection is not None:
            return await self._refuse(context, grpc.StatusCode.PERMISSION_DENIED, objection)
        if (earlier := self._lines.get(name)) is not None:
            if earlier.is_open and not earlier.is_stalled:
                reason = f"another process has already joined as {name}"
                return await self._refuse(context, grpc.StatusCode.ALREADY_EXISTS, reason)
            earlier.close()
        self._lines[name] = line = Line()
        parts = line.read_from(context), line.write_to(context), self._attend(name, line)
        tasks = [asyncio.ensure_future(part) for part in parts]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            line.close()
            for task in tasks:
                task.cancel()
            # However a stream ends, it is the same to those who ask.
            await asyncio.gather(*tasks, return_exceptions=True)
        return None


class Caller:
    """The end that dials and replies."""

    def __init__(
        self, endpoint: Endpoint, tls: Credentials | None, log: Log, peer: str, address: str
    ) -> None:
        channels.insist_on_proxy(endpoint)
        self._endpoint, self._tls, self._log = endpoint, tls, log
        self._peer, self._address = peer, address
        self._last_heard = time.monotonic()
        self._is_through = False

    async def keep_replying(self, opening: Packet, reply: Callable[[Packet], Packet]) -> NoReturn:
        """It dials again whenever the line breaks, and raises only if it is turned away."""
        pause, has_warned = 0.02, False
        while True:
            cause = await self._call(opening, reply)
            if self._is_through:
                self._log.warn(f"Lost the line to {self._peer}, and dials again.")
                self._is_through, pause, has_warned = False, 0.02, False
            elif not has_warned and time.monotonic() - self._last_heard > _QUIET_SECONDS:
                has_warned = True
                self._log.warn(
                    f"{self._peer} is not reached yet. Check that it runs vfl serve, its address "
                    f"and the certificates. The last try ended with: {cause}"
                )
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _call(self, opening: Packet, reply: Callable[[Packet], Packet]) -> str:
        """Returns why it ended."""
        ends = self._endpoint, self._tls, self._peer, self._address
        async with channels.open_channel(grpc.aio, *ends) as channel:
            call = channel.stream_stream(f"/{_SERVICE}/{_METHOD}")()
            talk = asyncio.ensure_future(self._converse(call, opening, reply))
            try:
                await self._wait_while_heard(talk)
            finally:
                talk.cancel()
            if not talk.done():
                return "silence"
            try:
                talk.result()
            except MalformedError as error:
                return str(error)
            status, details = await call.code(), printable(await call.details())
        if status is grpc.StatusCode.PERMISSION_DENIED:
            raise InputError(f"{self._peer} turned {self._endpoint.name} away: {details}.")
        return details

    async def _wait_while_heard(self, talk: asyncio.Future[None]) -> None:
        """A connection can die without a sign, and the other end asks several times a second."""
        started, patience = time.monotonic(), max(2.0, self._endpoint.timeout / 3)
        while not talk.done() and time.monotonic() - max(started, self._last_heard) < patience:
            await asyncio.wait([talk], timeout=patience / 4)

    async def _converse(
        self, call: Any, opening: Packet, reply: Callable[[Packet], Packet]
    ) -> None:
        # The second is what writing to a finished call raises.
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            await call.write(_frame(opening))
            while (frame := await call.read()) is not grpc.aio.EOF:
                if not self._is_through:
                    self._is_through = True
                    self._log.note(f"Connected to {self._peer}.")
                answer = reply(_packet(frame))
                self._last_heard = time.monotonic()
                await call.write(_frame(answer))
