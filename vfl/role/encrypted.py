"""A ciphertext for each row. They travel and are held shard by shard, never as one array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray, PublicKey, workers
from vfl.data import shards
from vfl.engine.base import Engine, Held
from vfl.errors import PeerError
from vfl.role.messages import Message
from vfl.role.peer import Peer
from vfl.role.round_keys import RoundKey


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


def receive_shard(
    peer: Peer, message: Message[bytes], key: RoundKey, *shape: int
) -> Held[EncryptedArray]:
    data = key.engine.keep(peer.receive(message))
    return key.engine.submit(load, key.for_rows, data, shape, peer.malformed(message))


def send_encrypted(
    peers: list[Peer], message: Message[bytes], key: RoundKey, values: NDArray[Any]
) -> None:
    exports = (key.encrypt(values[rows]) for rows in shards.cut(len(values)))
    send_shards(key.engine, peers, message, exports)


def receive_encrypted(
    peers: list[Peer], message: Message[bytes], key: RoundKey, rows: int
) -> EncryptedRows:
    """The sum of what the peers send. It takes a shard from each in turn, so that none waits."""
    engine, runs, sums = key.engine, shards.cut(rows), []
    for run in runs:
        size = run.stop - run.start
        total, *others = (receive_shard(peer, message, key, size) for peer in peers)
        for other in others:
            total = engine.submit(operator.add, total, other)
        sums.append(total)
    return EncryptedRows(engine, runs, sums)


def _dot(shard: EncryptedArray, plain: NDArray[Any]) -> EncryptedArray:
    return shard.__rmatmul__(plain[None])


@dataclass(frozen=True)
class EncryptedRows:
    """[[v]] for a vector v. Plain vectors of integers add to it and multiply it."""

    _engine: Engine
    _runs: list[slice]
    shards: list[Held[EncryptedArray]]

    def __len__(self) -> int:
        return int(self._runs[-1].stop)

    def _with(self, operation: Callable[..., Any], plain: NDArray[Any]) -> EncryptedRows:
        pairs = zip(self.shards, self._runs, strict=True)
        results = [self._engine.submit(operation, shard, plain[rows]) for shard, rows in pairs]
        return replace(self, shards=results)

    def __add__(self, other: NDArray[Any] | EncryptedRows) -> EncryptedRows:
        if not isinstance(other, EncryptedRows):
            return self._with(operator.add, other)
        pairs = zip(self.shards, other.shards, strict=True)
        return replace(self, shards=[self._engine.submit(operator.add, *pair) for pair in pairs])

    def __mul__(self, plain: NDArray[Any]) -> EncryptedRows:
        return self._with(operator.mul, plain)

    def dot(self, plain: NDArray[Any]) -> EncryptedArray:
        """An array of one number."""
        return self._engine.total(self._with(_dot, plain).shards)

    def send(self, peers: list[Peer], message: Message[bytes], key: RoundKey) -> None:
        """The export re-randomises, so a peer cannot take its own part off again."""
        pairs = zip(self.shards, self._runs, strict=True)
        exports = (key.export(shard, rows.stop - rows.start) for shard, rows in pairs)
        send_shards(self._engine, peers, message, exports)
