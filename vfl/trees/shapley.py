"""Exact path-dependent TreeSHAP (Lundberg et al., 2020), where a player may have many columns.

A set of players is worth the expected margin if a row follows their splits, and goes both ways at
the others in proportion to the covers. So a leaf of value v adds v·Π oₚ·Π zₚ, the first product
over its path's players in the set, and the second over the rest. Here oₚ is 1 if the row takes all
of player p's turns on the path, and zₚ is the share of the cover that does. Shapley's weights are
Beta integrals, so the leaf gives player p

    v·(oₚ − zₚ)·∫ Π (t·o + (1 − t)·z) dt,

from 0 to 1, with the product over the path's other players. Gauss's rule is exact for that.

At a neutral gap, a row goes both ways by the training rows' shares, whether or not the player is in
the set, so the gap contributes nothing. Stumps have those shares in place of the covers'
throughout, which makes their contributions the points of their table.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data import shards
from vfl.data.rules import Sides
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
    # The share of the split's rows that takes it for z, and that of a neutral gap.
    share: float
    of_gap: float


class _Leaves(NamedTuple):
    """Those whose paths have equally many players. The first two are by player, then by leaf."""

    players: Positions
    last_turns: Positions
    values: Floats
    quadrature: list[tuple[float, float]]


class _Output:
    """The trees of one margin."""

    def __init__(
        self, forest: Forest, trees: list[Tree], base: float, player_of: Sequence[int]
    ) -> None:
        self._base, is_additive = base, forest.model.is_additive
        turns: list[_Turn] = []
        paths = defaultdict[int, list[tuple[dict[int, int], float]]](list)
        # Nodes, each with the last turn of every player above it.
        waiting: list[tuple[Tree, dict[int, int]]] = [(tree, {}) for tree in trees]
        while waiting:
            node, last = waiting.pop()
            if isinstance(node, Leaf):
                paths[len(last)].append((last, node.leaf))
                continue
            split = forest.position(node)
            previous = last.get(player_of[split], -1)
            earlier = turns[previous].earlier + 1 if previous >= 0 else 0
            for child, of_rows in ((node.left, node.share), (node.right, 1 - node.share)):
                assert child.cover
                assert node.cover
                waiting.append((child, last | {player_of[split]: len(turns)}))
                share = of_rows if is_additive else child.cover / node.cover
                turns.append(_Turn(split, child is node.left, previous, earlier, share, of_rows))

        self._splits = np.array([turn.split for turn in turns], np.intp)
        self._is_left = np.array([turn.is_left for turn in turns], bool)[:, None]
        counts, previous_turns = (
            np.array([getattr(turn, field) for turn in turns], np.intp)
            for field in ("earlier", "previous")
        )
        later = (np.flatnonzero(counts == count) for count in np.unique(counts)[1:])
        self._chains = [(own, previous_turns[own]) for own in later]
        self._shares = np.array([turn.share for turn in turns])[:, None]
        self._of_gaps = np.array([turn.of_gap for turn in turns])[:, None]
        self._base += sum(leaf for _, leaf in paths.pop(0, ()))
        self._groups = []
        for size, leaves in sorted(paths.items()):
            players = np.array([list(last) for last, _ in leaves]).T
            lasts = np.array([list(last.values()) for last, _ in leaves]).T
            values, rule = np.array([v for _, v in leaves]), unit_quadrature((size + 1) // 2)
            self._groups.append(_Leaves(players, lasts, values[:, None], rule))
        self._terms = sum(group.players.size for group in self._groups)
        self._without_gaps = self._expect(self._shares)

    def _chained(self, by_turn: NDArray[Any]) -> NDArray[Any]:
        """For each turn, the product over it and the same player's turns above it."""
        products = by_turn.copy()
        for own, previous in self._chains:
            products[own] *= products[previous]
        return products

    def _expect(self, shares: Floats) -> tuple[list[Floats], Floats]:
        """z for each group of leaves, and the margin that is expected without any player."""
        chained, base = self._chained(shares), np.full(shares.shape[1], self._base)
        by_group = [chained[group.last_turns] for group in self._groups]
        for z, group in zip(by_group, self._groups, strict=True):
            base += (group.values * z.prod(axis=0)).cumsum(axis=0)[-1]
        return by_group, base

    def contributions(self, sides: Sides, width: int) -> Floats:
        runs = shards.cut(sides.left.shape[1], max(1, _TERMS_AT_ONCE // max(1, self._terms)))
        return np.concatenate([self._of_few_rows(sides.take(run), width) for run in runs])

    def _of_few_rows(self, sides: Sides, width: int) -> Floats:
        rows, (by_group, base) = sides.left.shape[1], self._without_gaps
        takes = sides.left[self._splits] == self._is_left
        if sides.gaps is not None:
            gaps = sides.gaps[self._splits]
            takes = np.where(gaps, self._of_gaps, takes)
            by_group, base = self._expect(np.where(gaps, self._of_gaps, self._shares))
        takes, table = self._chained(takes), np.zeros(rows * width)
        for z, (players, last_turns, values, quadrature) in zip(
            by_group, self._groups, strict=True
        ):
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
        table[::width] = base
        return table.reshape(rows, width)


class Explainer:
    def __init__(self, forest: Forest, player_of: Sequence[int], width: int) -> None:
        """`player_of` has each split's column in a table of contributions, of this `width`."""
        model, self._width = forest.model, width
        self._outputs = [
            _Output(
                forest,
                model.trees[at :: len(model.base_margins)],
                base + model.correction,
                player_of,
            )
            for at, base in enumerate(model.base_margins)
        ]

    def contributions(self, sides: Sides, margins: Floats) -> Floats:
        """To each row's highest margin."""
        table, highest = np.empty((len(margins), self._width)), margins.argmax(axis=1)
        for at in np.unique(highest):
            rows = highest == at
            table[rows] = self._outputs[at].contributions(sides.take(rows), self._width)
        return table
