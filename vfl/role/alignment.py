"""Private set intersection between the guest and each host, for training and screening.

A host sends a tag for each of its ids, from the batch OPRF. The guest has the tags of its own ids,
and answers with the places of those that all parties share.
"""

from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from fastahe.oprf import TAG_BYTES
from vfl.arrays import Positions
from vfl.data.id_shapes import IdShape, likely_cause, shape_of
from vfl.data.rows import Rows
from vfl.errors import InputError
from vfl.events import Log
from vfl.role import oprf, tags
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message

# The part of a secret that is the tag, in a host's first and second file. One tag for both would
# show how many ids they have in common.
_TAGS_OF_FILES = slice(TAG_BYTES), slice(TAG_BYTES, 2 * TAG_BYTES)
# Where this share of the smaller file matches, the form of the ids is not in the way.
_MOST = 0.9

FILES = Message[list[int]](
    "files",
    TO_GUEST,
    Json(Annotated[list[oprf.IdCount], Field(min_length=1, max_length=2)]),
    "The number of rows in each of its files.",
    reveals="How many rows each host has, and whether it keeps its validation rows in a file of "
    "their own.",
)
GUEST_SHAPE = Message[tuple[IdShape, bool]](
    "id format",
    TO_HOST,
    Json(tuple[IdShape, bool]),
    "If over a tenth of the smaller file does not match, the format of its ids, and whether under "
    "a tenth does.",
    reveals="The format that many of the guest's ids share, such as their length or whether they "
    "are e-mail addresses.",
    is_optional=True,
)
HOST_SHAPE = Message[IdShape](
    "id format",
    TO_GUEST,
    Json(IdShape),
    "In reply, the format of its own ids.",
    reveals="The format that many of a host's ids share, such as their length or whether they are "
    "e-mail addresses.",
    is_optional=True,
)
MATCHES = Message(
    "matches",
    TO_HOST,
    Numbers(np.uint32),
    "Which of the host's tags all parties share.",
    reveals="Which of its own customers take part: those that train, validate or are screened.",
)
JOINED = Message[None](
    "joined",
    TO_HOST,
    Json(None),
    "With `join`, that it has that key.",
    reveals=None,
    is_optional=True,
)
CUSTOMERS = Message(
    "customers",
    TO_HOST,
    Numbers(np.uint32),
    "With `join`, the customer of each of its matched rows.",
    reveals="How many of the guest's rows each matched customer has, in training, validation or "
    "screening. If training draws batches or samples of rows, also the order of those rows' ids.",
    is_optional=True,
)
ADMITTED = Message[None](
    "admitted",
    TO_GUEST,
    Json(None),
    "From a host that runs alone, that the matches meet its `min_overlap`.",
    reveals=None,
    is_optional=True,
)
MESSAGES = (
    JOINED,
    *oprf.MESSAGES,
    FILES,
    tags.TAGS,
    GUEST_SHAPE,
    HOST_SHAPE,
    MATCHES,
    ADMITTED,
    CUSTOMERS,
)

NO_MATCH_CAUSES = (
    "Ids match only as the same text. Likely causes: `id` names another column, or lists columns "
    "in another order; one export lost leading zeros, added .0 or changed the case; addresses or "
    "telephone numbers need `normalize`; the files cover different customers."
)


def intersect_as_guest(party: Party, sets: list[Rows]) -> list[Positions]:
    """For training and perhaps validation rows: those that every host has.

    They are in the order that the hosts have too, which with `join` may be that of the customers. A
    set without any is an error.
    """
    if not sets[0].is_joined:
        return _intersect(party, sets)
    for host in party.hosts:
        host.send(JOINED, None)
    customers, places = zip(*(rows.by_customer() for rows in sets), strict=True)
    # The order of the guest's own ids stays its secret, unless a random draw of rows needs it.
    needs_order = [len(sets) > 1 and party.job.params.draws_rows, False]
    found = []
    for shared, own, is_needed in zip(
        _intersect(party, list(customers)), places, needs_order, strict=False
    ):
        matched = np.flatnonzero(np.isin(own, shared))
        found.append(matched if is_needed else matched[np.argsort(own[matched], kind="stable")])
        for host in party.hosts:
            host.send(CUSTOMERS, shared.searchsorted(own[found[-1]]))
    return found


def _places_at_host(
    party: Party, asked: oprf.Asked, host: str, sets: int
) -> tuple[list[int], list[Positions]]:
    """The rows of its files, and for each set where each id stands among its tags, or −1."""
    peer, files = party.peers[host], party.peers[host].receive(FILES)
    peer.require(len(files) <= sets, FILES)
    served = [range(sets)] if len(files) == 1 else [range(1), range(1, 2)]
    places = []
    for numbers, rows, part in zip(served, files, _TAGS_OF_FILES, strict=False):
        own = asked.secrets(host, numbers, part)
        found = tags.find(party, peer, asked.ids, rows, own)
        places.append(np.empty(len(own.rows), np.int64))
        places[-1][own.rows] = np.where(found.is_there, found.places, -1)
    return files, np.split(np.concatenate(places), asked.set_ends[:-1])


