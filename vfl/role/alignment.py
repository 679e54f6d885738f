"""Private set intersection by Diffie–Hellman, between the guest and each host.

The guest sends a·H(id). A host returns tags of b·a·H(id) in the same order, and sends b·H(id) for
its own ids. The guest multiplies those by a, and equal tags are equal ids. Points travel sorted by
their bytes, which says nothing about the ids behind them.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import fastahe
from fastahe import curve
from vfl.arrays import Positions
from vfl.data import shards
from vfl.data.rows import Rows
from vfl.engine.base import Engine
from vfl.errors import InputError, PeerError
from vfl.role.contents import Json, Numbers, Points
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message

DOMAIN = b"vfl-alignment-V01-CS01-with-secp256k1_XMD:SHA-256_SSWU_RO_"
# A tag is 128 bits of a point's x.
_TAG_BYTES = 16
Strings = NDArray[np.bytes_]

GUEST_IDS = Message(
    "ids",
    TO_HOST,
    Points(curve.POINT_BYTES),
    "Its hashed ids, times a one-time secret.",
    reveals="How many rows the guest has, or with `join` how many customers.",
)
FILES = Message[int](
    "files",
    TO_GUEST,
    Json(Literal[1, 2]),
    "The number of its files.",
    reveals="Whether a host keeps its validation rows in a file of their own.",
)
HOST_IDS = Message(
    "ids",
    TO_GUEST,
    Points(curve.POINT_BYTES),
    "Its hashed ids, times a one-time secret.",
    reveals="How many rows each host has.",
)
TAGS = Message(
    "marks",
    TO_GUEST,
    Points(_TAG_BYTES),
    "Tags of the guest's ids under both secrets.",
    reveals="Which of its own ids each host has.",
)
MATCHES = Message(
    "matches",
    TO_HOST,
    Numbers(np.uint32),
    "Which of the host's blinded ids all parties share.",
    reveals="Which of its own customers take part: those that train, validate or are scored.",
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
    "scoring. If training draws batches or samples of rows, also the order of those rows' ids.",
    is_optional=True,
)
MESSAGES = (GUEST_IDS, FILES, HOST_IDS, TAGS, MATCHES, JOINED, CUSTOMERS)

NO_MATCH_CAUSES = (
    "Ids match only as the same text. Likely causes: `id` names another column, or lists columns "
    "in another order; one export lost leading zeros, added .0 or changed the case; the files "
    "cover different customers."
)


def _blind(secret: bytes, ids: pa.Array) -> bytes:
    return curve.Scalar(secret).times_hashes(DOMAIN, ids.cast(pa.binary()).to_pylist())


def _tag(secret: bytes, points: bytes) -> bytes:
    products = np.frombuffer(curve.Scalar(secret).times(points), np.uint8)
    return products.reshape(-1, curve.POINT_BYTES)[:, 1 : 1 + _TAG_BYTES].tobytes()


def _join(parts: Iterator[bytes], size: int) -> Strings:
    joined = bytearray()
    for part in parts:
        joined += part
    return np.frombuffer(joined, f"S{size}")


def _blind_ids(engine: Engine, secret: bytes, sets: list[Rows]) -> tuple[Strings, Positions]:
    """secret·H(id) in sorted order, and the row of each."""
    tasks = (engine.submit(_blind, secret, ids) for rows in sets for ids in rows.id_shards())
    points = _join(engine.stream(tasks), curve.POINT_BYTES)
    order = np.argsort(points)
    return points[order], order


def _tag_all(engine: Engine, secret: bytes, points: Strings, wrong: PeerError) -> Strings:
    """A tag of secret·P for each point, or the error `wrong` if one is invalid."""
    tasks = (engine.submit(_tag, secret, points[run].tobytes()) for run in shards.cut(len(points)))
    try:
        return _join(engine.stream(tasks), _TAG_BYTES)
    except fastahe.FormatError:
        raise wrong from None


def _find(wanted: Strings, among: Strings) -> Positions:
    """The position of each, or −1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among)
    nearest = order[np.minimum(among[order].searchsorted(wanted), len(among) - 1)]
    return np.where(among[nearest] == wanted, nearest, -1)


