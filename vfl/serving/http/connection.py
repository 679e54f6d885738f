"""One client's connection: uvicorn's, with limits to the time and the memory that it may take."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import h11
import uvicorn
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

# A client has this long for a request's head. A body or a reply may fall as far behind that rate.
PATIENCE = 10.0
BYTES_A_SECOND = 16_000
# All requests share so many bytes. Past those, a few that are not small go on, and the others wait.
SHARED_BYTES = 32 << 20
SMALL_BYTES = 64 << 10
TURNS = 4
# While others wait, time runs this much faster for a client that has a turn.
_HASTE = 10


class Room:
    """The memory for bodies. A request keeps its share until the reply has left."""

    def __init__(self) -> None:
        self.held, self.waiting, self.turns = 0, 0, asyncio.Semaphore(TURNS)


class _Flow(FlowControl):
    """It does not read on while a reply is owed."""

    def __init__(self, wire: asyncio.Transport, owes_reply: Callable[[], bool]) -> None:
        super().__init__(wire)
        self._owes_reply = owes_reply

    def resume_reading(self) -> None:
        if not self._owes_reply():
            super().resume_reading()


class Connection(H11Protocol):
    """It is on h11, because httptools drops the body of a request that offers an upgrade."""

    # The socket's own transport, below any TLS.
    wire: asyncio.Transport

    def __init__(self, config: uvicorn.Config, state: ServerState, room: Room) -> None:
        super().__init__(config, state, {})
        self._routes, self.app = self.app, self._run
        self._room, self._held, self._has_turn, self._is_queued = room, 0, False, False
        self._unsent = 0
        self.task: asyncio.Task[Any] | None = None
        self.seconds_left = PATIENCE

    @property
    def _owes_reply(self) -> bool:
        return bool(self.cycle) and not (self.cycle.more_body or self.cycle.response_complete)

    @property
    def is_worked_on(self) -> bool:
        """Whether it has a whole request, and only the service is awaited."""
        return self._owes_reply and not (self._is_queued or self.wire.get_write_buffer_size())

    @property
    def is_busy(self) -> bool:
        """Whether a request or its reply is under way."""
        return self.task is not None or self.wire.get_write_buffer_size() > 0

    def pass_time(self, seconds: float) -> None:
        unsent = self.wire.get_write_buffer_size()
        self._earn_time(max(0, self._unsent - unsent))
        self._unsent = unsent
        self.leave_room()
        if not (self._is_queued or self.is_worked_on):
            self.seconds_left -= seconds * (_HASTE if self._has_turn and self._room.waiting else 1)

    def cut_off(self) -> None:
        self.wire.abort()
        self._disconnect()
        if self.task is not None:
            self.task.cancel()

    def _disconnect(self) -> None:
        """Uvicorn would notice only a moment later, and meanwhile try to answer."""
        if self.cycle:
            self.cycle.disconnected = True
            self.cycle.message_event.set()

    def _earn_time(self, size: int) -> None:
        self.seconds_left = min(PATIENCE, self.seconds_left + size / BYTES_A_SECOND)

    async def _take_room(self, size: int) -> None:
        room = self._room
        self._held += size
        room.held += size
        if self._held > SMALL_BYTES and room.held > SHARED_BYTES and not self._has_turn:
            self._is_queued = True
            room.waiting += 1
            try:
                self._has_turn = await room.turns.acquire()
            finally:
                self._is_queued = False
                room.waiting -= 1

    def leave_room(self) -> None:
        if not self.is_busy:
            self._room.held -= self._held
            if self._has_turn:
                self._room.turns.release()
            self._held, self._has_turn = 0, False

    def _hold_reading(self) -> None:
        """So the end of a client that has closed its own half shows only after the reply."""
        if self._owes_reply:
            self.flow.pause_reading()

    async def _receive(self, receive: Any) -> Any:
        message = await receive()
        self._earn_time(size := len(message.get("body", b"")))
        await self._take_room(size)
        return message

    async def _run(self, scope: Any, receive: Any, send: Any) -> None:
        if self.wire.is_closing():
            self._disconnect()
        self.leave_room()
        self.task, self.seconds_left = asyncio.current_task(), PATIENCE
        try:
            with suppress(asyncio.CancelledError):
                await self._routes(scope, partial(self._receive, receive), send)
        finally:
            self.task, self.seconds_left = None, PATIENCE
            self.leave_room()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        # TLS would read on during a pause, and end the connection if the client's half ends.
        wire = self.wire if self.scheme == "https" else transport
        self.flow = _Flow(wire, lambda: self._owes_reply)

    def handle_events(self) -> None:
        super().handle_events()
        self._hold_reading()

    def eof_received(self) -> None:
        self._disconnect()

    def send_400_response(self, msg: str) -> None:
        """A body may turn out malformed after its request has been refused."""
        self._disconnect()
        with suppress(h11.LocalProtocolError):
            super().send_400_response(msg)
        self.transport.close()
