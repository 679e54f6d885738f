"""Trees as a graph.

ONNX's own tree operators give 32-bit floats, and cannot send a neutral gap both ways. So each tree
is worked out from its leaves up, a depth at a time, as `vfl.trees.forest` does for such gaps.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.export.columns import Columns
from vfl.export.graph import Graph, Value
from vfl.stack.terms import LEVELS
from vfl.trees.model import Branch, GuestTrees, HostSplit, Leaf, Tree


class _Test(NamedTuple):
    """Numbers from `low` and below `high` go left, and so does this share of a gap."""

    source: Value
    low: float
    high: float
    gap_share: float


class _Depth(NamedTuple):
    """One depth of a tree. Its children are numbered: the leaves, then the next depth's splits."""

    tests: list[_Test]
    lefts: list[int]
    rights: list[int]
    leaves: list[float]


def _test(split: Branch, columns: Columns, levels: Mapping[str, Sequence[Value]]) -> _Test:
    if isinstance(split, HostSplit):
        score, lowest = divmod(split.split, LEVELS)
        return _Test(levels[split.party][score], -np.inf, lowest, 0)
    rule = split.rule
    low, high = -np.inf, np.inf if rule.threshold is None else rule.threshold
    if rule.category is not None:
        low = columns.code_of(rule.column, rule.category)
        high = low + 1
    elif columns.has_categories(rule.column):
        high = low
    gap_share = split.share if rule.is_gap_neutral else rule.missing_left
    return _Test(columns.numbers(rule.column), low, high, gap_share)


def _by_depth(
    trees: Sequence[Tree], columns: Columns, levels: Mapping[str, Sequence[Value]]
) -> list[list[_Depth]]:
    """For each depth and tree. All trees get the size of the largest, with splits that are idle."""
    idle = _Test(columns.graph.zeros, -np.inf, np.inf, 1)
    nodes, depths = [[tree] for tree in trees], []
    while any(nodes):
        # A tree that is one leaf is an idle split above it.
        children = [
            [each for n in own for each in ((n, n) if isinstance(n, Leaf) else (n.left, n.right))]
            for own in nodes
        ]
        leaves = [[each.leaf for each in own if isinstance(each, Leaf)] for own in children]
        width, most_leaves, depth = max(map(len, nodes)), max(1, *map(len, leaves)), []
        for own, below, values in zip(nodes, children, leaves, strict=True):
            is_leaf = np.array([isinstance(each, Leaf) for each in below], bool)
            places = np.where(is_leaf, is_leaf.cumsum(), most_leaves + (~is_leaf).cumsum()) - 1
            tests = [idle if isinstance(n, Leaf) else _test(n, columns, levels) for n in own]
            padding = width - len(own)
            sides = ([*places[side::2], *[0] * padding] for side in (0, 1))
            padded = values + [0.0] * (most_leaves - len(values))
            depth.append(_Depth(tests + [idle] * padding, next(sides), next(sides), padded))
        depths.append(depth)
        nodes = [[each for each in own if not isinstance(each, Leaf)] for own in children]
    return depths


def _tables(depth: list[_Depth], sources: Mapping[Value, int]) -> list[NDArray[Any]]:
    """In the order in which `_value_of_tree` takes them."""
    numbers = np.array([[test[1:] for test in each.tests] for each in depth], np.float64)
    return [
        np.array([[sources[test.source] for test in each.tests] for each in depth], np.int64),
        *np.split(numbers, 3, axis=2),
        np.array([each.lefts for each in depth], np.int64),
        np.array([each.rights for each in depth], np.int64),
        np.array([each.leaves for each in depth], np.float64)[..., None],
    ]


def _value_of_tree(graph: Graph, numbers: Value, depths: int, slices: list[Value]) -> Value:
    op, below, size = graph.op, list[Value](), len(slices) // depths
    for start in reversed(range(0, len(slices), size)):
        sources, low, high, gap_share, lefts, rights, leaves = slices[start : start + size]
        values = op("Gather", numbers, sources)
        goes_left = op("And", op("GreaterOrEqual", values, low), op("Less", values, high))
        share = op("Where", op("IsNaN", values), gap_share, graph.as_doubles(goes_left))
        children = op("Concat", op("Add", leaves, graph.zeros), *below, axis=0)
        left = op("Mul", share, op("Gather", children, lefts))
        right = op("Mul", op("Sub", 1.0, share), op("Gather", children, rights))
        below = [op("Add", left, right)]
    return op("Gather", below[0], 0)


def margins_of(
    model: GuestTrees, columns: Columns, levels: Mapping[str, Sequence[Value]]
) -> list[Value]:
    """For each output, without the correction. `levels` are each host's scores."""
    graph, margins = columns.graph, []
    for output, base in enumerate(model.base_margins):
        margin = graph.op("Add", graph.zeros, base)
        if depths := _by_depth(model.trees[output :: len(model.base_margins)], columns, levels):
            used = (test.source for depth in depths for each in depth for test in each.tests)
            sources = {source: at for at, source in enumerate(dict.fromkeys(used))}
            tables = [table for depth in depths for table in _tables(depth, sources)]
            tree = partial(_value_of_tree, graph, graph.stack(list(sources)), len(depths))
            margin = graph.add_up(margin, tables, tree)
        margins.append(margin)
    return margins
