"""A tree while it grows at the guest. A schedule decides when each step is taken."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from vfl.party.rows import Floats, Positions
from vfl.trees.candidates import Candidates, Sample, Sums
from vfl.trees.gradients import Gradients
from vfl.trees.hosts import ROOT, Built, Divided, Hosts
from vfl.trees.table import Bits


class Choice(NamedTuple):
    gain: float
    # None is the guest.
    host: str | None
    tied: Positions


@dataclass(eq=False)
class Node:
    # Within the tree's sample.
    rows: Positions
    # Within the rows outside the sample.
    others: Positions
    depth: int
    total: Sums
    # Whether a split is possible at all.
    is_open: bool
    # For each party whose sums are in, the left sums of its candidates.
    sums: dict[str | None, Sums] = field(default_factory=dict)
    split: dict[str, Any] | None = None
    children: list[Node] = field(default_factory=list)
    # The version under which the hosts build the smaller child.
    version: int | None = None


class Growth:
    def __init__(
        self,
        sample: Sample,
        gradients: Gradients,
        own: Candidates,
        hosts: Hosts,
        max_depth: int,
        counts: Counter[str],
    ) -> None:
        self._sample, self._gradients, self._own = sample, gradients, own
        self._pairs = [own.table.engine.keep(gradients.pairs[run]) for run in sample.runs]
        self.hosts, self.max_depth, self.counts = hosts, max_depth, counts
        self._versions = count(ROOT + 1)
        # By version: the node that the hosts sum, and unless it is the root, its parent.
        self._building: dict[int, tuple[Node, Node | None]] = {}
        self._asked: dict[int, tuple[Node, float, bool]] = {}
        self.root = self._node(np.arange(len(sample)), np.arange(len(sample.others)), 0)
        self._building[ROOT] = (self.root, None)
        self._sum_own(self.root, None)

    def _node(self, rows: Positions, others: Positions, depth: int) -> Node:
        total = self._gradients.total(rows)
        return Node(
            rows,
            others,
            depth,
            total,
            depth < self.max_depth and len(rows) > 1 and self._gradients.may_split(total),
        )

    @staticmethod
    def _record(node: Node, parent: Node | None, owner: str | None, sums: Sums) -> None:
        """The sibling's sums are the parent's less this node's."""
        node.sums[owner] = sums
        if parent is not None:
            sibling = parent.children[parent.children[0] is node]
            sibling.sums[owner] = parent.sums[owner] - sums

    def _sum_own(self, node: Node, parent: Node | None) -> None:
        histograms = self._sample.histograms(self._own, self._pairs, node.rows)
        self._record(node, parent, None, self._own.left_sums(histograms))

    def is_complete(self, node: Node) -> bool:
        return len(node.sums) > len(self.hosts.names)

    def choose(self, node: Node, own_only: bool = False) -> Choice | None:
        """The best split. Equal gains go to the guest, and then to the hosts in the job's order."""
        best = None
        for owner in [None] if own_only else [None, *self.hosts.names]:
            gain, tied = self._gradients.best(node.sums[owner], node.total)
            if gain > (best.gain if best else 0):
                best = Choice(gain, owner, tied)
        return best

    def split(self, node: Node, choice: Choice, eager: bool = False) -> None:
        """The guest's own split gives children at once, and a host's once it has replied.

        An `eager` host starts on the smaller child without waiting for an order.
        """
        version = next(self._versions)
        if choice.host is None:
            rule, left = self._own.split(choice.tied[0])
            node.split = {"rule": rule._asdict(), "gain": choice.gain}
            sides = left[self._sample.rows[node.rows]], left[self._sample.others[node.others]]
            self._divide(node, *sides, version, None)
        else:
            eager = eager and node.depth + 1 < self.max_depth
            self._asked[version] = (node, choice.gain, eager)
            self.hosts.split(choice.host, version, node.rows, choice.tied, eager)

    def _divide(
        self, node: Node, left: Bits, others_left: Bits, version: int, started: str | None
    ) -> None:
        node.children = [
            self._node(node.rows.compress(side), node.others.compress(others), node.depth + 1)
            for side, others in ((left, others_left), (~left, ~others_left))
        ]
        if any(child.is_open for child in node.children):
            smaller = min(node.children, key=lambda child: len(child.rows))
            node.version, self._building[version] = version, (smaller, node)
            self.hosts.build(version, smaller.rows, skip=started)
            self._sum_own(smaller, node)
        elif started is not None:
            self.hosts.drop(version)

    def roll_back(self, node: Node) -> None:
        if node.version is not None:
            self.hosts.drop(node.version)
            del self._building[node.version]
        node.split, node.children, node.version = None, [], None

    def hear_hosts(self) -> None:
        """Waits for one reply, and takes it in."""
        reply = self.hosts.receive()
        if isinstance(reply, Built):
            self._record(*self._building[reply.version], reply.host, reply.left_sums)
        elif isinstance(reply, Divided):
            node, gain, eager = self._asked.pop(reply.ticket)
            node.split = {"party": reply.host, "split": reply.split, "gain": gain}
            self._divide(
                node,
                reply.left,
                reply.outside[node.others],
                reply.ticket,
                reply.host if eager else None,
            )

    def hear_all(self) -> None:
        while self.hosts.busy:
            self.hear_hosts()

    def finish(self, margins: Floats, node: Node | None = None) -> dict[str, Any]:
        """The tree in JSON's types. Adds its leaves to the margins."""
        node = node or self.root
        if node.split is None:
            leaf = self._gradients.leaf(node.total)
            margins[self._sample.rows[node.rows]] += leaf
            margins[self._sample.others[node.others]] += leaf
            return {"leaf": leaf}
        left, right = (self.finish(margins, child) for child in node.children)
        return {**node.split, "left": left, "right": right}
