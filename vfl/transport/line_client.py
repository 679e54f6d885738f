"""The end of the lines that dials and replies."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

from vfl.errors import Error, InputError, public_part
from vfl.events import Log
from vfl.transport import channels, greeting
from vfl.transport.channels import Dialler, grpc
from vfl.transport.frames import MalformedError, Packet
from vfl.transport.greeting import UNNAMED_RELEASE, Introduction, LineGreeting, is_run
from vfl.transport.keyring import Keyring
from vfl.transport.lines import LineRecord, frame_of, greeting_of, packet_of
from vfl.transport.topology import Endpoint
from vfl.version import VERSION

# A caller says so once it has not got through for this long.
_QUIET_SECONDS = 5


class TurnedAwayError(InputError):
    """The end that listens will not take this caller."""


class Route(NamedTuple):
    """From a party to one process of its peer."""

    endpoint: Endpoint
    keyring: Keyring | None
    peer: str
    address: str

    def __str__(self) -> str:
        return f"{self.peer} at {self.address}"


class _Caller:
    def __init__(self, route: Route, log: Log) -> None:
        self.route, self._log = route, log
        self._dialler = Dialler(route.endpoint, None, route.peer)
        self._last_heard = time.monotonic()

    @property
    def _is_long_silent(self) -> bool:
        return time.monotonic() - self._last_heard > _QUIET_SECONDS

    async def _call(self, stream: str, converse: Callable[[Any], Coroutine[Any, Any, None]]) -> Any:
        """Returns gRPC's status if there is one, and raises if that turns this party away."""
        route = self.route
        self._dialler.tls = route.keyring.current if route.keyring else None
        async with self._dialler.open_channel(grpc.aio, route.address) as channel:
            call = channel.stream_stream(stream)()
            talk = asyncio.ensure_future(converse(call))
            try:
                await self._wait_while_heard(talk)
            finally:
                talk.cancel()
            cause, status = "silence", None
            try:
                if talk.done():
                    # The second is what writing to a finished call raises.
                    with suppress(grpc.RpcError, asyncio.InvalidStateError):
                        talk.result()
                    cause, status = await call.details(), await call.code()
            except MalformedError as error:
                cause = str(error)
        if refusal := self._dialler.note_failure(cause, status):
            raise TurnedAwayError(refusal)
        return status

    async def _wait_while_heard(self, talk: asyncio.Future[None]) -> None:
        """The other end speaks several times a second."""
        started, patience = time.monotonic(), max(2.0, self._dialler.patience)
        while not talk.done() and time.monotonic() - max(started, self._last_heard) < patience:
            await asyncio.wait([talk], timeout=patience / 4)


class Follower(_Caller):
    """Knows for which models the other end wants lines."""

    def __init__(self, route: Route, log: Log) -> None:
        super().__init__(route, log)
        # None until it has been heard. They stand while it is down.
        self.wanted: list[str] | None = None
        # Why it has turned this party away at the last try, if it has.
        self.refusal: TurnedAwayError | None = None
        self._is_through, self._told = False, ""

    async def keep_following(self) -> NoReturn:
        while True:
            try:
                status, self.refusal = await self._call(channels.WISHES, self._converse), None
            except TurnedAwayError as error:
                status, self.refusal = None, error
            if self.refusal or status in (channels.OTHER_COMMAND, grpc.StatusCode.UNIMPLEMENTED):
                self._last_heard = time.monotonic()
            if (trouble := self._trouble(status)) and trouble[0] != self._told:
                self._told = trouble[0]
                self._log.warn(" ".join(trouble))
            if self._is_through:
                self._dialler.note_success()
                self._is_through = False
            await asyncio.sleep(self._dialler.next_pause())

    def _trouble(self, status: Any) -> tuple[str, ...]:
        """What to warn of. The first sentence is the same for as long as the trouble lasts."""
        route, cause = self.route, self._dialler.last_failure
        # A host that stands by dials whether or not the guest ever serves.
        is_expected = route.endpoint.stands_by and self.wanted is None
        if self.refusal is not None:
            return (str(self.refusal),)
        if self._is_through:
            return (f"Lost the line to {route}, and dials again.",)
        if status is channels.OTHER_COMMAND and not route.endpoint.stands_by:
            return (f"{cause}.",)
        if status is grpc.StatusCode.UNIMPLEMENTED:
            return (
                f"{route} is no vfl party or runs {UNNAMED_RELEASE}, and {route.endpoint.name} "
                f"runs vfl {VERSION}. Install the same release at all parties.",
            )
        if self._is_long_silent and (self._dialler.failed_handshake or not is_expected):
            return (
                f"{route} is not reached yet.",
                "Check that it runs vfl serve, its address and the certificates. The last try "
                f"ended with: {cause}",
            )
        return ()

    async def _converse(self, call: Any) -> None:
        route = self.route
        mine = greeting_of(route.endpoint, route.peer)
        await call.write(mine.to_frame())
        while (frame := await call.read()) is not grpc.aio.EOF:
            theirs = LineGreeting.from_frame(frame)
            if objection := mine.objection(theirs):
                raise MalformedError(objection)
            self.wanted, self.refusal = list(filter(is_run, theirs.wanted)), None
            self._is_through, self._told, self._last_heard = True, "", time.monotonic()
            # Nothing waits for this stream, so it tries a renewed certificate while the lines last.
            if route.keyring is not None and route.keyring.current is not self._dialler.tls:
                self._is_through = False
                raise MalformedError("its certificate is renewed")
            await call.write(b"")


