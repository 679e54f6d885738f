"""Requests and replies for serving, over a stream that the one who replies has dialled.

A caller first follows the listener, which tells it again and again for which models it wants lines.
It dials one line for each of those. There it opens with its greeting and gets one back. Once it has
recorded that, it sends an empty frame. After that it replies to each request, in order. Nothing is
sent again: a line that breaks fails its open requests, and the caller dials anew.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable
from typing import Any

from vfl.errors import Error
from vfl.transport.channels import grpc
from vfl.transport.frames import Packet
from vfl.transport.greeting import Introduction, LineGreeting, with_version
from vfl.transport.topology import Endpoint

_GRACE_SECONDS = 0.25


def frame_of(packet: Packet) -> bytes:
    return packet.head + packet.payload


def packet_of(frame: bytes) -> Packet:
    return Packet.join([memoryview(frame)])


def greeting_of(endpoint: Endpoint, peer: str, **more: Any) -> LineGreeting:
    agreed = with_version({})
    return LineGreeting(name=endpoint.name, to=peer, run=endpoint.run, agreed=agreed, **more)


class LineRecord:
    """What a party keeps of its lines to one peer. This one keeps nothing.

    A method raises if it cannot write, and nothing is then sent.
    """

    async def lines(self) -> tuple[str | None, str | None]:
        """The hashes of the lines that open its entry, and that of the peer which it is tied to."""
        return None, None

    async def take_call(
        self, theirs: Introduction, met: str | None, refusal: Error | None
    ) -> str | None:
        """Returns the line to tell the caller, or None if it has `met` an entry that is over."""
        return None

    async def take_welcome(self, theirs: Introduction) -> bool:
        """False if its entry was tied to another. It then has a new one, and must greet again."""
        return True

    def count(self, packet: Packet, is_sent: bool) -> None:
        """For a message that is about to be sent, or has been received."""


class Line:
    """The end that asks."""

    def __init__(self, record: LineRecord | None = None, caller: str | None = None) -> None:
        """`caller` is the line that opens the entry of the other end."""
        self.is_open, self.caller, self._record = True, caller, record or LineRecord()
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
        try:
            if self.is_open:
                self._record.count(packet, is_sent=True)
        except Error:
            self.close()
        if not self.is_open:
            reply.set_result(None)
            return reply
        self._backlog += work
        timer = _give_up_after(patience + self._backlog, reply)
        self._waiting.append((reply, timer, work))
        self._outgoing.put_nowait(frame_of(packet))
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
            self._record.count(packet := packet_of(frame), is_sent=False)
            self._deliver(packet)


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
