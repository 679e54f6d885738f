"""Hands out a host's table, and answers blinded lookups within its budget."""

from contextlib import suppress

import fastahe
from fastahe import curve
from vfl.errors import RefusalError
from vfl.serving import messages
from vfl.serving.host.premises import Premises
from vfl.serving.host.store import TableStore
from vfl.serving.messages import Fetch, Lookup, Poll, Status, pack, unpack
from vfl.serving.record import ServiceRecord
from vfl.serving.table import path_of
from vfl.terms.tally import Tally
from vfl.transport.frames import PART_BYTES, MalformedError, Packet


class Replies:
    """To one replica of the guest, for one model."""

    def __init__(
        self,
        host: Premises,
        replica: str,
        store: TableStore,
        tally: Tally,
        limit: int | None,
        record: ServiceRecord | None,
    ) -> None:
        """`limit` is the model's own `max_lookups`."""
        self._store, self._tally, self._log = store, tally, host.log
        self._budget, self._limit = host.budget, limit
        self._replica, self._record, self._has_refused = replica, record, False
        self._spent = RefusalError(
            f"{host.name} has too few lookups left today, under its `max_lookups`."
        )

    def __call__(self, request: Packet) -> Packet:
        match request.name:
            case messages.LOOKUP.name:
                return self._look_up(unpack(messages.LOOKUP, request))
            case messages.FETCH.name:
                return self._fetch(unpack(messages.FETCH, request))
            case _:
                return self._status(unpack(messages.POLL, request))

    def _left(self) -> int | None:
        self._budget.level(self._tally)
        limit = self._budget.limit(self._limit)
        return None if limit is None else max(0, limit - self._tally.today)

    def _note_spent(self) -> None:
        if self._record is not None:
            self._record.note_spent_budget(self._spent)

    def _status(self, poll: Poll) -> Packet:
        self._store.note_poll(self._replica, poll)
        status = Status(self._store.mask_key, self._store.offers(self._replica), self._left())
        # A guest that hears this asks no more, and so is never refused.
        if status.lookups_left == 0:
            self._note_spent()
        return pack(messages.STATUS, status)

    def _fetch(self, fetch: Fetch) -> Packet:
        key, piece = self._store.tables.get(fetch.table), b""
        if key is not None and fetch.start < key.size:
            with suppress(OSError), path_of(self._store.folder, key.table).open("rb") as file:
                file.seek(fetch.start)
                piece = file.read(min(PART_BYTES, key.size - fetch.start))
            if not piece:
                self._store.doubt(key.table)
        return pack(messages.PIECE, piece) if piece else pack(messages.REFUSAL, "table")

    def _look_up(self, lookup: Lookup) -> Packet:
        count, rest = divmod(len(lookup.points), curve.POINT_BYTES)
        if rest or not count:
            raise MalformedError("a lookup holds no whole points")
        if (key := self._store.tables.get(lookup.table)) is None:
            return pack(messages.REFUSAL, "table")
        self._budget.level(self._tally)
        if not self._tally.add(count, self._budget.limit(self._limit)):
            if not self._has_refused:
                left = self._left()
                self._log.warn(
                    f"Refused {count:,} lookups, as `max_lookups` leaves {left:,} today."
                )
            self._has_refused = True
            self._note_spent()
            return pack(messages.REFUSAL, "budget")
        if self._left() == 0:
            self._log.warn("Today's `max_lookups` are spent. The count starts anew at 00:00 UTC.")
        self._has_refused = False
        try:
            return pack(messages.EVALUATED, key.scalar.times(lookup.points))
        except fastahe.FormatError:
            raise MalformedError("a lookup holds a point that is not on the curve") from None
