"""The guest's role in both tree protocols.

For each tree it sends the hosts [[g]] and [[h]]. For each node, every host returns the sums [[G]]
and [[H]] to the left of its candidate splits, and the guest decrypts them and picks the best gain.
If that is a host's, the host tells which rows go left. A protocol's schedule decides only when each
of these steps is taken, which never changes the tree. `vfl.trees.tops` says which hosts take part
in a node where partitions are hidden.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from vfl.arrays import as_bits
from vfl.data.rows import Split
from vfl.exposure.trees import SetsAtHosts
from vfl.objectives import Objective
from vfl.role import encrypted, keys
from vfl.role.context import Party
from vfl.role.outcome import GuestOutcome
from vfl.role.peer import Peer
from vfl.role.round_keys import OwnKey, renewing_pays
from vfl.role.rounds import Rounds
from vfl.trees import card, earlier, messages
from vfl.trees.booster import Booster
from vfl.trees.gradients import SCALE, require_room
from vfl.trees.growth import Choice, GrowingTree, HostRule, Node
from vfl.trees.messages import (
    ROOT,
    Build,
    Built,
    BuiltWithDirections,
    Divide,
    Divided,
    DividedWithDirection,
    Drop,
    End,
)
from vfl.trees.packing import Packing, candidate_pieces
from vfl.trees.params import TreeParams
from vfl.trees.sampling import sample_size


class Schedule(NamedTuple):
    # It returns once the tree is whole.
    grow: Callable[["TreeExchange"], None]
    # The report's entries, from what `grow` has counted.
    report: Callable[[Counter[str]], dict[str, int] | None]


@dataclass
class HostCounts:
    """What a host's replies are held against."""

    # The most that it has in any tree.
    candidates: int
    # In all trees so far.
    splits: int


