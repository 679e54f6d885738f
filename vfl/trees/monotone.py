"""Monotone constraints, as XGBoost has them.

A split on a constrained column must leave its children's weights in the column's direction. The
midpoint of those two weights then bounds all weights beneath them, so no later split can undo it.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.data.names import by_column
from vfl.data.rows import Rows
from vfl.data.rules import Rule
from vfl.role.context import Site

# For each candidate: 1 if its right side must not score lower, −1 if not higher, or else 0.
Directions: TypeAlias = NDArray[np.int8]


class Bounds(NamedTuple):
    """On the weights of a node and of all beneath it, before the learning rate."""

    low: float = -math.inf
    high: float = math.inf

    def of_children(self, direction: int, left: float, right: float) -> tuple["Bounds", "Bounds"]:
        """`left` and `right` are the children's weights."""
        if direction == 0:
            return self, self
        middle = (left + right) / 2
        below, above = Bounds(self.low, middle), Bounds(middle, self.high)
        return (below, above) if direction > 0 else (above, below)


def constraints_of(site: Site, rows: Rows) -> dict[str, int]:
    return by_column(site.job.parties[site.name].monotone, rows.kinds)


def directions_of(rules: list[Rule], constraints: dict[str, int]) -> Directions:
    """A split of the gaps from all numbers has no direction."""
    found = [0 if rule.threshold is None else constraints.get(rule.column, 0) for rule in rules]
    return np.array(found, np.int8)
