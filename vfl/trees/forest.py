"""The guest's trees as arrays, which score all trees and rows at once.

A table of sides has a row for each of the forest's `splits`, and tells which scored rows go left
there. A side counts only where the row can get to the split.
"""

from collections.abc import Sequence

import numpy as np

from vfl.arrays import Bits, Floats
from vfl.data import shards
from vfl.trees.model import Branch, GuestTrees, Leaf, Tree

# The walk holds a node for each tree and row, and so many of those stay in the cache.
_NODES_AT_ONCE = 1 << 16


class Forest:
    def __init__(self, model: GuestTrees, hosts: Sequence[str]) -> None:
        self.model, self.own = model, model.own_splits()
        self.of_host = {host: model.host_splits(host) for host in hosts}
        self.splits: list[Branch] = [*self.own]
        self.splits += [split for splits in self.of_host.values() for split in splits]
        self._positions = {id(split): at for at, split in enumerate(self.splits)}

        # The splits are the first nodes. A leaf is both of its own children.
        children, values = [(0, 0)] * len(self.splits), [0.0] * len(self.splits)
        self._depth = 0

        def number(node: Tree, depth: int) -> int:
            if isinstance(node, Leaf):
                self._depth = max(self._depth, depth)
                children.append((len(values), len(values)))
                values.append(node.leaf)
                return len(values) - 1
            pair = number(node.right, depth + 1), number(node.left, depth + 1)
            children[self.position(node)] = pair
            return self.position(node)

        self._roots = np.array([number(tree, 0) for tree in model.trees], np.intp)
        self._children, self._values = np.array(children, np.intp).ravel(), np.array(values)

    def position(self, split: Branch) -> int:
        """In a table of sides."""
        return self._positions[id(split)]

    def margins(self, sides: Bits) -> Floats:
        runs = shards.cut(sides.shape[1], max(1, _NODES_AT_ONCE // max(1, len(self._roots))))
        return np.concatenate([self._walk(np.ascontiguousarray(sides[:, run])) for run in runs])

    def _walk(self, sides: Bits) -> Floats:
        rows, base = sides.shape[1], np.array(self.model.base_margins)
        nodes, columns = self._roots[:, None].repeat(rows, axis=1), np.arange(rows)
        for _ in range(self._depth):
            goes_left = sides.take(nodes * rows + columns, mode="clip")
            nodes = self._children.take(2 * nodes + goes_left)
        leaves = self._values.take(nodes).reshape(len(nodes) // len(base), len(base), rows)
        terms = np.concatenate([base[None, :, None].repeat(rows, axis=2), leaves])
        # A running sum adds the trees in the order of training, and so gives its last bit.
        sums = terms.cumsum(axis=0)[-1]
        # A sum over the classes then has the same last bit for one row as for many.
        return np.ascontiguousarray(sums.T)
