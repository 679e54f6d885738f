"""Scoring a batch: a host seals an answer for each of its rows, and the guest opens its own.

It is the sealed table of `vfl serve`, under secrets that last for one batch. Nothing that the guest
sends or does here depends on which of its ids a host has, until it opens the entries.
"""

from typing import NamedTuple, Protocol

import numpy as np

import fastahe
from fastahe import oprf
from fastahe.oprf import Strings
from vfl.arrays import Bits, Positions
from vfl.data import shards
from vfl.data.id_shapes import IdShape, shape_of
from vfl.data.rows import Rows
from vfl.role import masks, tags
from vfl.role.answers import Answering, Answers, in_messages
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, Message
from vfl.role.oprf import MESSAGES as OF_THE_OPRF
from vfl.role.oprf import Asked, IdCount, answer, capacity
from vfl.role.peer import Peer

_WHOLE_SECRET = slice(oprf.SECRET_BYTES)


class File(NamedTuple):
    rows: IdCount
    shape: IdShape


FILE = Message[File](
    "file",
    TO_GUEST,
    Json(File),
    "The number of its rows, and the format of its ids.",
    reveals="How many rows each host has, and the format that many of its ids share, such as their "
    "length or whether they are e-mail addresses.",
)
MESSAGES = (*OF_THE_OPRF, FILE, tags.TAGS)


class Budget(Protocol):
    """Both take the number of the guest's ids and their `capacity`, and raise to refuse them."""

    def admit(self, ids: int, places: int) -> None: ...

    def spend(self, ids: int, places: int) -> None: ...


class Sealer:
    """A host's side. Once it is made, the guest has the tags."""

    def __init__(self, party: Party, rows: Rows, budget: Budget) -> None:
        self._party = party
        self.asked, [own] = answer(party, [(rows, _WHOLE_SECRET)], budget.admit)
        oprf.require_distinct(own.strings)
        budget.spend(self.asked, capacity(self.asked))
        party.guest.send(FILE, File(len(rows), shape_of(rows.ids)))
        tags.send(party, self.asked, own)
        self._secrets, self._order = own
        # In the order of the ids, an entry's place would tell about ids that nobody asked for.
        self.rows, self._ids = rows.without_ids().take(own.rows), rows.ids

    def send(self, message: Message[Answers], answering: Answering, watched: Positions) -> Answers:
        """Takes answers for `rows`. Returns those of the file's `watched` rows, without masks."""
        party, summands = self._party, answering.summands
        own_masks = masks.exchange_keys(party) if summands and len(party.job.hosts) > 1 else None
        slots = np.full(len(self._order), -1, np.int32)
        slots[watched] = np.arange(len(watched))
        slots, kept = slots[self._order], np.empty((len(watched), answering.width), np.uint8)
        for run, answers in in_messages(answering, answering.width + oprf.OVERHEAD):
            kept[slots[run][slots[run] >= 0]] = answers[slots[run] >= 0]
            if own_masks is not None:
                own_masks.add_to(answers, self._ids.take(self._order[run]), summands)
            if answers.size:
                party.guest.send(message, oprf.seal(self._secrets[run], answers))
        return kept


class Entries:
    """What the guest keeps of one host's table: an entry for each of its own ids, there or not."""

    def __init__(self, party: Party, host: Peer, asked: Asked) -> None:
        """Receives the tags."""
        self._host, self._own = host, asked.secrets(host.name, range(1), _WHOLE_SECRET)
        self.file = host.receive(FILE)
        self._found = tags.find(party, host, asked.ids, self.file.rows, self._own)
        self._places_of_rows = np.empty(asked.ids, np.intp)
        self._places_of_rows[self._own.rows] = np.arange(asked.ids)

    def receive(self, message: Message[Answers], width: int) -> None:
        self.message, places = message, self._found.places
        self._entries: Strings = np.zeros((len(places), width + oprf.OVERHEAD), np.uint8)
        done, rows = 0, self.file.rows if width else 0
        while done < rows:
            entries = self._host.receive(message, -1, width + oprf.OVERHEAD)
            self._host.require(0 < len(entries) <= rows - done, message)
            among = slice(*places.searchsorted([done, done + len(entries)]))
            self._entries[among] = entries[places[among] - done]
            done += len(entries)

    @property
    def is_there(self) -> Bits:
        """For each of the guest's ids, in their order."""
        return self._found.is_there[self._places_of_rows]

    def open(self, rows: Positions) -> Answers:
        """The answers for some of the ids that are there."""
        places = self._places_of_rows[rows]
        answers = np.empty((len(rows), self._entries.shape[1] - oprf.OVERHEAD), np.uint8)
        try:
            for run in shards.cut(len(rows)) if answers.size else ():
                some = places[run]
                answers[run] = oprf.unseal(self._own.strings[some], self._entries[some])
        except fastahe.FormatError:
            raise self._host.malformed(self.message) from None
        return answers
