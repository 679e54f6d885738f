"""A tree while it grows at the guest. It sends nothing, and is told the hosts' sums and splits."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data.histograms import Candidates, Sums
from vfl.data.rules import Rule, Sides
from vfl.role.digits import Fixed
from vfl.trees.model import ROOT_PATH, GuestSplit, HostSplit, Leaf, Tree, children_of
from vfl.trees.params import BoostingParams
from vfl.trees.partitions import Partitions
from vfl.trees.sampling import Sample
from vfl.trees.splits import Bounds, Directions, SplitFinder


class Choice(NamedTuple):
    """The best split of a node."""

    gain: float
    # None is the guest.
    host: str | None
    # The owner's candidates that have this gain.
    tied: Positions


class HostRule(NamedTuple):
    """All that the guest knows of a host's rule."""

    host: str
    number: int


@dataclass(eq=False)
class Node:
    # Within the tree's sample.
    rows: Positions
    # Within the rows outside the sample. One with a neutral gap gets to both children.
    others: Positions
    path: int
    total: Sums
    # Whether a split is possible at all.
    is_open: bool
    # The hosts that compete with the guest for its split, in the job's order.
    hosts: list[str]
    # The left sums of the candidates of each party whose sums are in. None is the guest.
    sums: dict[str | None, Sums] = field(default_factory=dict)
    # The directions of those candidates, for each party that has constraints.
    directions: dict[str | None, Directions | None] = field(default_factory=dict)
    bounds: Bounds = field(default_factory=Bounds)
    rule: Rule | HostRule | None = None
    gain: float = 0.0
    # At its split: those of the `others`, and the share of its `rows` that goes left.
    sides: Sides | None = None
    share: float = 0.0
    children: list[Node] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return self.path.bit_length() - 1

    @property
    def owner(self) -> str | None:
        """Of its split. None is the guest."""
        return self.rule.host if isinstance(self.rule, HostRule) else None

    @property
    def has_all_sums(self) -> bool:
        return all(host in self.sums for host in self.hosts)

    def children_for(self, owner: str | None) -> list[Node]:
        """Those in which this party competes."""
        return [child for child in self.children if owner is None or owner in child.hosts]

    def child_to_sum(self, owner: str | None) -> Node | None:
        """The smaller of those, unless none of them can be split."""
        children = self.children_for(owner)
        if not any(child.is_open for child in children):
            return None
        return min(children, key=lambda child: len(child.rows))

    def set_child_sums(self, owner: str | None, sums: Sums, directions: Directions | None) -> None:
        """Takes those of `child_to_sum`. The other child's are this node's less these."""
        summed = self.child_to_sum(owner)
        for child in self.children_for(owner):
            child.sums[owner] = sums if child is summed else self.sums[owner] - sums
            child.directions[owner] = directions

    def undo_split(self) -> None:
        self.rule, self.children = None, []


