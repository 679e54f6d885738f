"""One host, as the guest's service sees it."""

import asyncio
from enum import Enum
from pathlib import Path

from vfl.serving import messages
from vfl.serving.messages import Fetch, Lookup, Offer, Poll, Status, pack, unpack
from vfl.serving.table import path_of
from vfl.storage import atomic
from vfl.terms.tally import Tally
from vfl.transport.frames import MalformedError, Packet
from vfl.transport.lines import Line

# A host is slow if it takes longer than this, plus so much for each lookup that it has waiting.
_PATIENCE = 1.0
_SECONDS_PER_LOOKUP = 0.00025


class Cause(Enum):
    """Why a host has no answer."""

    DOWN = "is not connected"
    SLOW = "does not answer in time"
    BUDGET = "has too few lookups left today, under its `max_lookups`"
    TABLE = "has no table ready"


class AbsentError(Exception):
    def __init__(self, host: str, cause: Cause) -> None:
        super().__init__(f"{host} {cause.value}")
        self.host, self.cause = host, cause


class Partner:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self.tally = Tally(folder / f"lookups.{name}.json")
        self.line: Line | None = None
        # The last that it sent, which is kept while it is down.
        self.status: Status | None = None
        # Tables that it should check.
        self.doubted: list[str] = []

    def require_line(self) -> Line:
        if self.line is None or not self.line.is_open:
            raise AbsentError(self.name, Cause.DOWN)
        if self.line.is_stalled:
            raise AbsentError(self.name, Cause.SLOW)
        return self.line

    def require_ready(self, table: str | None, lookups: int) -> None:
        self.require_line()
        if self.status is None or all(offer.table != table for offer in self.status.offers):
            raise AbsentError(self.name, Cause.TABLE)
        if self.status.lookups_left is not None and self.status.lookups_left < lookups:
            raise AbsentError(self.name, Cause.BUDGET)

    async def poll(self, line: Line, poll: Poll) -> bool:
        """Whether it answered in time."""
        self.doubted = []
        if (reply := await line.ask(pack(messages.POLL, poll), _PATIENCE)) is not None:
            self.status = unpack(messages.STATUS, reply)
        return reply is not None

    def _content(self, line: Line, reply: Packet | None, expected: str) -> bytes:
        if reply is None:
            raise AbsentError(self.name, Cause.SLOW if line.is_open else Cause.DOWN)
        if reply.name == expected and reply.payload:
            return reply.payload
        try:
            refusal = unpack(messages.REFUSAL, reply)
        except MalformedError:
            line.close()
            raise AbsentError(self.name, Cause.DOWN) from None
        raise AbsentError(self.name, Cause.BUDGET if refusal == "budget" else Cause.TABLE)

    async def look_up(self, table: str, points: bytes, count: int) -> bytes:
        """Returns the points times the table's key."""
        line, request = self.require_line(), pack(messages.LOOKUP, Lookup(table, points))
        reply = await line.ask(request, _PATIENCE, count * _SECONDS_PER_LOOKUP)
        evaluated = self._content(line, reply, messages.EVALUATED.name)
        if len(evaluated) != len(points):
            line.close()
            raise AbsentError(self.name, Cause.DOWN)
        if self.status is not None and (left := self.status.lookups_left) is not None:
            self.status = self.status._replace(lookups_left=max(0, left - count))
        # That can wait until the applicant has a score.
        asyncio.get_running_loop().call_soon(self.tally.add, count)
        return evaluated

    async def fetch(self, offer: Offer, patience: float) -> None:
        """A piece at a time, so that lookups pass between them."""
        line = self.require_line()
        # The table's hash shows any damage, so it need not be forced to the disk.
        with atomic(path_of(self._folder, offer.table), durable=False) as file:
            while file.tell() < offer.size:
                request = pack(messages.FETCH, Fetch(offer.table, file.tell()))
                piece = self._content(line, await line.ask(request, patience), messages.PIECE.name)
                await asyncio.to_thread(file.write, piece)