class LineClient(_Caller):
    """One line, for one model."""

    def __init__(self, route: Route, log: Log, model: str, record: LineRecord | None) -> None:
        super().__init__(route, log)
        self._record = record or LineRecord()
        self._greeting = greeting_of(route.endpoint, route.peer, model=model)
        self._is_through = False

    async def keep_replying(self, reply: Callable[[Packet], Packet]) -> NoReturn:
        """It dials again whenever the line breaks. The `Follower` tells of a peer that is gone."""
        has_warned = False
        while True:
            with suppress(TurnedAwayError):
                status = await self._call(channels.LINE, partial(self._converse, reply))
                is_taken = status is grpc.StatusCode.ALREADY_EXISTS
                is_refused = is_taken or self._dialler.failed_handshake
                if is_refused and self._is_long_silent and not has_warned:
                    has_warned, cause = True, self._dialler.last_failure
                    model = self._greeting.model
                    self._log.warn(f"It gets no line to {self.route} for model {model}: {cause}")
            if self._is_through:
                self._dialler.note_success()
                self._is_through, has_warned = False, False
            await asyncio.sleep(self._dialler.next_pause())

    async def refuse(self, error: Error) -> None:
        """In place of `keep_replying`, with a greeting that the other end is to turn away."""

        def reply(_: Packet) -> NoReturn:
            raise error

        async def keep_telling() -> NoReturn:
            while True:
                await self._call(channels.LINE, partial(self._converse, reply))
                await asyncio.sleep(self._dialler.next_pause())

        self._greeting = self._greeting.model_copy(update={"refusal": public_part(error)})
        with suppress(Error, asyncio.TimeoutError):
            await asyncio.wait_for(keep_telling(), greeting.SECONDS_TO_REFUSE)

    async def _greet(self, call: Any) -> bool:
        """Whether both ends have recorded that they met."""
        record = self._record
        own_line, peers_line = await record.lines()
        own = {"introduction": Introduction(ledger=own_line), "met": peers_line}
        await call.write(self._greeting.model_copy(update=own).to_frame())
        if (frame := await call.read()) is grpc.aio.EOF:
            return False
        if not await record.take_welcome(LineGreeting.from_frame(frame).introduction):
            raise MalformedError("it has started anew")
        await call.write(b"")
        return True

    async def _converse(self, reply: Callable[[Packet], Packet], call: Any) -> None:
        if not await self._greet(call):
            return
        while (frame := await call.read()) is not grpc.aio.EOF:
            if not self._is_through:
                self._is_through = True
                self._log.note(f"Connected to {self.route}, for model {self._greeting.model}.")
            self._record.count(request := packet_of(frame), is_sent=False)
            self._record.count(answer := reply(request), is_sent=True)
            self._last_heard = time.monotonic()
            await call.write(frame_of(answer))
