"""Private set intersection by Diffie–Hellman, between the guest and each host.

The guest sends a·H(id). A host returns tags of b·a·H(id) in the same order, and sends b·H(id) for
its own ids. The guest multiplies those by a, and equal tags are equal ids. Points travel sorted by
their bytes, which says nothing about the ids behind them.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastahe import _curve
from fastahe._native import Secret
from vfl.errors import InputError
from vfl.party.context import Party
from vfl.party.rows import Positions, Rows
from vfl.transport.frames import Type
from vfl.transport.peer import Peer

TAG = b"vfl-alignment-V01-CS01-with-secp256k1_XMD:SHA-256_SSWU_RO_"
_POINT = np.dtype(f"S{_curve.POINT_BYTES}")
# 128 bits of a point's x.
_MARK = np.dtype("S16")
_BLOCK = 1 << 16
Strings = NDArray[np.bytes_]


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def blind_ids(secret: Secret, ids: pa.Array) -> tuple[Strings, Positions]:
    """secret·H(id) in sorted order, and the row of each."""
    points = np.empty(len(ids), _POINT)
    for block in _blocks(len(ids)):
        hashed = _curve.hash_to_curve(TAG, ids[block].cast(pa.binary()).to_pylist())
        points[block] = np.frombuffer(_curve.compress(_curve.multiply(secret, hashed)), _POINT)
    order = np.argsort(points)
    return points[order], order


def mark(secret: Secret, points: Strings) -> Strings:
    """Validates the points, and gives a tag of secret·P for each."""
    marks = np.empty(len(points), _MARK)
    for block in _blocks(len(points)):
        product = _curve.compress(
            _curve.multiply(secret, _curve.decompress(points[block].tobytes()))
        )
        marks[block] = np.ndarray(len(marks[block]), _MARK, product, 1, (_POINT.itemsize,))
    return marks


def _receive(peer: Peer, name: str, dtype: np.dtype[np.bytes_]) -> Strings:
    payload = peer.receive_bytes(name, Type.POINTS)
    if len(payload) % dtype.itemsize:
        raise peer.malformed(name)
    return np.frombuffer(payload, dtype)


def _find(wanted: Strings, among: Strings) -> Positions:
    """The position of each, or −1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among)
    nearest = order[np.minimum(among[order].searchsorted(wanted), len(among) - 1)]
    return np.where(among[nearest] == wanted, nearest, -1)


def align_guest(party: Party, sets: list[Rows]) -> list[Positions]:
    """For training and validation rows, or for rows to score: those that every host has."""
    secret = Secret()
    points, order = blind_ids(secret, pa.concat_arrays([rows.ids for rows in sets]))
    for host in party.hosts:
        host.send_bytes("ids", Type.POINTS, points.tobytes())
    places = []
    for host in party.hosts:
        files = [
            mark(secret, _receive(host, "ids", _POINT))
            for _ in range(min(2, host.receive("files")))
        ]
        returned = _receive(host, "marks", _MARK)
        if len(returned) != len(order) or not files:
            raise host.malformed("marks")
        own = np.split(
            returned[np.argsort(order)], np.cumsum([len(rows) for rows in sets[:-1]], dtype=int)
        )
        places.append(
            [_find(marks, file) for marks, file in zip(own, (files[0], files[-1]), strict=False)]
        )

    shared = [np.flatnonzero(np.min(by_host, axis=0) >= 0) for by_host in zip(*places, strict=True)]
    for index, rows in enumerate(sets):
        if len(rows) and not len(shared[index]):
            strangers = [
                host.name
                for host, found in zip(party.hosts, places, strict=True)
                if found[index].max() < 0
            ]
            raise no_match(party.name, strangers, "validation ids" if index else "ids")
    for host, found in zip(party.hosts, places, strict=True):
        for kept, positions in zip(shared, found, strict=True):
            host.send_numbers("matches", np.sort(positions[kept]), np.uint32)
    return shared


def align_host(party: Party, files: list[Rows], sets: int) -> list[Rows]:
    """The rows of the guest's sets. The first comes from the first file, and any other from the
    last.
    """
    secret, guest = Secret(), party.guest
    blinded = [blind_ids(secret, rows.ids) for rows in files]
    theirs = _receive(guest, "ids", _POINT)
    guest.send("files", len(files))
    for points, _ in blinded:
        guest.send_bytes("ids", Type.POINTS, points.tobytes())
    guest.send_bytes("marks", Type.POINTS, mark(secret, theirs).tobytes())
    aligned = []
    for file in (0, -1)[:sets]:
        positions = guest.receive_numbers("matches", np.uint32)
        if np.any(positions >= len(files[file])):
            raise guest.malformed("matches")
        aligned.append(files[file].take(np.unique(blinded[file][1][positions])))
    return aligned


def no_match(guest: str, strangers: list[str], what: str) -> InputError:
    where = f"at {' or '.join(strangers)}" if strangers else "at all hosts together"
    return InputError(
        f"None of the {what} of {guest} is found {where}. Ids match only as the same text. "
        "Likely causes: `id` names another column, or lists columns in another order; one export "
        "lost leading zeros, added .0 or changed the case; the files cover different customers.",
        public=True,
    )
