"""Serving with trees. A host's answer is a bit for each of its splits: whether the row goes left.

With hidden partitions, the bit is 0 wherever `vfl predict` would not tell the side.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from vfl.data import shards
from vfl.data.rows import Columns, Rows
from vfl.data.rules import RuleSet
from vfl.data.sides import sides_in_batches
from vfl.model.reasons import Players
from vfl.role.answers import Answering, Answers, Layout, Scored, Scorer
from vfl.trees import tops
from vfl.trees.forest import Forest
from vfl.trees.model import GuestTrees, HostSplits
from vfl.trees.shapley import Explainer

# The player of a split whose column has no public name.
REMAINDER = -1
_SIDES_AT_ONCE = 1 << 24


def players_of_splits(model: HostSplits, named: dict[str, int]) -> list[int]:
    return [named.get(rule.column, REMAINDER) for rule in model.splits]


def explainer_for(forest: Forest, players: Players, told: Mapping[str, list[int]]) -> Explainer:
    """`told` has the players of each host's splits."""
    player_of = [players.of_column[split.rule.column] for split in forest.own]
    player_of += [players.of_host[host][each] for host in told for each in told[host]]
    return Explainer(forest, player_of, len(players.titles))


def _width(splits: int) -> int:
    return -(-splits // 8)


def answer(model: HostSplits, rows: Rows, named: dict[str, int], *, hidden: bool) -> Answering:
    player_of, own_tops = players_of_splits(model, named), model.tops()

    def batches() -> Iterator[Answers]:
        size = max(1, _SIDES_AT_ONCE // max(1, len(model.splits)))
        for sides in sides_in_batches(rows, model.splits, size):
            if hidden:
                sides = tops.turns_taken(own_tops, sides, player_of)[:, 0]
            yield np.packbits(sides.T, axis=1)

    return Answering(Layout(_width(len(player_of)), player_of), batches())


class TreeScorer(Scorer):
    def __init__(self, model: GuestTrees, players: Players, layouts: Mapping[str, Layout]) -> None:
        self._forest = forest = Forest(model, list(layouts))
        for host, (width, told) in layouts.items():
            splits, possible = len(forest.of_host[host]), range(REMAINDER, len(players.names[host]))
            if (width, len(told)) != (_width(splits), splits) or not set(told) <= set(possible):
                raise ValueError(host)
        self._rules = RuleSet([split.rule for split in forest.own])
        self._explainer = None
        if model.why_no_reasons() is None:
            of_splits = {host: layout.players for host, layout in layouts.items()}
            self._explainer = explainer_for(forest, players, of_splits)

    def score(
        self, columns: Columns, rows: int, answers: Mapping[str, Answers], explain: bool
    ) -> Scored:
        forest, numbers = self._forest, self._rules.as_numbers(columns, rows)
        margins, contributions = [], []
        for run in shards.cut(rows, max(1, _SIDES_AT_ONCE // 16 // max(1, len(forest.splits)))):
            theirs = (
                np.unpackbits(answers[host][run], axis=1, count=len(splits)).view(bool).T
                for host, splits in forest.of_host.items()
            )
            sides = np.concatenate([self._rules.sides(numbers[:, run]), *theirs])
            margins.append(forest.margins(sides))
            if explain:
                assert self._explainer is not None
                contributions.append(self._explainer.contributions(sides, margins[-1]))
        return Scored(np.concatenate(margins), np.concatenate(contributions) if explain else None)
