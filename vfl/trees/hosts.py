"""The guest's orders to the hosts while a tree grows, and their replies.

Each order to build carries a version. A host answers every order once, and builds in the order of
the versions, so a node's sums arrive before its children's.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastahe import SecretKey
from vfl.party.context import Party
from vfl.party.rows import Positions
from vfl.transport.frames import Type
from vfl.transport.peer import Peer, broadcast
from vfl.trees.candidates import ONE, Sums
from vfl.trees.schedule import Schedule

ROOT = 0
Bits = NDArray[np.bool_]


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


class Hosts:
    def __init__(
        self, party: Party, peers: list[Peer], secret: SecretKey | None, outside: int
    ) -> None:
        self._party, self._peers, self._secret, self._outside = party, peers, secret, outside
        self.names = [peer.name for peer in peers]
        self._owed = dict.fromkeys(peers, 0)
        self._dropped: set[int] = set()
        self._splitting: dict[int, int] = {}
        self._sample = 0

    def begin(self, schedule: Schedule, sampled: Bits, pairs: Sums) -> None:
        """Sends the gradients, which orders the root."""
        self._sample = len(pairs)
        for peer in self._peers:
            peer.send_bits("sample", sampled)
            self._owed[peer] += 1
        for chunk in schedule.chunks(len(pairs)) if self._peers else ():
            assert self._secret is not None
            broadcast(
                self._peers,
                "gradients",
                self._secret.public_key.encrypt(pairs[chunk], bound=ONE, lanes=True),
            )

    def build(self, version: int, rows: Positions, skip: str | None = None) -> None:
        for peer in self._peers:
            if peer.name != skip:
                peer.send("order", {"build": version})
                peer.send_bits("rows", as_bits(rows, self._sample))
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
        peer.send_bits("rows", as_bits(rows, self._sample))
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
            left = peer.receive_bits("sides", inside + self._outside)
            return Divided(peer.name, reply["ticket"], reply["split"], left[:inside], left[inside:])
        if "built" not in reply:
            return None
        if reply["built"] in self._dropped:
            peer.receive_bytes("candidates", Type.CIPHERTEXT)
            return None
        assert self._secret is not None
        sums = peer.receive_encrypted("candidates", self._secret.public_key, reply["candidates"], 2)
        return Built(peer.name, reply["built"], self._secret.decrypt(sums))

    def end(self) -> None:
        while self.busy:
            self.receive()
        for peer in self._peers:
            peer.send("order", {"end": True})
