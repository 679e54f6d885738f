"""Requests and replies for serving, over a stream that the one who replies has dialled.

The caller opens with its greeting and gets one back. Once it has recorded that, it sends an empty
frame. After that it replies to each request, in order. Nothing is sent again: a line that breaks
fails its open requests, and the caller dials anew.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from vfl.errors import Error, InputError, PeerError, RefusalError, public_part
from vfl.events import Log
from vfl.transport import channels, greeting
from vfl.transport.channels import Dialler, grpc
from vfl.transport.credentials import Credentials, fingerprint_of
from vfl.transport.frames import MalformedError, Packet, printable
from vfl.transport.greeting import (
    SECONDS_TO_GREET,
    Admission,
    Greeting,
    Introduction,
    LineGreeting,
    already_joined,
    certificate_of_caller,
    with_version,
)
from vfl.transport.topology import Endpoint

_SERVICE, _METHOD = "vfl.Line", "Answer"
_GRACE_SECONDS = 0.25
# A caller says so once it has not got through for this long.
_QUIET_SECONDS = 5


def _frame(packet: Packet) -> bytes:
    return packet.head + packet.payload


def _packet(frame: bytes) -> Packet:
    return Packet.join([memoryview(frame)])


def _greeting(endpoint: Endpoint, peer: str, agreed: dict[str, Any]) -> LineGreeting:
    return LineGreeting(name=endpoint.name, to=peer, run=endpoint.run, agreed=with_version(agreed))


class TurnedAwayError(InputError):
    """The end that listens will not take this caller."""


class LineRecord:
    """What a party keeps of its lines to one peer. This one keeps nothing.

    A method raises if it cannot write, and nothing is then sent.
    """

    # The hashes of the lines that open its entry, and that of the peer which it is tied to.
    own_line: str | None = None
    peers_line: str | None = None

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
            self._record.count(packet := _packet(frame), is_sent=False)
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


class LineServer:
    """Takes the calls. Each caller has one line at a time."""

    def __init__(
        self,
        endpoint: Endpoint,
        tls: Credentials | None,
        log: Log,
        objection_to: Callable[[Greeting], str | None],
        attend: Callable[[str, Line], Awaitable[None]],
        records: Mapping[str, LineRecord] | None = None,
    ) -> None:
        """`objection_to` gives any reason to turn a known party of this job and release away.

        A line is closed when `attend` returns.
        """
        self._endpoint, self._tls = endpoint, tls
        self._admission = Admission(endpoint, tls, log.warn)
        self._objection_to, self._attend = objection_to, attend
        self._records = records or {}
        self._certificate = None if tls is None else fingerprint_of(tls.certificate)
        self._lines: dict[str, Line] = {}
        handlers = {_METHOD: grpc.stream_stream_rpc_method_handler(self._take)}
        self._server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(_SERVICE, handlers)],
            options=[*channels.OPTIONS, *self._admission.options],
            maximum_concurrent_rpcs=self._admission.most_streams,
        )

    async def listen(self, address: str) -> int:
        """Returns the port."""
        port = channels.bind(self._server, address, self._tls)
        await self._server.start()
        return port

    async def close(self) -> None:
        await self._server.stop(0)

    async def _refuse(self, context: Any, status: Any, reason: str) -> None:
        self._admission.note_refusal(reason)
        await context.abort(status, reason)

    def _recognise(self, first: bytes, context: Any) -> LineGreeting:
        theirs = LineGreeting.from_frame(first)
        self._admission.require_known(theirs, context)
        if _greeting(self._endpoint, theirs.name, {}).has_other_version(theirs):
            raise MalformedError("it runs another release of vfl. Install the same at all parties")
        return theirs

    async def _welcome(
        self, context: Any, theirs: LineGreeting, record: LineRecord, refusal: Error | None = None
    ) -> bool:
        """Whether both ends have recorded that they met."""
        shown = {"certificate": certificate_of_caller(context)}
        with suppress(Error, asyncio.TimeoutError):
            caller = theirs.introduction.model_copy(update=shown)
            line = await record.take_call(caller, theirs.met, refusal)
            own = {"introduction": Introduction(ledger=line, certificate=self._certificate)}
            mine = _greeting(self._endpoint, theirs.name, {}).model_copy(update=own)
            await context.write(mine.to_frame())
            reply = await asyncio.wait_for(context.read(), SECONDS_TO_GREET)
            return reply is not grpc.aio.EOF and theirs.met in (None, line)
        return False

    async def _turn_away(
        self, context: Any, theirs: LineGreeting, record: LineRecord, reason: str
    ) -> None:
        error: Error = RefusalError(f"{self._endpoint.name} turned {theirs.name} away: {reason}.")
        if theirs.refusal is not None:
            error = PeerError(f"{reason}.")
        self._admission.note_refusal(reason)
        if await self._welcome(context, theirs, record, error):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, reason)

    async def _take(self, _: object, context: Any) -> None:
        try:
            first = await asyncio.wait_for(context.read(), SECONDS_TO_GREET)
            theirs = self._recognise(first or b"", context)
        except asyncio.TimeoutError:
            return None
        except MalformedError as error:
            return await self._refuse(context, grpc.StatusCode.PERMISSION_DENIED, str(error))
        name, caller = theirs.name, theirs.introduction.ledger
        record, earlier = self._records.get(name) or LineRecord(), self._lines.get(name)
        if earlier is not None and caller is not None and earlier.caller == caller:
            earlier.close()
        if reason := (
            _greeting(self._endpoint, name, {}).objection(theirs)
            or printable(theirs.refusal or "").removesuffix(".")
            or self._objection_to(theirs)
        ):
            return await self._turn_away(context, theirs, record, reason)
        if earlier is not None:
            if earlier.is_open and not earlier.is_stalled:
                return await self._refuse(
                    context, grpc.StatusCode.ALREADY_EXISTS, already_joined(name)
                )
            earlier.close()
        self._lines[name] = line = Line(record, caller)
        tasks: list[asyncio.Future[None]] = []
        try:
            if await self._welcome(context, theirs, record):
                parts = line.read_from(context), line.write_to(context), self._attend(name, line)
                tasks = [asyncio.ensure_future(part) for part in parts]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            line.close()
            for task in tasks:
                task.cancel()
            # However a stream ends, it is the same to those who ask.
            await asyncio.gather(*tasks, return_exceptions=True)
        return None


class LineClient:
    """The end that dials and replies."""

    def __init__(
        self,
        endpoint: Endpoint,
        tls: Credentials | None,
        log: Log,
        peer: str,
        address: str,
        agreed: dict[str, Any],
        record: LineRecord | None = None,
    ) -> None:
        self._record = record or LineRecord()
        self._dialler, self._log = Dialler(endpoint, tls, peer), log
        self._peer, self._address = peer, address
        self._greeting = _greeting(endpoint, peer, agreed)
        self._last_heard = time.monotonic()
        self._is_through = False

    async def keep_replying(self, reply: Callable[[Packet], Packet]) -> NoReturn:
        """It dials again whenever the line breaks, and raises only if it is turned away."""
        has_warned = False
        while True:
            if refusal := self._dialler.note_failure(*await self._call(reply)):
                raise TurnedAwayError(refusal)
            if self._is_through:
                self._log.warn(f"Lost the line to {self._peer}, and dials again.")
                self._dialler.note_success()
                self._is_through, has_warned = False, False
            elif not has_warned and time.monotonic() - self._last_heard > _QUIET_SECONDS:
                has_warned = True
                self._log.warn(
                    f"{self._peer} is not reached yet. Check that it runs vfl serve, its address "
                    f"and the certificates. The last try ended with: {self._dialler.last_failure}"
                )
            await asyncio.sleep(self._dialler.next_pause())

    async def refuse(self, error: Error) -> NoReturn:
        """In place of `keep_replying`, with a greeting that the other end is to turn away."""

        def reply(_: Packet) -> NoReturn:
            raise error

        self._greeting = self._greeting.model_copy(update={"refusal": public_part(error)})
        self._is_through = False
        # A service that is told to stop meanwhile has still refused.
        with suppress(Error, asyncio.TimeoutError, asyncio.CancelledError):
            await asyncio.wait_for(self.keep_replying(reply), greeting.SECONDS_TO_REFUSE)
        raise error from None

    async def _call(self, reply: Callable[[Packet], Packet]) -> tuple[str, Any]:
        """Returns why it ended, and gRPC's status if there is one."""
        async with self._dialler.open_channel(grpc.aio, self._address) as channel:
            call = channel.stream_stream(f"/{_SERVICE}/{_METHOD}")()
            talk = asyncio.ensure_future(self._converse(call, reply))
            try:
                await self._wait_while_heard(talk)
            finally:
                talk.cancel()
            if not talk.done():
                return "silence", None
            try:
                talk.result()
            except MalformedError as error:
                return str(error), None
            return await call.details(), await call.code()

    async def _wait_while_heard(self, talk: asyncio.Future[None]) -> None:
        """The other end asks several times a second."""
        started, patience = time.monotonic(), max(2.0, self._dialler.patience)
        while not talk.done() and time.monotonic() - max(started, self._last_heard) < patience:
            await asyncio.wait([talk], timeout=patience / 4)

    async def _greet(self, call: Any) -> bool:
        """Whether both ends have recorded that they met."""
        record = self._record
        own = {"introduction": Introduction(ledger=record.own_line), "met": record.peers_line}
        await call.write(self._greeting.model_copy(update=own).to_frame())
        if (frame := await call.read()) is grpc.aio.EOF:
            return False
        if not await record.take_welcome(LineGreeting.from_frame(frame).introduction):
            raise MalformedError("it has started anew")
        await call.write(b"")
        return True

    async def _converse(self, call: Any, reply: Callable[[Packet], Packet]) -> None:
        # The second is what writing to a finished call raises.
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            if not await self._greet(call):
                return
            while (frame := await call.read()) is not grpc.aio.EOF:
                if not self._is_through:
                    self._is_through = True
                    self._log.note(f"Connected to {self._peer}.")
                self._record.count(request := _packet(frame), is_sent=False)
                self._record.count(answer := reply(request), is_sent=True)
                self._last_heard = time.monotonic()
                await call.write(_frame(answer))
