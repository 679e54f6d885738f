"""The guest's orders to the hosts while one tree grows, and their replies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from vfl.engine.base import Held
from vfl.exposure.trees import SetsAtHosts
from vfl.role import encrypted
from vfl.role.context import Party
from vfl.role.digits import SCALE, join
from vfl.role.peer import Peer
from vfl.role.round_keys import OwnKey, RoundKey
from vfl.trees import messages
from vfl.trees.growth import Choice, GrowingTree, HostRule, Node
from vfl.trees.messages import ROOT, Build, Built, Divide, Divided, Drop, End
from vfl.trees.packing import Packing, candidate_pieces


@dataclass
class HostCounts:
    """What a host's replies are held against."""

    # The most that it has in any tree.
    candidates: int
    # In all trees so far.
    splits: int


class _Division(NamedTuple):
    """A split that a host has been asked for."""

    node: Node
    gain: float
    then_build: bool


@dataclass
class _Owed:
    """What one host has still to answer, by ticket."""

    # The node of which it sums a child, or the root.
    sums: dict[int, Node] = field(default_factory=dict)
    splits: dict[int, _Division] = field(default_factory=dict)
    # The sums that are no longer wanted.
    dropped: set[int] = field(default_factory=set)
    last_ticket: int = ROOT


class TreeExchange:
    def __init__(
        self,
        party: Party,
        key: OwnKey,
        packing: Packing,
        hosts: dict[Peer, HostCounts],
        tree: GrowingTree,
        seen: SetsAtHosts,
    ) -> None:
        self._party, self._key, self._packing, self._hosts = party, key, packing, hosts
        self.tree, self._seen = tree, seen
        self._owed = {host: _Owed() for host in hosts}

    def send_gradients(self) -> None:
        """That also orders the sums of the root."""
        hosts, sample = self._party.hosts, self.tree.sample
        for host in hosts:
            host.send(messages.SAMPLE, sample.sampled)
            host.send(messages.DIGITS, self.tree.gradients.digits)
        self._seen.note_sample(sample.rows)
        if self.tree.root.hosts:
            encrypted.send_shards(self._party.engine, hosts, messages.GRADIENTS, self._encrypt())
            for host in hosts:
                self._owed[host].sums[ROOT] = self.tree.root

    def _encrypt(self) -> Iterator[Held[bytes]]:
        """A row has one kept nonce, so its further digits travel whole, under new ones."""
        key, sample, gradients = self._key, self.tree.sample, self.tree.gradients
        unkept = RoundKey(key.engine, key.public, is_renewed=False)
        for chunk in chain.from_iterable(self._packing.chunks(sample, key)):
            for rows in encrypted.pieces(key, chunk, len(sample)):
                yield key.encrypt(gradients.digit(0, rows), SCALE)
            for place in range(1, gradients.digits):
                yield unkept.encrypt(gradients.digit(place, chunk), SCALE)

    def _new_ticket(self, host: Peer) -> int:
        self._owed[host].last_ticket += 1
        return self._owed[host].last_ticket

    def order_split(self, node: Node, choice: Choice, eager: bool = False) -> None:
        """The guest's own split gives children at once, and a host's once it has replied.

        An `eager` host starts on the smaller child without waiting for an order.
        """
        tree = self.tree
        if choice.host is None:
            tree.split_on_own_column(node, choice)
            self._order_child_sums(node, started=None)
            return
        host = self._party.peers[choice.host]
        ticket, then_build = self._new_ticket(host), eager and node.depth + 1 < tree.max_depth
        order = Divide(ticket=ticket, tied=choice.tied.tolist(), then_build=then_build)
        tree.partitions.send_orders({host: order}, node, tree.sample, self._seen, host.name)
        self._owed[host].splits[ticket] = _Division(node, choice.gain, then_build)

    def _order_child_sums(self, node: Node, started: Peer | None) -> None:
        """`started` is a host that is already at work on them."""
        tree, orders = self.tree, {}
        hosts = [host for host in self._party.hosts if node.child_to_sum(host.name) is not None]
        if hosts:
            child = node.child_to_sum(hosts[0].name)
            assert child is not None
            for host in hosts:
                if host is not started:
                    orders[host] = Build(ticket=self._new_ticket(host))
                    self._owed[host].sums[orders[host].ticket] = node
            tree.partitions.send_orders(orders, child, tree.sample, self._seen, known_to=None)
        elif started is not None:
            self._drop_sums_below(node)
        tree.sum_children(node)

    def order_roll_back(self, node: Node) -> None:
        """Undoes a split of the guest's, and has the hosts drop their work below it."""
        self._drop_sums_below(node)
        node.undo_split()

    def _drop_sums_below(self, node: Node) -> None:
        for host, owed in self._owed.items():
            for ticket, parent in owed.sums.items():
                if parent is node and ticket not in (ROOT, *owed.dropped):
                    owed.dropped.add(ticket)
                    host.send(messages.ORDER, Drop(ticket=ticket))

    def send_end(self) -> None:
        # Only the sums of dropped nodes are still to come.
        self.receive_all_and_order_children()
        for host in self._party.hosts:
            host.send(messages.ORDER, End())

    def _busy_hosts(self) -> list[Peer]:
        return [host for host, owed in self._owed.items() if owed.sums or owed.splits]

    def receive_all_and_order_children(self) -> None:
        while self._busy_hosts():
            self.receive_reply_and_order_children()

    def receive_reply_and_order_children(self) -> None:
        """Waits for the next reply of any host. A split leads to orders for its children."""
        host = self._party.wait_for_any(self._busy_hosts())
        reply, owed = host.receive(messages.REPLY), self._owed[host]
        if isinstance(reply, Divided):
            host.require(reply.ticket in owed.splits, messages.REPLY)
            host.require(reply.split == self._hosts[host].splits, messages.REPLY)
            self._hosts[host].splits += 1
            self._receive_sides_and_order_children(host, reply)
            return
        host.require(reply.ticket in owed.sums, messages.REPLY)
        node, is_dropped = owed.sums.pop(reply.ticket), reply.ticket in owed.dropped
        if isinstance(reply, Built):
            self._receive_sums(host, reply, None if is_dropped else node)
        else:
            host.require(is_dropped, messages.REPLY)

    def _receive_sides_and_order_children(self, host: Peer, reply: Divided) -> None:
        tree, (node, gain, then_build) = self.tree, self._owed[host].splits.pop(reply.ticket)
        sides = tree.partitions.receive_sides(host, node, tree.sample, self._seen, reply.has_gaps)
        tree.split(node, HostRule(host.name, reply.split), reply.direction, gain, *sides)
        has_started = then_build and bool(node.children_for(host.name))
        if has_started:
            self._owed[host].sums[reply.ticket] = node
        self._order_child_sums(node, started=host if has_started else None)

    def _receive_sums(self, host: Peer, reply: Built, node: Node | None) -> None:
        """Without a node, they are no longer wanted."""
        host.require(reply.candidates <= self._hosts[host].candidates, messages.REPLY)
        directions = None
        if reply.has_directions:
            directions = host.receive(messages.DIRECTIONS, reply.candidates)
            host.require(np.isin(directions, (-1, 0, 1)).all(), messages.DIRECTIONS)
        pieces = candidate_pieces(reply.candidates)
        if node is None:
            for _ in pieces:
                host.receive(messages.CANDIDATES)
            return
        engine, secret, compact = self._party.engine, self._key.secret, self._packing.compact
        digits = self.tree.gradients.digits
        lanes = (2,) if digits == 1 else (digits, 2)
        sums = encrypted.receive_sums(
            engine, host, messages.CANDIDATES, secret, pieces, compact, *lanes
        )
        sums = join(sums.reshape(len(sums), digits, 2))
        if reply.ticket == ROOT:
            node.sums[host.name], node.directions[host.name] = sums, directions
        else:
            host.require(len(node.sums.get(host.name, ())) == len(sums), messages.REPLY)
            node.set_child_sums(host.name, sums, directions)
