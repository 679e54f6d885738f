"""Exact path-dependent TreeSHAP (Lundberg et al., 2020), where a player may have many columns.

A set of players is worth the expected margin if a row follows their splits, and goes both ways at
the others in proportion to the covers. So a leaf of value v adds v·Π oₚ·Π zₚ, the first product
over its path's players in the set, and the second over the rest. Here oₚ is 1 if the row takes all
of player p's turns on the path, and zₚ is the share of the cover that does. Shapley's weights are
Beta integrals, so the leaf gives player p

    v·(oₚ − zₚ)·∫ Π (t·o + (1 − t)·z) dt,

from 0 to 1, with the product over the path's other players. Gauss's rule is exact for that.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data import shards
from vfl.model.credit import unit_quadrature
from vfl.trees.forest import Forest
from vfl.trees.model import Leaf, Tree

_TERMS_AT_ONCE = 1 << 17


class _Turn(NamedTuple):
    """The way from a split to one of its children."""

    split: int
    is_left: bool
    # The same player's last turn above it, and how many it has had.
    previous: int
    earlier: int
    # z, for this and all those turns.
    share: float


class _Leaves(NamedTuple):
    """Those whose paths have equally many players. The first three are by player, then by leaf."""

    players: Positions
    last_turns: Positions
    shares: Floats
    values: Floats
    quadrature: list[tuple[float, float]]


class _Output:
    """The trees of one margin."""

    def __init__(
        self, forest: Forest, trees: list[Tree], base: float, player_of: Sequence[int]
    ) -> None:
        self._base = base
        turns: list[_Turn] = []
        paths = defaultdict[int, list[tuple[dict[int, int], float]]](list)
        # Nodes, each with the last turn of every player above it.
        waiting: list[tuple[Tree, dict[int, int]]] = [(tree, {}) for tree in trees]
        while waiting:
            node, last = waiting.pop()
            if isinstance(node, Leaf):
                self._base += node.leaf * float(np.prod([turns[at].share for at in last.values()]))
                paths[len(last)].append((last, node.leaf))
                continue
            split = forest.position(node)
            previous = last.get(player_of[split], -1)
            above = turns[previous] if previous >= 0 else _Turn(0, False, -1, -1, 1.0)
            for child in (node.left, node.right):
                assert child.cover
                assert node.cover
                waiting.append((child, last | {player_of[split]: len(turns)}))
                share = above.share * child.cover / node.cover
                turns.append(_Turn(split, child is node.left, previous, above.earlier + 1, share))

        self._splits = np.array([turn.split for turn in turns], np.intp)
        self._is_left = np.array([turn.is_left for turn in turns], bool)[:, None]
        earlier, previous_turns = (
            np.array([getattr(turn, field) for turn in turns], np.intp)
            for field in ("earlier", "previous")
        )
        later = (np.flatnonzero(earlier == count) for count in np.unique(earlier)[1:])
        self._chains = [(own, previous_turns[own]) for own in later]
        shares = np.array([turn.share for turn in turns])
        self._groups = []
        for size, leaves in sorted(paths.items()):
            if size:
                players = np.array([list(last) for last, _ in leaves]).T
                lasts = np.array([list(last.values()) for last, _ in leaves]).T
                values, rule = np.array([v for _, v in leaves]), unit_quadrature((size + 1) // 2)
                self._groups.append(
                    _Leaves(players, lasts, shares[lasts, None], values[:, None], rule)
                )
        self._terms = sum(group.players.size for group in self._groups)

    def contributions(self, sides: Bits, width: int) -> Floats:
        runs = shards.cut(sides.shape[1], max(1, _TERMS_AT_ONCE // max(1, self._terms)))
        return np.concatenate([self._of_few_rows(sides[:, run], width) for run in runs])

    def _of_few_rows(self, sides: Bits, width: int) -> Floats:
        rows = sides.shape[1]
        takes = sides[self._splits] == self._is_left
        for own, previous in self._chains:
            takes[own] &= takes[previous]
        table = np.zeros(rows * width)
        for players, last_turns, z, values, quadrature in self._groups:
            rise = takes[last_turns] - z
            integral = np.zeros(rise.shape)
            for t, weight in quadrature:
                factors = z + t * rise
                product = weight * values * factors[0]
                for factor in factors[1:]:
                    product *= factor
                integral += product / factors
            # bincount adds in order, so a row's result does not depend on the rows around it.
            cells = players[:, :, None] + width * np.arange(rows)
            table += np.bincount(cells.ravel(), (rise * integral).ravel(), len(table))
        table[::width] = self._base
        return table.reshape(rows, width)


class Explainer:
    def __init__(self, forest: Forest, player_of: Sequence[int], width: int) -> None:
        """`player_of` has each split's column in a table of contributions, of this `width`."""
        model, self._width = forest.model, width
        self._outputs = [
            _Output(forest, model.trees[at :: len(model.base_margins)], base, player_of)
            for at, base in enumerate(model.base_margins)
        ]

    def contributions(self, sides: Bits, margins: Floats) -> Floats:
        """To each row's highest margin."""
        table, highest = np.empty((len(margins), self._width)), margins.argmax(axis=1)
        for at in np.unique(highest):
            rows = highest == at
            table[rows] = self._outputs[at].contributions(sides[:, rows], self._width)
        return table
