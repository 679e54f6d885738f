"""The end of the lines that listens and asks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from vfl.errors import Error, PeerError
from vfl.events import Log
from vfl.transport import channels
from vfl.transport.channels import grpc
from vfl.transport.credentials import fingerprint_of
from vfl.transport.frames import MalformedError, printable
from vfl.transport.greeting import (
    SECONDS_TO_GREET,
    Admission,
    Introduction,
    LineGreeting,
    already_joined,
    certificate_of_caller,
    chain_of_caller,
)
from vfl.transport.keyring import Keyring
from vfl.transport.lines import Line, LineRecord, greeting_of
from vfl.transport.topology import Endpoint

_SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_WISHES = 0.05, 0.5


class Desk(NamedTuple):
    """Takes the lines for one model. A line is closed when `attend` returns."""

    attend: Callable[[str, Line], Awaitable[None]]
    # By caller.
    records: Mapping[str, LineRecord]


class LineServer:
    """Takes the calls. Each caller has one line at a time for each model."""

    def __init__(self, endpoint: Endpoint, keyring: Keyring | None, log: Log) -> None:
        self._endpoint, self._keyring, self._log = endpoint, keyring, log
        self._admission = Admission(endpoint, keyring is not None, log.warn)
        # By model, and then by caller.
        self._desks: dict[str, Desk] = {}
        self._lines: dict[str, dict[str, Line]] = {}
        # By caller, the last model that it has refused and why. It may say so again and again.
        self._refusals: dict[str, tuple[str | None, str]] = {}
        # The certificate that each caller has last shown, in PEM form.
        self.chains: dict[str, bytes] = {}
        streams: dict[str, Callable[..., Any]] = {
            channels.LINE: self._take,
            channels.WISHES: self._tell_wishes,
            channels.LINK: self._tell_the_command,
        }
        self._server = grpc.aio.server(
            handlers=channels.handlers(streams),
            options=[*channels.OPTIONS, *self._admission.options],
            maximum_concurrent_rpcs=self._admission.most_streams,
        )

    async def listen(self, address: str) -> int:
        """Returns the port. If it raises, another address may be tried."""
        keyring = self._keyring
        port = channels.bind(self._server, address, (lambda: keyring.current) if keyring else None)
        await self._server.start()
        return port

    async def close(self) -> None:
        await self._server.stop(0)

    def open_desk(self, model: str, desk: Desk) -> None:
        self._desks[model], self._lines[model] = desk, {}
        self._refusals.clear()

    def close_desk(self, model: str) -> None:
        del self._desks[model]
        for line in self._lines.pop(model).values():
            line.close()

    async def _refuse(self, context: Any, status: Any, reason: str) -> None:
        self._admission.note_refusal(reason)
        await context.abort(status, reason)

    async def _tell_the_command(self, _: object, context: Any) -> None:
        await context.abort(
            channels.OTHER_COMMAND,
            f"{self._endpoint.name} runs vfl serve at that address, which takes no part in a run. "
            "Run vfl serve too, or give it a `serve_address` so that both can run side by side",
        )

    async def _recognise(self, context: Any) -> LineGreeting | None:
        """None for a caller that is silent or is turned away."""
        try:
            first = await asyncio.wait_for(context.read(), SECONDS_TO_GREET)
            theirs = LineGreeting.from_frame(first or b"")
            self._admission.require_known(theirs, context)
            mine = greeting_of(self._endpoint, theirs.name)
            if reason := mine.other_release(theirs) or mine.objection(theirs):
                raise MalformedError(reason)
        except asyncio.TimeoutError:
            return None
        except MalformedError as error:
            await self._refuse(context, grpc.StatusCode.PERMISSION_DENIED, str(error))
            return None
        return theirs

    async def _tell_wishes(self, _: object, context: Any) -> None:
        """For as long as the caller answers each with an empty frame."""
        if (theirs := await self._recognise(context)) is None:
            return
        if (chain := chain_of_caller(context)) is not None:
            self.chains[theirs.name] = chain
        with suppress(asyncio.TimeoutError):
            while True:
                told, due = list(self._desks), time.monotonic() + _SECONDS_BETWEEN_WISHES
                await context.write(
                    greeting_of(self._endpoint, theirs.name, wanted=told).to_frame()
                )
                if await asyncio.wait_for(context.read(), SECONDS_TO_GREET) is grpc.aio.EOF:
                    return
                while told == list(self._desks) and time.monotonic() < due:
                    await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def _welcome(
        self, context: Any, theirs: LineGreeting, record: LineRecord, refusal: Error | None = None
    ) -> bool:
        """Whether both ends have recorded that they met."""
        shown = {"certificate": certificate_of_caller(context)}
        with suppress(Error, asyncio.TimeoutError):
            caller = theirs.introduction.model_copy(update=shown)
            line = await record.take_call(caller, theirs.met, refusal)
            keyring = self._keyring
            certificate = fingerprint_of(keyring.current.certificate) if keyring else None
            own = Introduction(ledger=line, certificate=certificate)
            await context.write(
                greeting_of(self._endpoint, theirs.name, introduction=own).to_frame()
            )
            reply = await asyncio.wait_for(context.read(), SECONDS_TO_GREET)
            return reply is not grpc.aio.EOF and theirs.met in (None, line)
        return False

    async def _hear_refusal(self, context: Any, theirs: LineGreeting, record: LineRecord) -> None:
        reason = printable(theirs.refusal or "").removesuffix(".")
        if self._refusals.get(theirs.name) != (theirs.model, reason):
            self._refusals[theirs.name] = theirs.model, reason
            self._log.warn(f"{theirs.name} cannot serve the model {theirs.model}: {reason}.")
        if await self._welcome(context, theirs, record, PeerError(f"{reason}.")):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, reason)

    async def _take(self, _: object, context: Any) -> None:
        if (theirs := await self._recognise(context)) is None:
            return
        if theirs.model is None or (desk := self._desks.get(theirs.model)) is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "it wants no line for that model")
            return
        name, caller, lines = theirs.name, theirs.introduction.ledger, self._lines[theirs.model]
        record, earlier = desk.records.get(name) or LineRecord(), lines.get(name)
        if earlier is not None and caller is not None and earlier.caller == caller:
            earlier.close()
        if theirs.refusal is not None:
            await self._hear_refusal(context, theirs, record)
            return
        if earlier is not None:
            if earlier.is_open and not earlier.is_stalled:
                await self._refuse(context, grpc.StatusCode.ALREADY_EXISTS, already_joined(name))
            earlier.close()
        lines[name] = line = Line(record, caller)
        tasks: list[asyncio.Future[None]] = []
        try:
            if await self._welcome(context, theirs, record):
                parts = line.read_from(context), line.write_to(context), desk.attend(name, line)
                tasks = [asyncio.ensure_future(part) for part in parts]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            line.close()
            for task in tasks:
                task.cancel()
            # However a stream ends, it is the same to those who ask.
            await asyncio.gather(*tasks, return_exceptions=True)
