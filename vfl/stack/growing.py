"""A host's side of its turn: it grows trees on its own partition, which it never tells."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

import numpy as np

import fastahe
from fastahe import EncryptedArray, workers
from vfl.arrays import Bits, Integers, Positions, as_bits
from vfl.data.histograms import Candidates, Pairs
from vfl.data.rules import Rule
from vfl.engine.base import Held
from vfl.role.context import Party
from vfl.role.shuffling import secret_order
from vfl.stack import messages
from vfl.stack.offers import COUNT, CUSTOMERS, SCORE, Offers, Summed, may_be_offered
from vfl.stack.params import StackParams
from vfl.stack.recurring import ROOT, Path, forget_if_many, paths_below
from vfl.stack.terms import LARGEST_LEAF, LEAST_CUSTOMERS
from vfl.trees.model import GuestSplit, Leaf, Tree
from vfl.trees.sampling import Sample, TreeColumns


@dataclass(eq=False)
class _Node:
    path: Path
    # Among all training rows: those in the sample, and the others.
    rows: Positions
    others: Positions
    # The plain sums of its `rows`: all together, and left of each candidate.
    total: Integers
    left: Integers | None = None
    is_offered: bool = False
    rule: Rule | None = None
    children: list[_Node] = field(default_factory=list)
    # The mean of its rows' leaves.
    value: float = 0.0

    def __len__(self) -> int:
        return len(self.rows) + len(self.others)

    def as_tree(self) -> Tree:
        rows = len(self)
        if self.rule is None:
            return Leaf(cover=rows, leaf=self.value)
        trees, (left, right) = [child.as_tree() for child in self.children], self.children
        share = len(left) / rows
        self.value = share * left.value + (1 - share) * right.value
        # The guest sends no gain, so this is the variance of the leaves that the split explains.
        gain = rows * share * (1 - share) * (left.value - right.value) ** 2
        return GuestSplit(
            cover=rows, gain=gain, left=trees[0], right=trees[1], left_share=share, rule=self.rule
        )


def answer_probes(
    party: Party,
    columns: TreeColumns,
    offers: Offers,
    probes: EncryptedArray,
    plain: Integers,
    sampled: Bits,
) -> None:
    """With a root's candidates, in no groups. The `probes` are of the `sampled` rows."""
    engine, candidates, sample = party.engine, columns.all, Sample(columns.table, sampled, 0)
    plain, rows = plain[sampled], np.arange(len(sample))
    held = [engine.keep(plain[run]) for run in sample.runs]
    left = candidates.left_sums(sample.histograms(candidates, held, rows))
    total, summed = plain.sum(axis=0), Summed.of_total(probes.bucket_sum(0 * rows, 1))
    if may_be_offered(candidates, left, total).any():
        parts = [engine.submit(EncryptedArray.__getitem__, probes, run) for run in sample.runs]
        sums = candidates.left_sums(sample.histograms(candidates, parts, rows))
        summed.add(candidates.numbers, sums)
    about = np.zeros(len(candidates), messages.CANDIDATE)
    offers.send_node(summed, candidates, left, total, about)


