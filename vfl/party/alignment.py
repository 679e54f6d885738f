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
from vfl.engine.seam import Engine
from vfl.errors import InputError
from vfl.party import shards
from vfl.party.context import Party
from vfl.party.rows import Positions, Rows
from vfl.transport.frames import Type
from vfl.transport.peer import Peer

TAG = b"vfl-alignment-V01-CS01-with-secp256k1_XMD:SHA-256_SSWU_RO_"
_POINT = np.dtype(f"S{_curve.POINT_BYTES}")
# 128 bits of a point's x.
_MARK = np.dtype("S16")
Strings = NDArray[np.bytes_]


def _blind(secret: bytes, ids: pa.Array) -> bytes:
    hashed = _curve.hash_to_curve(TAG, ids.cast(pa.binary()).to_pylist())
    return _curve.compress(_curve.multiply(Secret(secret), hashed))


def _mark(secret: bytes, points: bytes) -> bytes:
    product = _curve.compress(_curve.multiply(Secret(secret), _curve.decompress(points)))
    return np.frombuffer(product, np.uint8).reshape(-1, _POINT.itemsize)[:, 1:17].tobytes()


def _join(parts: Iterator[bytes], dtype: np.dtype[np.bytes_]) -> Strings:
    joined = bytearray()
    for part in parts:
        joined += part
    return np.frombuffer(joined, dtype)


def blind_ids(engine: Engine, secret: bytes, sets: list[Rows]) -> tuple[bytes, Positions]:
    """secret·H(id) in sorted order, and the row of each."""
    tasks = (engine.submit(_blind, secret, ids) for rows in sets for ids in rows.id_shards())
    points = _join(engine.stream(tasks), _POINT)
    order = np.argsort(points)
    points = points[order]
    return points.tobytes(), order


def mark(engine: Engine, secret: bytes, points: Strings) -> Strings:
    """Validates the points, and gives a tag of secret·P for each."""
    tasks = (
        engine.submit(_mark, secret, points[rows].tobytes()) for rows in shards.cut(len(points))
    )
    return _join(engine.stream(tasks), _MARK)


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
    secret = Secret().to_bytes()
    points, order = blind_ids(party.engine, secret, sets)
    for host in party.hosts:
        host.send_bytes("ids", Type.POINTS, points)
    del points
    places = []
    for host in party.hosts:
        files = [
            mark(party.engine, secret, _receive(host, "ids", _POINT))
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
    secret, guest = Secret().to_bytes(), party.guest
    blinded = [blind_ids(party.engine, secret, [rows]) for rows in files]
    theirs = _receive(guest, "ids", _POINT)
    guest.send("files", len(files))
    for points, _ in blinded:
        guest.send_bytes("ids", Type.POINTS, points)
    guest.send_bytes("marks", Type.POINTS, mark(party.engine, secret, theirs).tobytes())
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
