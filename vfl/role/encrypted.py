"""A ciphertext for each row, and sums of those. They travel in pieces, never as one array."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray, PublicKey, SecretKey, plugin, workers
from vfl.data import shards
from vfl.engine.base import Engine, Held
from vfl.errors import PeerError
from vfl.role.messages import Message
from vfl.role.peer import Peer
from vfl.role.round_keys import RoundKey

_PIECES, _LEAST_PIECE = 6, 2048


def load(
    key: PublicKey, data: bytes, shape: tuple[int, ...], wrong: PeerError, compacted: bool = False
) -> EncryptedArray:
    """Integers of this shape under this key, or else the error `wrong`."""
    try:
        array = key.from_bytes(data)
    except fastahe.Error:
        raise wrong from None
    if (array.shape, array.frac_bits, workers.is_compacted(array)) != (shape, 0, compacted):
        raise wrong
    return array


def send_shards(
    engine: Engine, peers: list[Peer], message: Message[bytes], exports: Iterable[Held[bytes]]
) -> None:
    for payload in engine.stream(exports):
        for peer in peers:
            peer.send(message, payload)


def pieces(key: RoundKey, run: slice, rows: int) -> list[slice]:
    """The messages in which a run of so many rows travels.

    With a few of them, the receiver loads one while the sender makes the next.
    """
    is_cut = key.is_renewed and plugin.find(key.public.backend).indexes
    return shards.cut_run(run, max(_LEAST_PIECE, math.ceil(rows / _PIECES)) if is_cut else None)


def receive_shard(
    peer: Peer, message: Message[bytes], key: RoundKey, parts: list[slice], *lanes: int
) -> Held[EncryptedArray]:
    """`parts` are its `pieces`."""
    engine, wrong, loaded = key.engine, peer.malformed(message), []
    start = engine.submit if len(parts) == 1 else engine.defer
    for part in parts:
        data = engine.keep(peer.receive(message))
        loaded.append(start(load, key.for_rows, data, (part.stop - part.start, *lanes), wrong))
    return loaded[0] if len(parts) == 1 else engine.submit(fastahe.concatenate, loaded)


def send_encrypted(
    peers: list[Peer],
    message: Message[bytes],
    key: RoundKey,
    values: NDArray[Any],
    bound: int | None,
) -> None:
    """`bound` is public, so it must not depend on the values."""
    parts = (part for run in shards.cut(len(values)) for part in pieces(key, run, len(values)))
    send_shards(key.engine, peers, message, (key.encrypt(values[part], bound) for part in parts))


def receive_encrypted(
    peers: list[Peer], message: Message[bytes], key: RoundKey, rows: int, *lanes: int
) -> EncryptedRows:
    """The sum of what the peers send. It takes a shard from each in turn, so that none waits."""
    engine, runs, sums = key.engine, shards.cut(rows), []
    for run in runs:
        parts = pieces(key, run, rows)
        total, *others = (receive_shard(peer, message, key, parts, *lanes) for peer in peers)
        for other in others:
            total = engine.submit(operator.add, total, other)
        sums.append(total)
    return EncryptedRows(engine, runs, sums)


def export_sums(sums: EncryptedArray, bound: int, compact: bool) -> bytes:
    """For the key's holder, so each has a new nonce."""
    return (sums.compact(bound) if compact else sums).to_bytes(bound)


def _decrypt(
    secret: SecretKey, data: bytes, shape: tuple[int, ...], compacted: bool, wrong: PeerError
) -> NDArray[np.int64]:
    try:
        return secret.decrypt(load(secret.public_key, data, shape, wrong, compacted))
    except fastahe.RangeError:
        raise wrong from None


def receive_sums(
    engine: Engine,
    peer: Peer,
    message: Message[bytes],
    secret: SecretKey,
    parts: list[slice],
    compacted: bool,
    *lanes: int,
) -> NDArray[np.int64]:
    """At the key's holder, which decrypts one part while the peer exports the next."""
    shapes, wrong = ((part.stop - part.start, *lanes) for part in parts), peer.malformed(message)
    tasks = (
        engine.submit(_decrypt, secret, peer.receive(message), shape, compacted, wrong)
        for shape in shapes
    )
    return np.concatenate(list(engine.stream(tasks)))


def _bounded(plain: NDArray[Any]) -> fastahe.Encoded:
    """The bound stays with this party, since only a declared one is exported."""
    return fastahe.encode(plain, bound=int(np.abs(plain).max(initial=0)))


def _add(shard: EncryptedArray, plain: NDArray[Any]) -> EncryptedArray:
    return shard + _bounded(plain)


def _dot(shard: EncryptedArray, plain: NDArray[Any]) -> EncryptedArray:
    return _bounded(plain[None]) @ shard


@dataclass(frozen=True)
class EncryptedRows:
    """[[v]] for a vector v. Plain vectors of integers add to it and multiply it."""

    _engine: Engine
    _runs: list[slice]
    shards: list[Held[EncryptedArray]]

    def __len__(self) -> int:
        return int(self._runs[-1].stop)

    def fetch(self) -> EncryptedArray:
        """All of them, in the party's own process."""
        return self._engine.run(fastahe.concatenate, self.shards)

    def _with(self, operation: Callable[..., Any], plain: NDArray[Any]) -> EncryptedRows:
        pairs = zip(self.shards, self._runs, strict=True)
        results = [self._engine.submit(operation, shard, plain[rows]) for shard, rows in pairs]
        return replace(self, shards=results)

    def __add__(self, other: NDArray[Any] | EncryptedRows) -> EncryptedRows:
        if not isinstance(other, EncryptedRows):
            return self._with(_add, other)
        pairs = zip(self.shards, other.shards, strict=True)
        return replace(self, shards=[self._engine.submit(operator.add, *pair) for pair in pairs])

    def __mul__(self, plain: NDArray[Any]) -> EncryptedRows:
        return self._with(operator.mul, plain)

    def dot(self, plain: NDArray[Any]) -> EncryptedArray:
        """An array of one number."""
        return self._engine.total(self._with(_dot, plain).shards)

    def send(
        self, peers: list[Peer], message: Message[bytes], key: RoundKey, bound: int | None
    ) -> None:
        """The export re-randomises, so a peer cannot take its own part off again."""
        send_shards(self._engine, peers, message, self._exports(key, bound))

    def _exports(self, key: RoundKey, bound: int | None) -> Iterator[Held[bytes]]:
        for shard, run in zip(self.shards, self._runs, strict=True):
            parts = pieces(key, slice(0, run.stop - run.start), len(self))
            for part in parts:
                rows = shard
                if len(parts) > 1:
                    rows = self._engine.defer(EncryptedArray.__getitem__, shard, part)
                yield key.export(rows, part.stop - part.start, bound)
