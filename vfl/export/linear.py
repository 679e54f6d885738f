"""A linear model's parts as graphs. They round as `score_rows` in `vfl.linear.matrix` does."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from vfl.arrays import Floats
from vfl.export.columns import Columns
from vfl.export.graph import Value
from vfl.linear.features import BITS, SCALE, Feature, Precision
from vfl.linear.matrix import LARGEST_SCORE, WEIGHT_GRID
from vfl.linear.model import GuestWeights, HostWeights
from vfl_datasets.categories import Categories


def _of_categories(
    features: Sequence[Feature], grid: Floats, precision: Precision, columns: Columns
) -> list[Value]:
    """What one column adds to each output. It is looked up by the row's code."""
    names = columns.inputs.categories(column := features[0].column)
    unknown = "?" * (1 + max(map(len, names), default=0))
    by_code = Categories(np.arange(-1, len(names) + 1, dtype=np.int32), [*names, unknown])
    encoded = np.stack([feature.encode(by_code, precision) for feature in features])
    tables = (np.rint(weights[:, None] * encoded).sum(axis=0) for weights in grid)
    return [columns.graph.op("Gather", table, columns.codes(column)) for table in tables]


def _of_numbers(
    features: Sequence[Feature], grid: Floats, precision: Precision, columns: Columns
) -> list[Value]:
    """What all other features add to each output."""
    graph, op = columns.graph, columns.graph.op

    def values_of(feature: Feature) -> Value:
        numbers = columns.numbers(feature.column)
        return numbers if feature.category is None else graph.as_doubles(op("IsNaN", numbers))

    means, deviations = np.array([[each.mean, each.deviation] for each in features]).T[..., None]
    centred = graph.or_else(op("Sub", graph.stack([*map(values_of, features)]), means), 0.0)
    scaled = op("Mul", op("Div", centred, deviations), float(SCALE))
    encoded = op("Clip", scaled, -precision.limit, precision.limit)
    if precision.rounds_features:
        encoded = op("Round", encoded)
    terms = (op("Round", op("Mul", encoded, weights[:, None])) for weights in grid)
    return [op("ReduceSum", each, [0], keepdims=0) for each in terms]


def host_scores(model: HostWeights, columns: Columns) -> list[Value]:
    """A party's own part of each output, in fixed point."""
    op, features = columns.graph.op, model.features
    grid = np.rint(np.array([each.weights for each in model.by_output()]) * WEIGHT_GRID)
    groups = defaultdict[str | None, list[int]](list)
    for at, feature in enumerate(features):
        groups[feature.column if columns.has_categories(feature.column) else None].append(at)
    sums = [op("Add", columns.graph.zeros, SCALE * own[len(features) :].sum()) for own in grid]
    for column, places in groups.items():
        weigh = _of_numbers if column is None else _of_categories
        added = weigh([features[at] for at in places], grid[:, places], model.precision, columns)
        sums = [op("Add", *pair) for pair in zip(sums, added, strict=True)]
    factor = 2.0 ** (model.precision.score_bits - BITS) / WEIGHT_GRID
    clipped = (op("Clip", op("Mul", each, factor), -LARGEST_SCORE, LARGEST_SCORE) for each in sums)
    return [op("Round", each) for each in clipped]


def guest_margins(
    model: GuestWeights, columns: Columns, scores: Mapping[str, Sequence[Value]]
) -> list[Value]:
    op = columns.graph.op
    by_output = zip(host_scores(model, columns), *scores.values(), strict=True)
    sums = (op("Div", op("Sum", *each), float(model.unit)) for each in by_output)
    return [op("Add", op("Mul", each, model.slope), model.shift) for each in sums]
