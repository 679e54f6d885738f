"""The guest's trees as arrays, which score all trees and rows at once.

A table of sides has a row for each of the forest's `splits`, and tells each scored row's side
there. A side counts only where the row can get to the split.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fastahe import workers
from vfl.arrays import Floats
from vfl.data import shards
from vfl.data.rules import Sides
from vfl.trees.model import Branch, GuestTrees, Leaf, Tree

# A row with a gap has a value at every node.
_VALUES_AT_ONCE = 1 << 20


class Forest:
    def __init__(self, model: GuestTrees, hosts: Sequence[str]) -> None:
        self.model, self.own = model, model.own_splits()
        self.of_host = {host: model.host_splits(host) for host in hosts}
        self.splits: list[Branch] = [*self.own]
        self.splits += [split for splits in self.of_host.values() for split in splits]
        self._positions = {id(split): at for at, split in enumerate(self.splits)}

        # The splits are the first nodes. A leaf is both of its own children.
        children, values = [(0, 0)] * len(self.splits), [0.0] * len(self.splits)
        # The splits at each depth.
        levels = defaultdict[int, list[int]](list)

        def number(node: Tree, depth: int) -> int:
            if isinstance(node, Leaf):
                children.append((len(values), len(values)))
                values.append(node.leaf)
                return len(values) - 1
            pair = number(node.right, depth + 1), number(node.left, depth + 1)
            children[self.position(node)] = pair
            levels[depth].append(self.position(node))
            return self.position(node)

        self._roots = np.array([number(tree, 0) for tree in model.trees], np.uint32)
        self._children, self._values = (
            np.array(children, np.uint32).ravel(),
            np.array(values, np.float64),
        )
        self._levels = [np.array(levels[depth]) for depth in sorted(levels)]
        self._shares = np.array([split.share for split in self.splits])[:, None]

    def position(self, split: Branch) -> int:
        """In a table of sides."""
        return self._positions[id(split)]

    def margins(self, sides: Sides) -> Floats:
        left = np.ascontiguousarray(sides.left)
        margins = np.array([self.model.base_margins], np.float64).repeat(left.shape[1], axis=0)
        workers.add_leaves(left, self._roots, self._children, self._values, margins)
        margins += self.model.correction
        if sides.gaps is not None:
            rows = np.flatnonzero(sides.gaps.any(axis=0))
            for run in shards.cut(len(rows), max(1, _VALUES_AT_ONCE // len(self._values))):
                margins[rows[run]] = self._go_both_ways(sides.take(rows[run]))
        return margins

    def _go_both_ways(self, sides: Sides) -> Floats:
        """From the leaves up."""
        assert sides.gaps is not None
        values = self._values[:, None].repeat(sides.left.shape[1], axis=1)
        for splits in reversed(self._levels):
            right, left = (values[self._children[2 * splits + side]] for side in (0, 1))
            own = Sides(sides.left[splits], sides.gaps[splits])
            values[splits] = own.choose(left, right, self._shares[splits])
        return self._add_up(values[self._roots])

    def _add_up(self, by_tree: Floats) -> Floats:
        rows, base = by_tree.shape[1], np.array(self.model.base_margins)
        leaves = by_tree.reshape(len(by_tree) // len(base), len(base), rows)
        terms = np.concatenate([base[None, :, None].repeat(rows, axis=2), leaves])
        # A running sum adds the trees in the order of training, and so gives its last bit.
        sums = terms.cumsum(axis=0)[-1] + self.model.correction
        # A sum over the classes then has the same last bit for one row as for many.
        return np.ascontiguousarray(sums.T)
