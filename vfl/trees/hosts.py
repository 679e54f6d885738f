"""The guest's orders to the hosts while a tree grows, and their replies.

Each order to build carries a version. A host answers every order once, and builds in the order of
the versions, so a node's sums arrive before its children's.
"""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from fastahe import SecretKey
from vfl.errors import PeerError
from vfl.party import encrypted, shards
from vfl.party.context import Party
from vfl.party.rows import Positions
from vfl.transport.frames import Type
from vfl.transport.peer import Peer, load_encrypted
from vfl.trees.candidates import ONE, Sample, Sums
from vfl.trees.schedule import Schedule
from vfl.trees.table import Bits

ROOT = 0
# In a message, and so in a task that exports or decrypts them.
CANDIDATES_AT_ONCE = 512


class Built(NamedTuple):
    host: str
    version: int
    left_sums: Sums


class Divided(NamedTuple):
    host: str
    ticket: int
    # The host's number for the split, and which rows go left: the node's, then all outside the
    # sample.
    split: int
    left: Bits
    outside: Bits


def as_bits(rows: Positions, size: int) -> Bits:
    bits = np.zeros(size, bool)
    bits[rows] = True
    return bits


def _decrypt(secret: SecretKey, data: bytes, shape: tuple[int, int], wrong: PeerError) -> Sums:
    return secret.decrypt(load_encrypted(secret.public_key, data, shape, wrong))


class Hosts:
    def __init__(
        self, party: Party, peers: list[Peer], secret: SecretKey | None, sample: Sample
    ) -> None:
        self._party, self._peers, self._secret, self._sample = party, peers, secret, sample
        self.names = [peer.name for peer in peers]
        self._owed = dict.fromkeys(peers, 0)
        self._dropped: set[int] = set()
        self._splitting: dict[int, int] = {}

    def begin(self, schedule: Schedule, pairs: Sums) -> None:
        """Sends the gradients, which orders the root."""
        for peer in self._peers:
            peer.send_bits("sample", self._sample.sampled)
            self._owed[peer] += 1
        if self._peers:
            assert self._secret is not None
            engine, key = self._party.engine, self._secret.public_key
            chunks = chain.from_iterable(schedule.chunks(self._sample))
            exports = (engine.submit(encrypted.encrypt, key, pairs[rows], ONE) for rows in chunks)
            encrypted.send_each(engine, self._peers, "gradients", exports)

    def build(self, version: int, rows: Positions, skip: str | None = None) -> None:
        for peer in self._peers:
            if peer.name != skip:
                peer.send("order", {"build": version})
                peer.send_bits("rows", as_bits(rows, len(self._sample)))
                self._owed[peer] += 1

    def drop(self, version: int) -> None:
        self._dropped.add(version)
        for peer in self._peers:
            peer.send("order", {"drop": version})

    def split(
        self, host: str, ticket: int, rows: Positions, tied: Iterable[int], then_build: bool
    ) -> None:
        """With `then_build`, the host goes on to the smaller child, whose version is the ticket."""
        peer = self._party.peers[host]
        peer.send(
            "order", {"split": ticket, "tied": [int(each) for each in tied], "then": then_build}
        )
        peer.send_bits("rows", as_bits(rows, len(self._sample)))
        self._owed[peer] += 1 + then_build
        self._splitting[ticket] = len(rows)

    @property
    def busy(self) -> bool:
        return any(self._owed.values())

    def receive(self) -> Built | Divided | None:
        """The next reply of any host, or None if it is stale."""
        peer = self._party.wait_for_any([peer for peer, owed in self._owed.items() if owed])
        self._owed[peer] -= 1
        reply = peer.receive("reply")
        if "split" in reply:
            inside = self._splitting.pop(reply["ticket"])
            left = peer.receive_bits("sides", inside + len(self._sample.others))
            return Divided(peer.name, reply["ticket"], reply["split"], left[:inside], left[inside:])
        if "built" not in reply:
            return None
        pieces = [
            (peer.receive_bytes("candidates", Type.CIPHERTEXT), (run.stop - run.start, 2))
            for run in shards.cut(reply["candidates"], CANDIDATES_AT_ONCE)
        ]
        if reply["built"] in self._dropped:
            return None
        engine, wrong = self._party.engine, peer.malformed("candidates")
        sums = engine.stream(engine.submit(_decrypt, self._secret, *each, wrong) for each in pieces)
        return Built(peer.name, reply["built"], np.concatenate(list(sums)))

    def end(self) -> None:
        while self.busy:
            self.receive()
        for peer in self._peers:
            peer.send("order", {"end": True})