def intersect_as_guest(party: Party, sets: list[Rows], required: bool = True) -> list[Positions]:
    """For training and validation rows, or for rows to score: those that every host has.

    They are in the order that the hosts have too, which with `join` may be that of the customers. A
    set without any is an error if matches are `required`, and else a warning.
    """
    if not sets[0].is_joined:
        return _intersect(party, sets, required)
    for host in party.hosts:
        host.send(JOINED, None)
    customers, places = zip(*(rows.by_customer() for rows in sets), strict=True)
    # The order of the guest's own ids stays its secret, unless a random draw of rows needs it.
    needs_order = [len(sets) > 1 and party.job.params.draws_rows, False]
    found = []
    for shared, own, is_needed in zip(
        _intersect(party, list(customers), required), places, needs_order, strict=False
    ):
        matched = np.flatnonzero(np.isin(own, shared))
        found.append(matched if is_needed else matched[np.argsort(own[matched], kind="stable")])
        for host in party.hosts:
            host.send(CUSTOMERS, shared.searchsorted(own[found[-1]]))
    return found


def _intersect(party: Party, sets: list[Rows], required: bool) -> list[Positions]:
    secret = curve.new_scalar()
    points, order = _blind_ids(party.engine, secret, sets)
    for host in party.hosts:
        host.send(GUEST_IDS, points)
    del points

    # For each host and set, where each row stands among the host's blinded ids.
    places: list[list[Positions]] = []
    set_ends = np.cumsum([len(rows) for rows in sets[:-1]], dtype=int)
    for host in party.hosts:
        files = [
            _tag_all(party.engine, secret, host.receive(HOST_IDS), host.malformed(HOST_IDS))
            for _ in range(host.receive(FILES))
        ]
        own = np.split(host.receive(TAGS, len(order))[np.argsort(order)], set_ends)
        pairs = zip(own, (files[0], files[-1]), strict=False)
        places.append([_find(tags, file) for tags, file in pairs])

    shared = []
    for index, rows in enumerate(sets):
        found = {host.name: own[index] for host, own in zip(party.hosts, places, strict=True)}
        shared.append(np.flatnonzero(np.min(list(found.values()), axis=0) >= 0))
        if len(rows) and not len(shared[-1]):
            strangers = [name for name, positions in found.items() if positions.max() < 0]
            error = no_match(party.name, strangers, "validation ids" if index else "ids")
            if required:
                raise error
            party.log.flag(str(error))
    for host, own in zip(party.hosts, places, strict=True):
        for kept, positions in zip(shared, own, strict=True):
            host.send(MATCHES, np.sort(positions[kept]))
    return shared


def intersect_as_host(party: Party, files: list[Rows], training: bool) -> list[Rows]:
    """The rows to score, or the training rows from the first file and the validation rows from the
    last.
    """
    secret, guest = curve.new_scalar(), party.guest
    blinded = [_blind_ids(party.engine, secret, [rows]) for rows in files]
    if is_joined := guest.sends_next(JOINED):
        guest.receive(JOINED)
    theirs = guest.receive(GUEST_IDS)
    guest.send(FILES, len(files))
    for points, _ in blinded:
        guest.send(HOST_IDS, points)
    guest.send(TAGS, _tag_all(party.engine, secret, theirs, guest.malformed(GUEST_IDS)))

    def receive_matches(file: int, least: int) -> Rows:
        positions, (_, order) = guest.receive(MATCHES), blinded[file]
        is_rising = np.all(positions[1:] > positions[:-1])
        is_valid = is_rising and len(positions) >= least and np.all(positions < len(order))
        guest.require(is_valid, MATCHES)
        return files[file].take(np.sort(order[positions]))

    def repeated(customers: Rows) -> Rows:
        places = guest.receive(CUSTOMERS)
        guest.require(np.array_equal(np.unique(places), np.arange(len(customers))), CUSTOMERS)
        return customers.take(places)

    found = [receive_matches(0, least=int(training))]
    if training:
        found.append(receive_matches(len(files) - 1, least=0))
    return list(map(repeated, found)) if is_joined else found


def no_match(guest: str, strangers: list[str], what: str) -> InputError:
    where = f"at {' or '.join(strangers)}" if strangers else "at all hosts together"
    return InputError(
        f"None of the {what} of {guest} is found {where}. {NO_MATCH_CAUSES}", public=True
    )
