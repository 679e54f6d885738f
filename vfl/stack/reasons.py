"""Contributions to StackBoost's margins.

The guest runs TreeSHAP on its own trees, in which all of a host's scores are one player, and adds
the terms. A host that discloses names tells each name's part of its scores, by which the guest then
divides that host's contribution.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data.rows import Rows
from vfl.data.rules import RuleSet, Sides
from vfl.model.reasons import Players
from vfl.role.answers import Named
from vfl.stack.levels import steps_of
from vfl.stack.model import Multiplier, Score, StackedTrees, Term
from vfl.stack.terms import LEVELS
from vfl.trees.forest import Forest
from vfl.trees.model import GuestTrees
from vfl.trees.prediction import TreeScorer, runs_of
from vfl.trees.shapley import Explainer

# In levels. The last axis has each name, and then the host's other columns.
Parts: TypeAlias = NDArray[np.int8]


def _shapley_values(trees: GuestTrees, rows: Rows, places: list[int], count: int) -> Floats:
    """Of so many players. `places` has the player of each split."""
    # The base comes first in a table of contributions.
    explainer = Explainer(Forest(trees, []), [1 + each for each in places], 1 + count)
    rules = RuleSet([split.rule for split in trees.own_splits()])
    tables = [
        explainer.contributions(sides, np.zeros((sides.left.shape[1], 1)))
        for sides in rules.sides(rows, runs_of(len(rows), len(places)), rules.gaps(rows))
    ]
    return np.concatenate(tables)[:, 1:]


def parts_of(score: Score, rows: Rows, named: Named) -> Parts:
    """At a host."""
    others = max(named.values()) + 1
    parts = np.zeros((len(rows), others + 1))
    for trees in score.parts:
        places = [named.get(split.rule.column, others) for split in trees.own_splits()]
        if len(set(places)) == 1:
            parts[:, places[0]] += steps_of(score, trees, rows)
        else:
            parts += np.rint(_shapley_values(trees, rows, places, others + 1) / score.step)
    return np.asarray(np.clip(parts, 1 - LEVELS, LEVELS - 1), np.int8)


class Product(NamedTuple):
    """What a term adds to each row's margin, as its two factors."""

    term: Term
    multipliers: Floats
    scores: Floats


def _divided(total: Floats, parts: Floats, sizes: Floats) -> Floats:
    """Each gets its part, and of what the `total` has beyond them a share by its size.

    Parts of one sign thus divide it in their proportion, and parts that cancel do no harm. Where
    all sizes are 0, the last gets all.
    """
    sizes = np.abs(sizes)
    sizes[:, -1] += ~sizes.any(axis=1)
    # Running sums add in order, so a row's result does not depend on the rows around it.
    rest = total - parts.cumsum(axis=1)[:, -1]
    return np.asarray(parts + sizes * (rest / sizes.cumsum(axis=1)[:, -1])[:, None])


class Reasons:
    """At the guest. The `forest` has the model's trees, without its correction."""

    def __init__(self, model: StackedTrees, forest: Forest, players: Players) -> None:
        self._model, self._players = model, players
        player_of = [players.of_column[split.rule.column] for split in forest.own]
        for host, cuts in forest.of_host.items():
            player_of += [players.of_host[host][-1]] * len(cuts)
        self._explainer = Explainer(forest, player_of, len(players.titles))
        self._first = TreeScorer(model.first_trees(), players, {})

    def of_trees(self, sides: Sides, margins: Floats) -> Floats:
        """A table of contributions to each row's highest margin, which still lacks the terms."""
        table = self._explainer.contributions(sides, margins)
        table[:, 0] += self._model.correction
        return table

    def add_terms(
        self,
        table: Floats,
        rows: Rows,
        highest: Positions,
        products: Sequence[Product],
        parts: Mapping[str, Parts],
    ) -> None:
        """`highest` is each row's explained output. A host's `parts` are by row and by score."""
        for host, of_scores in parts.items():
            places = self._players.of_host[host]
            direct, sizes = np.zeros((2, len(table), of_scores.shape[2]))
            own = [each for each in products if each.term.party == host]
            for (term, m, f), levels in zip(own, of_scores.swapaxes(0, 1), strict=True):
                counts = highest == term.output
                # A multiplier and a score are both centred, so each has half of their product.
                share = counts * (1.0 if term.multiplier is None else 0.5)
                table[:, places[-1]] += share * m * f
                if term.multiplier is not None:
                    self._credit(table, rows, term.multiplier, m, share * f)
                direct += (share * m * term.weight)[:, None] * levels
                sizes += counts[:, None] * np.abs(levels)
            if of_scores.size:
                # The guest's trees for one class may cut through the scores for the others.
                sizes += ~sizes.any(axis=1, keepdims=True) * np.abs(of_scores).sum(axis=1)
                table[:, places] = _divided(table[:, places[-1]], direct, sizes)

    def _credit(
        self, table: Floats, rows: Rows, multiplier: Multiplier, values: Floats, factors: Floats
    ) -> None:
        """Gives the guest's columns the multiplier's `values` times these `factors`."""
        if multiplier.column is not None:
            table[:, self._players.of_column[multiplier.column]] += factors * values
            return
        first = self._first.score(rows, {}, explain=True).contributions
        assert first is not None
        # The base comes last here, and so takes what no column has caused.
        places, first[:, 0] = [*self._players.of_column.values(), 0], 0
        parts = first[:, places] / multiplier.spread
        table[:, places] += factors[:, None] * _divided(values, parts, parts)