def _intersect(party: Party, sets: list[Rows]) -> list[Positions]:
    asked, files, places = oprf.Asked(party, sets), {}, {}
    for host in party.hosts:
        files[host.name], places[host.name] = _places_at_host(party, asked, host.name, len(sets))
    del asked

    shared = [
        np.flatnonzero(np.min(each, axis=0) >= 0) for each in zip(*places.values(), strict=True)
    ]
    causes = {}
    for host in party.hosts:
        # A host knows these numbers too, so the message's presence tells it nothing.
        overlap = Overlap(sum(map(len, shared)), sum(map(len, sets)), sum(files[host.name]))
        if overlap.is_poor:
            host.send(GUEST_SHAPE, (own := shape_of(sets[0].ids), overlap.is_slight))
            shapes = {party.name: own, host.name: host.receive(HOST_SHAPE)}
            causes[host.name] = tell_cause(party.log, shapes, overlap.is_slight)
    for index, rows in enumerate(sets):
        if len(rows) and not len(shared[index]):
            strangers = [name for name, own in places.items() if own[index].max() < 0]
            # All peers hear of the error, and no host is to learn another's format.
            cause = causes.get(party.hosts[0].name) if len(party.hosts) == 1 else None
            raise no_match(party.name, strangers, "validation ids" if index else "ids", cause)
    for host in party.hosts:
        for kept, positions in zip(shared, places[host.name], strict=True):
            host.send(MATCHES, np.sort(positions[kept]))
    # A host's refusal is to come before any of the guest's own for too few rows.
    for host in party.hosts if party.recording is not None else ():
        host.receive(ADMITTED)
    return shared


class Overlap(NamedTuple):
    matches: int
    guest_ids: int
    host_ids: int

    @property
    def is_poor(self) -> bool:
        return self.matches < _MOST * min(self.guest_ids, self.host_ids)

    @property
    def is_slight(self) -> bool:
        return self.matches < (1 - _MOST) * min(self.guest_ids, self.host_ids)


def tell_cause(log: Log, shapes: dict[str, IdShape], hardly_any: bool) -> str | None:
    """Warns if the formats explain why few ids match, in the same words at both parties."""
    cause = likely_cause({name: shapes[name] for name in sorted(shapes)}, hardly_any)
    if cause is not None:
        log.flag(f"Many ids do not match. {cause}")
    return cause


def intersect_as_host(party: Party, files: list[Rows], training: bool) -> list[Rows]:
    """The rows to screen, or the training rows from the first file and the validation rows from the
    last.
    """
    guest = party.guest
    if is_joined := guest.sends_next(JOINED):
        guest.receive(JOINED)
    admit = partial(party.terms.admit_ids, own_rows=sum(map(len, files)))
    guest_ids, tagged = oprf.answer(party, list(zip(files, _TAGS_OF_FILES, strict=False)), admit)
    guest.send(FILES, [len(rows) for rows in files])
    for own in tagged:
        tags.send(party, guest_ids, own)
    if guest.sends_next(GUEST_SHAPE):
        (theirs, hardly_any), shape = guest.receive(GUEST_SHAPE), shape_of(files[0].ids)
        tell_cause(party.log, {party.name: shape, guest.name: theirs}, hardly_any)
        guest.send(HOST_SHAPE, shape)

    def receive_matches(file: int, least: int) -> Rows:
        positions, order = guest.receive(MATCHES), tagged[file].rows
        is_rising = np.all(positions[1:] > positions[:-1])
        is_valid = is_rising and len(positions) >= least and np.all(positions < len(order))
        guest.require(is_valid, MATCHES)
        return files[file].take(np.sort(order[positions]))

    def repeated(customers: Rows) -> Rows:
        places = guest.receive(CUSTOMERS)
        guest.require(np.array_equal(np.unique(places), np.arange(len(customers))), CUSTOMERS)
        return customers.take(places)

    found = [receive_matches(0, least=1)]
    if training:
        found.append(receive_matches(len(files) - 1, least=0))
    party.terms.admit_overlap(found)
    if party.recording is not None:
        guest.send(ADMITTED, None)
    return list(map(repeated, found)) if is_joined else found


def no_match(guest: str, strangers: list[str], what: str, cause: str | None = None) -> InputError:
    where = f"at {' or '.join(strangers)}" if strangers else "at all hosts together"
    return InputError(
        f"None of the {what} of {guest} is found {where}. {cause or NO_MATCH_CAUSES}", public=True
    )
