"""The guest's own trees, on its columns and on the hosts' scores. It sends nothing."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastahe import workers
from vfl.arrays import Floats
from vfl.data.histograms import Sums
from vfl.data.rules import Sides
from vfl.stack.gradients import usual_largest
from vfl.stack.levels import Levels
from vfl.stack.terms import LEVELS
from vfl.trees.booster import Booster
from vfl.trees.growth import GrowingTree, HostRule, Node
from vfl.trees.splits import Directions

# Of the gain that the best candidate of noise would have. A host's splits must pass more of it.
_SHARE_OF_CHANCE = 0.3
_LEAST_ROWS_WITH_OUTLIERS = 200


class ScoreColumns(NamedTuple):
    """One host's. Each has a candidate for each level, which sends the lower levels left."""

    # Of the shape (rows, scores), with the training rows first.
    levels: Levels
    is_monotone: bool

    def directions(self) -> Directions | None:
        return np.ones(self.levels.shape[1] * LEVELS, np.int8) if self.is_monotone else None

    def left_sums(self, tree: GrowingTree, node: Node) -> Sums:
        scores, pairs = self.levels.shape[1], tree.gradients.pairs.take(node.rows, axis=0)
        rows, sums = (
            tree.in_table(node.rows).astype(np.uint32),
            np.zeros((scores, LEVELS, 2), np.int64),
        )
        workers.add_to_histograms(
            self.levels, rows, np.arange(scores, dtype=np.uint32), pairs, sums
        )
        return np.asarray(sums.cumsum(axis=1) - sums).reshape(-1, 2)


def _tamed_gradients(booster: Booster) -> tuple[Floats, Floats]:
    """What a few outlying labels have beyond the rest is spread over all rows.

    The trees would else give each its own leaf, and any new row there a score as far out.
    """
    g, h = booster.margins.gradients()
    if booster.objective.bounded or len(g) < _LEAST_ROWS_WITH_OUTLIERS:
        return g, h
    limit, weights = usual_largest(g[:, 0]), booster.weights[:, None]
    tamed = np.clip(g, -limit, limit)
    return tamed + h * (np.sum(weights * (g - tamed)) / np.sum(weights * h)), h


def _least_gain(tree: GrowingTree) -> float:
    units, total = tree.gradients.units, tree.root.total
    g = tree.gradients.pairs[:, 0] * units[0]
    limit = usual_largest(g)
    dispersion = float(np.sum(np.clip(g, -limit, limit) ** 2)) / max(total[1] * units[1], 1e-300)
    candidates = sum(len(sums) for sums in tree.root.sums.values())
    return float(_SHARE_OF_CHANCE * 2 * math.log(max(candidates, 1)) * dispersion)


def _grow(tree: GrowingTree, node: Node, scores: Mapping[str, ScoreColumns], least: float) -> None:
    choice = tree.best_split(node, node.hosts) if node.is_open else None
    if choice is None or choice.gain <= least:
        return
    if choice.host is None:
        tree.split_on_own_column(node, choice)
    else:
        own, number, sample = scores[choice.host], int(choice.tied[0]), tree.sample
        left = own.levels[:, number // LEVELS] < number % LEVELS
        rows, others = left.take(tree.in_table(node.rows)), Sides(left[sample.others[node.others]])
        rule, total = HostRule(choice.host, number), node.sums[choice.host][number]
        tree.split(node, rule, int(own.is_monotone), choice.gain, rows, others, total)
    tree.sum_children(node)
    for host, own in scores.items():
        if (child := node.child_to_sum(host)) is not None:
            node.set_child_sums(host, own.left_sums(tree, child), own.directions())
    for child in node.children:
        _grow(tree, child, scores, least)


def grow_rounds(booster: Booster, count: int, scores: Mapping[str, ScoreColumns]) -> None:
    """So many, or until early stopping ends them.

    With several classes their splits have no threshold. Those trees learn at half the pace, and
    with one they would stop short of XGBoost's.
    """
    has_threshold = not booster.objective.has_output_per_class
    for _ in range(count):
        for tree in booster.new_trees(list(scores), _tamed_gradients(booster)):
            tree.sum_root()
            for host, own in scores.items():
                tree.root.sums[host] = own.left_sums(tree, tree.root)
                tree.root.directions[host] = own.directions()
            _grow(tree, tree.root, scores, _least_gain(tree) if has_threshold else 0)
            booster.add(tree)
        if booster.margins.end_round():
            return