def guest(
    schedule: Schedule,
    packing: Packing,
    party: Party,
    split: Split,
    objective: Objective,
    rounds: Rounds,
) -> GuestOutcome:
    params, hosts, rows = party.params(TreeParams), party.hosts, len(split.train)
    require_room(party, rows)
    key = OwnKey(party, hosts, messages.KEY, renewing_pays(party, sample_size(params, rows)))
    key.send()
    for host in hosts:
        host.send(messages.OUTPUTS, objective.outputs)
    seen = SetsAtHosts(split, party.job.hosts, rounds.restored)
    before = earlier.rounds_of(rounds.start.earlier)
    scored = earlier.score_as_guest(party, split, rounds.start, seen)
    booster = Booster(party, split, objective, rounds.restored, scored)
    counts = {
        host: HostCounts(host.receive(messages.SIZE), booster.count_splits_of(host.name))
        for host in hosts
    }
    nodes = 2 ** (params.max_depth - 1) * objective.outputs * params.rounds
    sums = 2 * sum(each.candidates for each in counts.values()) * nodes
    keys.prepare(party, key.public, encryptions=rows, decryptions=sums, bound=rows * SCALE // 4)
    rounds.exchange_start_signal()

    for number in rounds:
        if before + number < params.guest_only_trees:
            booster.grow_round_alone()
            for host in hosts:
                host.receive(messages.IDLE)
        else:
            for tree in booster.new_trees(party.job.hosts):
                exchange = TreeExchange(party, key, packing, counts, tree, seen, booster.counts)
                exchange.send_gradients()
                tree.sum_root()
                key.prepare_next(SCALE)
                schedule.grow(exchange)
                exchange.send_end()
                key.send_next()
                booster.add(tree)
        stop = booster.end_round()
        for host in hosts:
            host.send(messages.STOP, stop)
        rounds.end(booster.state() | seen.state(), stop=stop)

    party.enter("score")
    _, shares = booster.gain_shares(party.job.hosts)
    for host in hosts:
        host.send(messages.IMPORTANCE, [round(share, 6) for share in shares[host.name]])
    outcome = booster.outcome(party.job.hosts)
    outcome.details.optimistic_splits = schedule.report(booster.counts)
    if params.is_additive:
        outcome = replace(
            outcome, card=card.receive_card(party, booster.model(), split.train.kinds)
        )
    return replace(outcome, exposure=seen.exposure(objective))


class _Division(NamedTuple):
    """A split that a host has been asked for."""

    node: Node
    gain: float
    then_build: bool


class TreeExchange:
    """The guest's orders to the hosts while one tree grows, and their replies."""

    def __init__(
        self,
        party: Party,
        key: OwnKey,
        packing: Packing,
        hosts: dict[Peer, HostCounts],
        tree: GrowingTree,
        seen: SetsAtHosts,
        counts: Counter[str],
    ) -> None:
        self._party, self._key, self._packing, self._hosts = party, key, packing, hosts
        self.tree, self._seen, self.counts = tree, seen, counts
        self._tickets = count(ROOT + 1)
        # For each host, the tickets under which it owes sums, and those of the splits that it owes.
        self._owed_sums: dict[Peer, set[int]] = {host: set() for host in party.hosts}
        self._owed_splits: dict[Peer, dict[int, _Division]] = {host: {} for host in party.hosts}
        # By ticket, the node of which the hosts sum a child. A roll-back removes it.
        self._parents: dict[int, Node] = {}

    def send_gradients(self) -> None:
        """That also orders the sums of the root."""
        engine, hosts, key = self._party.engine, self._party.hosts, self._key
        sample, pairs = self.tree.sample, self.tree.gradients.pairs
        for host in hosts:
            host.send(messages.SAMPLE, sample.sampled)
        self._seen.note_sample(sample.rows)
        if self.tree.root.hosts:
            chunks = chain.from_iterable(self._packing.chunks(sample, key))
            parts = (each for run in chunks for each in encrypted.pieces(key, run, len(sample)))
            exports = (key.encrypt(pairs[rows], SCALE) for rows in parts)
            encrypted.send_shards(engine, hosts, messages.GRADIENTS, exports)
            for host in hosts:
                self._owed_sums[host].add(ROOT)

    def order_split(self, node: Node, choice: Choice, eager: bool = False) -> None:
        """The guest's own split gives children at once, and a host's once it has replied.

        An `eager` host starts on the smaller child without waiting for an order.
        """
        # A running number would tell a host how many splits the others have made.
        ticket = node.path if self.tree.is_hidden else next(self._tickets)
        if choice.host is None:
            self.tree.split_on_own_column(node, choice)
            self._order_child_sums(node, ticket, started=None)
            return
        host = self._party.peers[choice.host]
        then_build = eager and node.depth + 1 < self.tree.max_depth
        order = Divide(ticket=ticket, tied=choice.tied.tolist(), then_build=then_build)
        self._send_order([host], order, node)
        self._owed_splits[host][ticket] = _Division(node, choice.gain, then_build)

    def _order_child_sums(self, node: Node, ticket: int, started: Peer | None) -> None:
        """`started` is a host that is already at work on them."""
        hosts = [host for host in self._party.hosts if node.child_to_sum(host.name) is not None]
        if hosts:
            child = node.child_to_sum(hosts[0].name)
            assert child is not None
            self._parents[ticket] = node
            idle = [host for host in hosts if host is not started]
            self._send_order(idle, Build(ticket=ticket), child, known_to_all=True)
            for host in idle:
                self._owed_sums[host].add(ticket)
        elif started is not None:
            self._send_drop([started] if self.tree.is_hidden else self._party.hosts, ticket)
        self.tree.sum_children(node)

    def _send_order(
        self, hosts: list[Peer], order: Build | Divide, node: Node, known_to_all: bool = False
    ) -> None:
        """With shown partitions, the node's rows follow it."""
        for host in hosts:
            host.send(messages.ORDER, order)
        if not self.tree.is_hidden:
            sample = self.tree.sample
            for host in hosts:
                host.send(messages.ROWS, as_bits(node.rows, len(sample)))
            self._seen.note_sent(None if known_to_all else hosts[0].name, sample.rows[node.rows])

    def order_roll_back(self, node: Node) -> None:
        """Undoes a split of the guest's, and has the hosts drop their work below it."""
        for ticket in [ticket for ticket, parent in self._parents.items() if parent is node]:
            del self._parents[ticket]
            self._send_drop(self._party.hosts, ticket)
        node.undo_split()

    def _send_drop(self, hosts: list[Peer], ticket: int) -> None:
        for host in hosts:
            host.send(messages.ORDER, Drop(ticket=ticket))

    def send_end(self) -> None:
        # Only the sums of dropped nodes are still to come.
        self.receive_all_and_order_children()
        for host in self._party.hosts:
            host.send(messages.ORDER, End(end=True))

    def _busy_hosts(self) -> list[Peer]:
        hosts = self._party.hosts
        return [host for host in hosts if self._owed_sums[host] or self._owed_splits[host]]

    def receive_all_and_order_children(self) -> None:
        while self._busy_hosts():
            self.receive_reply_and_order_children()

    def receive_reply_and_order_children(self) -> None:
        """Waits for the next reply of any host. A split leads to orders for its children."""
        host = self._party.wait_for_any(self._busy_hosts())
        reply = host.receive(messages.REPLY)
        if isinstance(reply, Divided):
            host.require(reply.ticket in self._owed_splits[host], messages.REPLY)
            host.require(reply.split == self._hosts[host].splits, messages.REPLY)
            self._hosts[host].splits += 1
            self._receive_sides_and_order_children(host, reply)
            return
        host.require(reply.ticket in self._owed_sums[host], messages.REPLY)
        self._owed_sums[host].remove(reply.ticket)
        if isinstance(reply, Built):
            self._receive_sums(host, reply)
        else:
            host.require(not self._is_wanted(reply.ticket), messages.REPLY)

    def _is_wanted(self, ticket: int) -> bool:
        return ticket == ROOT or ticket in self._parents

    def _receive_sides_and_order_children(self, host: Peer, reply: Divided) -> None:
        node, gain, then_build = self._owed_splits[host].pop(reply.ticket)
        sample, is_hidden = self.tree.sample, self.tree.is_hidden
        others = len(node.others) if is_hidden else len(sample.others)
        sides = host.receive(messages.SIDES, len(node.rows) + others)
        left, others_left = np.split(sides, [len(node.rows)])
        rule = HostRule(host.name, reply.split)
        direction = reply.direction if isinstance(reply, DividedWithDirection) else 0
        others_left = others_left if is_hidden else others_left[node.others]
        self.tree.split(node, rule, direction, gain, left, others_left)
        if is_hidden:
            for child in node.children:
                rows = np.concatenate([sample.rows[child.rows], sample.others[child.others]])
                self._seen.note_chosen(host.name, rows)
        else:
            # The node's own rows were noted as they were sent.
            self._seen.note_chosen(host.name, sample.rows[node.children[0].rows])
        has_started = then_build and bool(node.children_for(host.name))
        if has_started:
            self._owed_sums[host].add(reply.ticket)
        self._order_child_sums(node, reply.ticket, started=host if has_started else None)

    def _receive_sums(self, host: Peer, reply: Built) -> None:
        host.require(reply.candidates <= self._hosts[host].candidates, messages.REPLY)
        directions = None
        if isinstance(reply, BuiltWithDirections):
            directions = host.receive(messages.DIRECTIONS, reply.candidates)
            host.require(np.isin(directions, (-1, 0, 1)).all(), messages.DIRECTIONS)
        pieces = candidate_pieces(reply.candidates)
        if not self._is_wanted(reply.ticket):
            for _ in pieces:
                host.receive(messages.CANDIDATES)
            return
        engine, secret, compact = self._party.engine, self._key.secret, self._packing.compact
        sums = encrypted.receive_sums(engine, host, messages.CANDIDATES, secret, pieces, compact, 2)
        if reply.ticket == ROOT:
            self.tree.root.sums[host.name] = sums
            self.tree.root.directions[host.name] = directions
        else:
            parent = self._parents[reply.ticket]
            host.require(len(parent.sums.get(host.name, ())) == len(sums), messages.REPLY)
            parent.set_child_sums(host.name, sums, directions)