class Growing:
    """`gradients` are by shard. Splits are chosen on the `sampled` rows, and leaves take all."""

    def __init__(
        self,
        party: Party,
        columns: TreeColumns,
        offers: Offers,
        gradients: list[Held[EncryptedArray]],
        plain: Integers,
        sampled: Bits,
    ) -> None:
        self._guest, self._engine, self._params = (
            party.guest,
            party.engine,
            party.params(StackParams),
        )
        self._columns, self._offers, self._gradients = columns, offers, gradients
        # The scores are of all training rows, so far.
        self._plain, self.scores = plain.copy(), np.zeros(len(plain), np.int64)
        self._sampled, self._others = np.flatnonzero(sampled), np.flatnonzero(~sampled)
        self._everyone = Sample(columns.table, np.ones(len(plain), bool), 0)
        self._known: dict[Path, Summed] = {}
        self._held_plain: list[Held[Integers]] = []
        # What the guest is told of each candidate below a root.
        self._about = np.zeros(len(columns.all), messages.CANDIDATE)
        self._about["competes"] = 1
        if (directions := columns.directions(columns.all)) is not None:
            self._about["direction"] = directions
        # For each group of a root's candidates, its column.
        self._groups = np.arange(0)
        # The plain sums of the root. Only those of the scores change from tree to tree.
        self._root_total = self._root_left = np.empty(0, np.int64)

    def grow_trees(self, first_number: int) -> list[Tree]:
        """The turn ends at the first root that the guest does not split."""
        trees: list[Tree] = []
        while len(trees) < self._params.trees_of_a_stage:
            self._offers.begin_tree(len(trees), self.scores)
            root = self._offer_root(first_number + len(trees))
            leaves = self._follow_choices(root)
            if root.rule is None:
                break
            self._receive_values(leaves)
            trees.append(root.as_tree())
            forget_if_many(self._known, len(trees), self._params.max_depth)
        return trees

    def _left_sums(self, candidates: Candidates, of: list[Held[Pairs]], rows: Positions) -> Pairs:
        return candidates.left_sums(self._everyone.histograms(candidates, of, rows))

    def _by_shard(self, values: Integers) -> list[Held[Integers]]:
        return [self._engine.keep(values[run]) for run in self._everyone.runs]

    def _sum_groups(self, groups: list[Positions]) -> tuple[EncryptedArray, Integers]:
        """The sums of their gradients, and their plain sums. No row is in two of them."""
        count, engine, every = (
            len(groups),
            self._engine,
            np.arange(len(self._plain), dtype=np.uint32),
        )
        # All other rows make up a last group.
        group_of_rows = np.full(len(self._plain), count, np.min_scalar_type(count))
        for number, rows in enumerate(groups):
            group_of_rows[rows] = number
        sums = engine.total(
            engine.submit(EncryptedArray.bucket_sum, g, group_of_rows[run], count + 1)
            for g, run in zip(self._gradients, self._everyone.runs, strict=True)
        )
        plain = np.zeros((1, count + 1, self._plain.shape[1]), np.int64)
        workers.add_to_histograms(group_of_rows[:, None], every, every[:1], self._plain, plain)
        return sums[:count], plain[0, :count]

    def _offer_root(self, tree: int) -> _Node:
        every, self._held_plain = self._columns.all, self._by_shard(self._plain)
        if ROOT in self._known:
            scores = self._plain[:, SCORE].copy()
            self._root_left[:, SCORE] = self._left_sums(
                every, self._by_shard(scores), self._sampled
            )
            self._root_total[SCORE] = scores.take(self._sampled).sum()
        else:
            self._sum_root()
        left, total = self._root_left, self._root_total
        about, group_of = self._about.copy(), np.zeros(len(self._columns.table.columns), np.int64)
        group_of[self._groups] = np.arange(len(self._groups))
        about["group"] = group_of[every.columns]
        about["competes"] = as_bits(np.array(self._columns.drawn(tree)), len(group_of))[
            every.columns
        ]
        is_offered = self._offers.send_node(self._known[ROOT], every, left, total, about)
        return _Node(ROOT, self._sampled, self._others, total, left, is_offered)

    def _sum_root(self) -> None:
        """Once a turn."""
        every, rows = self._columns.all, self._sampled
        left = self._root_left = self._left_sums(every, self._held_plain, rows)
        of_gradients, [total] = self._sum_groups([rows])
        self._root_total = total
        columns = np.unique(every.columns[may_be_offered(every, left, total)])
        self._groups = columns[secret_order(len(columns))]
        summed = self._known[ROOT] = Summed.of_total(of_gradients)
        if len(columns):
            summed.add(every.numbers, self._left_sums(every, self._gradients, rows))

    def _follow_choices(self, root: _Node) -> list[_Node]:
        """Returns the leaves. The guest takes the nodes in the same order."""
        waiting, leaves, below = deque([root]), [], self._columns.all
        while waiting:
            node = waiting.popleft()
            choice = self._guest.receive(messages.CHOICE) if node.is_offered else None
            if choice is None or not choice.tied:
                leaves.append(node)
                continue
            listed = self._known[node.path].listed
            is_listed = min(choice.tied) >= 1 and max(choice.tied) <= len(listed)
            self._guest.require(is_listed, messages.CHOICE)
            # It takes the lowest of the tied candidates, so the secret order has no effect.
            number = int(listed[np.array(choice.tied) - 1].min())
            self._guest.require(number in below.numbers, messages.CHOICE)
            self._split(node, number, below, choice.tied)
            if node is root:
                below = self._keep_best_columns(root, choice.groups)
            if len(node.path) + 1 < self._params.max_depth:
                self._offer_children(node, below)
            waiting += node.children
        return leaves

    def _keep_best_columns(self, root: _Node, groups: list[int]) -> Candidates:
        is_set = groups == sorted(set(groups)) and max(groups, default=0) < len(self._groups)
        self._guest.require(is_set, messages.CHOICE)
        below = Candidates(self._columns.table, sorted(self._groups[groups].tolist()))
        assert root.left is not None
        root.left = root.left[below.numbers]
        return below

    def _split(self, node: _Node, number: int, among: Candidates, tied: list[int]) -> None:
        assert node.left is not None
        node.rule, sides = self._columns.all.split(number)
        total, (left, right) = (
            node.left[among.numbers.searchsorted(number)],
            paths_below(node.path, tied),
        )
        rows, others = sides.left.take(node.rows), sides.left.take(node.others)
        node.children = [
            _Node(left, node.rows.compress(rows), node.others.compress(others), total),
            _Node(
                right, node.rows.compress(~rows), node.others.compress(~others), node.total - total
            ),
        ]
        if left not in self._known:
            parent = self._known[node.path]
            self._known[left] = Summed.of_total(parent.of(np.array([number])))
            self._known[right] = Summed.of_total(parent.total - self._known[left].total)

    def _offer_children(self, node: _Node, below: Candidates) -> None:
        """It sums the smaller one. The other's sums are the node's less those."""
        small, large = sorted(node.children, key=lambda child: len(child.rows))
        if not len(below) or max(c.total[CUSTOMERS] for c in (small, large)) < 2 * LEAST_CUSTOMERS:
            for _ in node.children:
                self._offers.send_nothing()
            return
        is_new = ~as_bits(self._known[small.path].numbers, len(self._about))[below.numbers]
        if is_new.any():
            new = below
            if not is_new.all():
                new = Candidates(self._columns.table, np.unique(below.columns[is_new]))
            sums = self._left_sums(new, self._gradients, small.rows)
            self._known[small.path].add(new.numbers, sums)
            self._known[large.path].add(new.numbers, self._known[node.path].of(new.numbers) - sums)
        assert node.left is not None
        small.left = self._left_sums(below, self._held_plain, small.rows)
        large.left = node.left - small.left
        for child in node.children:
            assert child.left is not None
            summed = self._known[child.path]
            child.is_offered = self._offers.send_node(
                summed, below, child.left, child.total, self._about
            )

    def _receive_values(self, leaves: list[_Node]) -> None:
        plain = np.array([leaf.total for leaf in leaves])
        sums = fastahe.concatenate([self._known[leaf.path].total for leaf in leaves])
        if len(self._others):
            more_sums, more_plain = self._sum_groups([leaf.others for leaf in leaves])
            sums, plain = sums + more_sums, plain + more_plain
        self._offers.send_leaves(sums, plain)
        values = self._guest.receive(messages.VALUES, len(leaves)).astype(np.int64)
        self._guest.require(np.abs(values).max() <= LARGEST_LEAF, messages.VALUES)
        added = np.empty(len(self._plain), np.int64)
        for leaf, value in zip(leaves, values.tolist(), strict=True):
            leaf.value = added[leaf.rows] = added[leaf.others] = value
        self.scores += added
        # All tasks of this tree have ended, so none holds these any more.
        np.multiply(self.scores, self._plain[:, COUNT], out=self._plain[:, SCORE])
