"""A ciphertext for each row. They travel and are held shard by shard, never as one array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from fastahe import EncryptedArray, PublicKey
from vfl.engine.seam import Engine, Held
from vfl.party import shards
from vfl.party.context import Party
from vfl.transport.frames import Type
from vfl.transport.peer import Peer, load_encrypted


def receive_shard(
    engine: Engine, peer: Peer, name: str, key: PublicKey, *shape: int
) -> Held[EncryptedArray]:
    data = engine.keep(peer.receive_bytes(name, Type.CIPHERTEXT))
    return engine.submit(load_encrypted, key, data, shape, peer.malformed(name))


def send_each(engine: Engine, peers: list[Peer], name: str, exports: Iterable[Held[bytes]]) -> None:
    for payload in engine.stream(exports):
        for peer in peers:
            peer.send_bytes(name, Type.CIPHERTEXT, payload)


def encrypt(key: PublicKey, values: NDArray[Any], lanes_bound: int | None = None) -> bytes:
    """A fresh array is exported by the task that made it, and so needs no second randomness."""
    return key.encrypt(values, bound=lanes_bound, lanes=lanes_bound is not None).to_bytes()


def send_encrypted(
    party: Party, peers: list[Peer], name: str, key: PublicKey, values: NDArray[Any]
) -> None:
    engine, runs = party.engine, shards.cut(len(values))
    send_each(engine, peers, name, (engine.submit(encrypt, key, values[rows]) for rows in runs))


@dataclass(frozen=True)
class EncryptedRows:
    _engine: Engine
    _runs: list[slice]
    shards: list[Held[EncryptedArray]]

    @classmethod
    def receive_sum(
        cls, party: Party, peers: list[Peer], name: str, key: PublicKey, count: int
    ) -> EncryptedRows:
        """Takes a shard from each peer in turn, so that none of them waits."""
        engine, runs, sums = party.engine, shards.cut(count), []
        for rows in runs:
            total, *others = (
                receive_shard(engine, peer, name, key, rows.stop - rows.start) for peer in peers
            )
            for other in others:
                total = engine.submit(operator.add, total, other)
            sums.append(total)
        return cls(engine, runs, sums)

    def __len__(self) -> int:
        return int(self._runs[-1].stop)

    def _with(self, operation: Callable[..., Any], plain: NDArray[Any]) -> EncryptedRows:
        pairs = zip(self.shards, self._runs, strict=True)
        results = [self._engine.submit(operation, shard, plain[rows]) for shard, rows in pairs]
        return replace(self, shards=results)

    def __add__(self, plain: NDArray[Any]) -> EncryptedRows:
        return self._with(operator.add, plain)

    def __mul__(self, plain: NDArray[Any]) -> EncryptedRows:
        return self._with(operator.mul, plain)

    def dot(self, plain: NDArray[Any]) -> EncryptedArray:
        """An array of one number."""
        return self._engine.total(self._with(_dot, plain).shards)

    def send(self, peers: list[Peer], name: str) -> None:
        exports = (self._engine.submit(EncryptedArray.to_bytes, shard) for shard in self.shards)
        send_each(self._engine, peers, name, exports)


def _dot(shard: EncryptedArray, plain: NDArray[Any]) -> EncryptedArray:
    return shard.__rmatmul__(plain[None])
