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

    def reaches_of_children(self, reach: Floats | None) -> list[Floats | None]:
        """From how much of each of its `others` gets to it. None is all of each."""
        assert self.sides is not None
        if reach is None:
            if self.sides.gaps is None:
                return [None, None]
            reach = np.ones(len(self.others))
        left = self.sides.choose(reach, 0 * reach, self.share)
        ways = zip((left, reach - left), self.sides.ways(), strict=True)
        return [each.compress(way) for each, way in ways]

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
        self._is_unweighted = bool(np.all(weights == 1))
        rows, others = np.arange(len(sample)), np.arange(len(sample.others))
        self.root = self._node(rows, others, ROOT_PATH, gradients.total(), hosts)
        self.root.bounds = bounds

    def _node(
        self, rows: Positions, others: Positions, path: int, total: Sums, hosts: list[str]
    ) -> Node:
        depth = path.bit_length() - 1
        is_open = depth < self.max_depth and len(rows) > 1 and self._finder.may_split(total)
        if hosts and not self.partitions.is_for_hosts(self.sample, rows, self.gradients.digits):
            hosts = []
        return Node(rows, others, path, total, is_open, hosts)

    def in_table(self, rows: Positions) -> Positions:
        """From positions within the sample to those among all training rows."""
        sample = self.sample
        return rows if len(sample) == len(sample.sampled) else sample.rows.take(rows)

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
        number = choice.tied[0]
        rule, sides = self._own.split(number)
        left = sides.left.take(self.in_table(node.rows))
        others = sides.take(self.sample.others.take(node.others))
        direction = 0 if self._directions is None else int(self._directions[number])
        self.split(node, rule, direction, choice.gain, left, others, node.sums[None][number])

    def split(
        self,
        node: Node,
        rule: Rule | HostRule,
        direction: int,
        gain: float,
        left: Bits,
        others: Sides,
        left_total: Sums | None = None,
    ) -> None:
        """`left` is for the node's `rows`, and `others` for its own. A total saves a sum."""
        node.rule, node.gain, node.sides = rule, gain, others
        rows = node.rows.compress(left), node.rows.compress(~left)
        if self._is_unweighted:
            node.share = len(rows[0]) / len(node.rows)
        else:
            weights_here = self._weights.take(node.rows)
            node.share = min(1.0, float((weights_here * left).sum() / weights_here.sum()))
        if left_total is None:
            left_total = self.gradients.total(rows[0])
        totals = left_total, node.total - left_total
        hosts = self.partitions.hosts_below(node.hosts, node.owner)
        children = zip(rows, others.ways(), children_of(node.path), totals, strict=True)
        node.children = [
            self._node(own, node.others.compress(way), path, total, hosts)
            for own, way, path, total in children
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
        # Each node, with how much of each of its `others` gets there, unless all get there whole.
        waiting: list[tuple[Node, str | None, float, Floats | None]] = [
            (self.root, None, 0.0, None)
        ]
        while waiting:
            node, owner, before, reach = waiting.pop()
            value = self._finder.leaf(node.total, node.bounds)
            np.add.at(parts[owner], node.others, (value - before) * (1 if reach is None else reach))
            if node.children:
                reaches = zip(node.children, node.reaches_of_children(reach), strict=True)
                waiting += [(child, node.owner, value, each) for child, each in reaches]
        return parts

    def finish(self) -> tuple[Tree, Floats]:
        """Also what it adds to each training and validation row."""
        leaves = np.empty(len(self.sample) + len(self.sample.others))
        return self._finish(self.root, leaves), leaves

    def _finish(self, node: Node, leaves: Floats) -> Tree:
        """It fills in the leaves of the node's `rows` and `others`."""
        cover = self._finder.cover(node.total)
        if node.rule is None:
            leaf = self._finder.leaf(node.total, node.bounds)
            leaves[self.in_table(node.rows)] = leaves[self.sample.others.take(node.others)] = leaf
            return Leaf(cover=cover, leaf=leaf)
        assert node.sides is not None
        gaps = node.sides.gaps
        both_ways = self.sample.others[node.others[:0] if gaps is None else node.others[gaps]]
        left = self._finish(node.children[0], leaves)
        on_left = leaves[both_ways]
        right = self._finish(node.children[1], leaves)
        leaves[both_ways] = node.share * on_left + (1 - node.share) * leaves[both_ways]
        fields: dict[str, Any] = {"cover": cover, "gain": node.gain, "left_share": node.share}
        if isinstance(node.rule, Rule):
            return GuestSplit(**fields, left=left, right=right, rule=node.rule)
        host, number = node.rule
        return HostSplit(**fields, left=left, right=right, party=host, split=number)
