"""Hidden partitions: a host is only ever asked about row sets that it can compute itself.

All parties compete for a tree's root. Below a host's split only that host and the guest compete,
and below a split of the guest's the guest grows alone. So a tree is one host's splits, its top,
with the guest's beneath. A node is named by its path: the root is 1, and the children of n are 2n
and 2n + 1.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits

# The numbers of a host's splits in one tree, by their paths.
Top: TypeAlias = dict[int, int]
# As a model names the variant.
HIDDEN = "hidden partitions"
ROOT_PATH = 1
# A smaller node is the guest's alone, since a few rows' sums can be solved for their order.
MIN_NODE_ROWS = 64


def children_of(path: int) -> tuple[int, int]:
    return 2 * path, 2 * path + 1


def turns_taken(tops: list[Top], sides: Bits, player_of: Sequence[int]) -> Bits:
    """Whether each row goes left at each split, and whether right, as (splits, 2, rows).

    It does neither where a split of the same player has sent it elsewhere, since no score and no
    contribution depends on that side. With one player, these are the turns of the row's own way.
    """
    turns = np.stack([sides, ~sides], axis=1)
    for top in tops:
        for path, number in sorted(top.items()):
            below = path
            while below > ROOT_PATH and player_of[top[below // 2]] != player_of[number]:
                below //= 2
            if below > ROOT_PATH:
                turns[number] &= turns[top[below // 2], below % 2]
    return turns


class WaysOut:
    """The exits of a host's tops, which each tree numbers from left to right."""

    def __init__(self, tops: list[Top]) -> None:
        self.trees, self._tops, splits = len(tops), tops, sum(map(len, tops))
        # For each split, its tree and the first exit on its right.
        self._tree_of, self._firsts = np.zeros(splits, np.intp), np.zeros((splits, 1), np.int64)
        self._totals = np.array([self._number(tree, ROOT_PATH, 0) for tree in range(len(tops))])

    def _number(self, tree: int, path: int, first: int) -> int:
        """Returns the number after those of the exits at and below this node."""
        if (split := self._tops[tree].get(path)) is None:
            return first + 1
        left, right = children_of(path)
        middle = self._number(tree, left, first)
        self._tree_of[split], self._firsts[split] = tree, middle
        return self._number(tree, right, middle)

    def exits(self, turns: Bits) -> NDArray[np.uint16]:
        """A row's exit is the first on the right of its last turn that way."""
        exits = np.zeros((self.trees, turns.shape[2]), np.uint16)
        for top, own in zip(self._tops, exits, strict=True):
            for _, split in sorted(top.items()):
                own[turns[split, 1]] = self._firsts[split, 0]
        return exits

    def are_possible(self, exits: NDArray[np.uint16]) -> bool:
        return bool(np.all(exits < self._totals[:, None]))

    def sides(self, exits: NDArray[np.uint16]) -> Bits:
        """They are right for the splits that a row reaches."""
        return np.asarray(exits[self._tree_of] < self._firsts)
