"""The entries of a party that serves alone. Each is of one model, one process and one of a peer's.

Another process of the party may hold the ledger for a whole attack, so only a thread of its own
waits for it. A message is counted without a lock on the ledger, and without a sync.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from vfl.errors import Error, PeerError, as_error, public_part
from vfl.job.schema import Job
from vfl.ledger.chain import Ledger, today
from vfl.ledger.lines import Facts, Pairing
from vfl.ledger.recording import Recording
from vfl.serving.messages import lookups_in, name_of
from vfl.transport.frames import Packet
from vfl.transport.greeting import Introduction
from vfl.transport.line_client import TurnedAwayError
from vfl.transport.lines import LineRecord

T = TypeVar("T")
_SECONDS_BETWEEN_LOOKS = 0.25


def opening_facts(job: Job, name: str, run: str, folder: Path | None) -> Facts:
    """`run` has trained the model, and `folder` has the tables."""
    out = None if folder is None else str(folder)
    return Facts(command="serve", party=name, guest=job.guest, model=run, out=out)


def table_folders(state: Path, guest: str) -> set[Path]:
    """Where a host has kept tables. A damaged ledger is told of once an entry is to be opened."""
    with suppress(Error), (ledger := Ledger(state)).held():
        lines = (line for line in ledger.lines if (line.command, line.guest) == ("serve", guest))
        return {Path(line.out) for line in lines if line.out}
    return set()


class ServiceRecord(LineRecord):
    """Of the lines to one peer for one model. `open` comes first."""

    _entry: Recording

    def __init__(self, state: Path, facts: Facts, peer: str) -> None:
        self._state, self._facts, self._peer = state, facts, peer
        self._out, self._in = f"{facts.party}->{peer}", f"{peer}->{facts.party}"
        self._thread = ThreadPoolExecutor(1)
        self._is_open = False
        self._met: Introduction | None = None
        # Why it cannot write, after which the party sends nothing.
        self.failure: Error | None = None
        # The last day on which a budget was spent, and what is still to be written of that.
        self._spent_on = ""
        self._spent: Error | None = None

    @property
    def can_write(self) -> bool:
        return self._is_open and self.failure is None

    async def _write(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(function, *arguments))
        except Error as error:
            self.failure = self.failure or error
            raise

    def _open(self) -> None:
        self._entry, self._is_open = Recording(self._state, self._facts), True
        self._met = None

    def _end(self, error: Error | None) -> None:
        if self._is_open:
            self._is_open = False
            self._entry.end(error)

    async def open(self) -> None:
        await self._write(self._open)

    async def close(self, error: Error | None) -> None:
        """A ledger that cannot be written must not hide the first cause."""
        try:
            with suppress(Error):
                await self._write(self._write_spent)
            await self._write(self._end, error)
        except Error:
            if error is None:
                raise
        finally:
            self._thread.shutdown(wait=False)

    async def open_count(self, opening: Callable[[Ledger], T]) -> T:
        """A count that is refused leaves the ledger as good as it was."""
        return await asyncio.wrap_future(self._thread.submit(opening, self._entry.ledger))

    async def begin_lookups(self) -> None:
        """From here on its entries have `lookups`, so that a missing count shows."""
        self._facts = self._facts.model_copy(update={"lookups": 0})
        await self._write(self._entry.add, Facts(lookups=0))

    async def tables(self) -> set[str]:
        """Those that the host's terms have admitted for this guest."""

        def read() -> set[str]:
            with (ledger := self._entry.ledger).held():
                own = {line.entry for line in ledger.lines if line.guest == self._facts.guest}
                return {line.table for line in ledger.lines if line.table and line.entry in own}

        return await self._write(read)

    def _pair(self, entry: Recording, theirs: Introduction) -> None:
        pairing = Pairing(certificate=theirs.certificate, line=theirs.ledger)
        entry.meet(Facts(), {self._peer: pairing})

    def _is_with_another(self, theirs: Introduction) -> bool:
        """An entry names one certificate, so a renewed one begins another too."""
        return self._met is not None and theirs != self._met

    def _renew(self, error: Error | None = None) -> None:
        self._end(error or PeerError(f"{self._peer} has started anew, or has a new certificate."))
        self._open()

    def _meet(self, theirs: Introduction) -> None:
        self._pair(self._entry, theirs)
        self._met = theirs

    async def lines(self) -> tuple[str | None, str | None]:
        """On its thread, where a greeting that was cut short may still be recorded."""
        return await self._write(
            lambda: (self._entry.first_line, None if self._met is None else self._met.ledger)
        )

    async def take_call(
        self, theirs: Introduction, met: str | None, refusal: Error | None
    ) -> str | None:
        def take() -> str | None:
            if met not in (None, self._entry.first_line):
                return None
            if refusal is not None and met is None:
                # Another process of the peer may be connected, and its entry goes on.
                self._pair(entry := Recording(self._state, self._facts), theirs)
                entry.end(refusal)
                return entry.first_line
            if self._is_with_another(theirs):
                self._renew()
            self._meet(theirs)
            told = self._entry.first_line
            if refusal is not None:
                self._renew(refusal)
            return told

        return await self._write(take)

    async def take_welcome(self, theirs: Introduction) -> bool:
        def take() -> bool:
            if self._is_with_another(theirs):
                self._renew()
                return False
            self._meet(theirs)
            return True

        return await self._write(take)

    def count(self, packet: Packet, is_sent: bool) -> None:
        if not self.can_write:
            raise self.failure or PeerError("The service has ended.")
        link, lookups = (self._out, lookups_in(packet)) if is_sent else (self._in, 0)
        try:
            self._entry.count(link, name_of(packet), packet.size, lookups)
        except Error as error:
            self.failure = error
            raise

    def note_spent_budget(self, refusal: Error) -> None:
        """The first of a day gets an entry."""
        if self._spent_on != (day := today()):
            self._spent_on, self._spent = day, refusal

    def _write_spent(self) -> None:
        refusal, self._spent = self._spent, None
        if refusal is not None:
            with (ledger := self._entry.ledger).held():
                day, reason = today(), public_part(refusal)
                if any(
                    each.reason == reason and each.time.startswith(day) for each in ledger.lines
                ):
                    return
            Recording(self._state, self._facts.model_copy(update={"lookups": None})).end(refusal)

    def _write_counts(self) -> None:
        self._entry.add(self._entry.counted)

    def _check(self) -> None:
        with self._entry.ledger.held():
            pass

    def _size(self) -> int | None:
        with suppress(OSError):
            return self._entry.ledger.path.stat().st_size
        return None

    async def keep_up(self) -> NoReturn:
        """It adds a line a day, and raises once the ledger is lost or could not be written."""
        day, size = today(), self._size()
        while self.failure is None:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if size != (size := self._size()):
                await self._write(self._check)
            if self._spent is not None:
                await self._write(self._write_spent)
            if day != (day := today()):
                await self._write(self._write_counts)
        raise self.failure


@asynccontextmanager
async def ending(record: ServiceRecord) -> AsyncIterator[None]:
    """Ends its entry as the service ends. One that is told to stop has finished."""
    try:
        yield
    except TurnedAwayError as cause:
        await record.close(PeerError(str(cause)))
        raise
    except Exception as cause:
        await record.close(as_error(cause))
        raise
    except BaseException:
        # A ledger that cannot be written must not hide that the service is to stop.
        with suppress(Error):
            await record.close(None)
        raise
    await record.close(None)