class GrowingTree:
    def __init__(
        self,
        sample: Sample,
        gradients: Fixed,
        weights: Floats,
        own: Candidates,
        directions: Directions | None,
        hosts: list[str],
        params: BoostingParams,
        partitions: Partitions,
        bounds: Bounds,
    ) -> None:
        """`weights` say how much each row of the sample counts toward a share."""
        self.sample, self.gradients, self._weights, self._own = sample, gradients, weights, own
        self._directions, self._finder = directions, SplitFinder(params, gradients)
        self.max_depth, self.partitions = params.max_depth, partitions
        self._pairs = [own.table.engine.keep(gradients.pairs[run]) for run in sample.runs]
        rows, others = np.arange(len(sample)), np.arange(len(sample.others))
        self.root = self._node(rows, others, ROOT_PATH, hosts)
        self.root.bounds = bounds

    def _node(self, rows: Positions, others: Positions, path: int, hosts: list[str]) -> Node:
        total, depth = self.gradients.total(rows), path.bit_length() - 1
        is_open = depth < self.max_depth and len(rows) > 1 and self._finder.may_split(total)
        if len(rows) < self.partitions.least_rows(self.gradients.digits):
            hosts = []
        return Node(rows, others, path, total, is_open, hosts)

    def _own_sums(self, node: Node) -> Sums:
        return self._own.left_sums(self.sample.histograms(self._own, self._pairs, node.rows))

    def sum_root(self) -> None:
        """Takes the guest's own sums."""
        self.root.sums[None] = self._own_sums(self.root)
        self.root.directions[None] = self._directions

    def sum_children(self, node: Node) -> None:
        """Takes the guest's own sums, if either child needs them."""
        child = node.child_to_sum(None)
        if child is not None:
            node.set_child_sums(None, self._own_sums(child), self._directions)

    def best_split(self, node: Node, hosts: list[str]) -> Choice | None:
        """Among the guest's and these hosts' candidates. Equal gains go to the earlier party."""
        best = None
        for owner in (None, *hosts):
            sums, directions = node.sums[owner], node.directions[owner]
            gain, tied = self._finder.best(sums, node.total, node.bounds, directions)
            if gain > (best.gain if best else 0):
                best = Choice(gain, owner, tied)
        return best

    def split_on_own_column(self, node: Node, choice: Choice) -> None:
        rule, sides = self._own.split(choice.tied[0])
        rows, others = self.sample.rows[node.rows], self.sample.others[node.others]
        direction = 0 if self._directions is None else int(self._directions[choice.tied[0]])
        self.split(node, rule, direction, choice.gain, sides.left[rows], sides.take(others))

    def split(
        self,
        node: Node,
        rule: Rule | HostRule,
        direction: int,
        gain: float,
        left: Bits,
        others: Sides,
    ) -> None:
        """`left` is for the node's `rows`, and `others` for its own."""
        node.rule, node.gain, node.sides = rule, gain, others
        weights_here, (others_left, others_right) = self._weights.take(node.rows), others.ways()
        node.share = min(1.0, float((weights_here * left).sum() / weights_here.sum()))
        hosts = self.partitions.hosts_below(node.hosts, node.owner)
        left_path, right_path = children_of(node.path)
        node.children = [
            self._node(node.rows.compress(left), node.others[others_left], left_path, hosts),
            self._node(node.rows.compress(~left), node.others[others_right], right_path, hosts),
        ]
        weights = (self._finder.weight(child.total, node.bounds) for child in node.children)
        bounds = node.bounds.of_children(direction, *weights)
        node.children[0].bounds, node.children[1].bounds = bounds

    def grow_alone(self, node: Node) -> None:
        """Grows all that lies below the node from the guest's own columns."""
        if node.is_open and (choice := self.best_split(node, [])):
            self.split_on_own_column(node, choice)
            self.sum_children(node)
            for child in node.children:
                self.grow_alone(child)

    def parts(self) -> dict[str | None, Floats]:
        """What each party's splits add to the margins of the rows outside the sample."""
        parts = defaultdict[str | None, Floats](lambda: np.zeros(len(self.sample.others)))
        # Each node, with how much of each of its `others` gets there.
        waiting: list[tuple[Node, str | None, float, Floats]] = [
            (self.root, None, 0.0, np.ones(len(self.root.others)))
        ]
        while waiting:
            node, owner, before, reach = waiting.pop()
            value = self._finder.leaf(node.total, node.bounds)
            parts[owner][node.others] += (value - before) * reach
            if node.children:
                assert node.sides is not None
                left = node.sides.choose(reach, 0 * reach, node.share)
                ways = zip(node.children, (left, reach - left), node.sides.ways(), strict=True)
                waiting += [(child, node.owner, value, each[way]) for child, each, way in ways]
        return parts

    def finish(self) -> tuple[Tree, Floats]:
        """Also what it adds to each training and validation row."""
        leaves = np.empty(len(self.sample) + len(self.sample.others))
        tree, leaves[self.sample.others] = self._finish(self.root, leaves)
        return tree, leaves

    def _finish(self, node: Node, leaves: Floats) -> tuple[Tree, Floats]:
        """It fills in the leaves of the node's `rows`, and returns the values of its `others`."""
        cover = self._finder.cover(node.total)
        if node.rule is None:
            leaf = leaves[self.sample.rows[node.rows]] = self._finder.leaf(node.total, node.bounds)
            return Leaf(cover=cover, leaf=leaf), np.full(len(node.others), leaf)
        assert node.sides is not None
        below, (on_left, on_right) = np.zeros((2, len(node.others))), node.sides.ways()
        left, below[0][on_left] = self._finish(node.children[0], leaves)
        right, below[1][on_right] = self._finish(node.children[1], leaves)
        values = node.sides.choose(below[0], below[1], node.share)
        fields: dict[str, Any] = {"cover": cover, "gain": node.gain, "left_share": node.share}
        if isinstance(node.rule, Rule):
            return GuestSplit(**fields, left=left, right=right, rule=node.rule), values
        host, number = node.rule
        return HostSplit(**fields, left=left, right=right, party=host, split=number), values
