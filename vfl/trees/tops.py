"""Hidden partitions: a host is only ever asked about row sets that it can compute itself.

All parties compete for a tree's root. Below a host's split only that host and the guest compete,
and below a split of the guest's the guest grows alone. So a tree is one host's splits, its top,
with the guest's beneath. A node is named by its path: the root is 1, and the children of n are 2n
and 2n + 1.
"""

from collections.abc import Collection
from typing import NamedTuple

# As a share names the variant.
HIDDEN = "hidden partitions"
ROOT_PATH = 1
# A smaller node is the guest's alone, since a few rows' sums can be solved for their order.
LEAST_ROWS = 64


def children_of(path: int) -> tuple[int, int]:
    return 2 * path, 2 * path + 1


class Exits(NamedTuple):
    """The ways out of a top, numbered from left to right."""

    total: int
    # For each split's path, the first exit on its right.
    first_on_the_right: dict[int, int]


def exits_of(top: Collection[int]) -> Exits:
    """`top` has the paths of a host's splits in one tree."""
    firsts = {}

    def number_from(first: int, path: int) -> int:
        """Returns the number after those of the exits at and below this node."""
        if path not in top:
            return first + 1
        left, right = children_of(path)
        firsts[path] = number_from(first, left)
        return number_from(firsts[path], right)

    return Exits(number_from(0, ROOT_PATH), firsts)
