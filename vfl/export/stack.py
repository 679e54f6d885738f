"""StackBoost's parts as graphs. They follow `vfl.stack.prediction` step by step."""

from collections.abc import Mapping, Sequence

from vfl.export import trees
from vfl.export.columns import Columns
from vfl.export.graph import Value
from vfl.stack.model import HostScores, Multiplier, StackedTrees
from vfl.stack.multipliers import CLIP
from vfl.stack.terms import LEVELS


def host_scores(model: HostScores, columns: Columns) -> list[Value]:
    """Its levels."""
    op, levels = columns.graph.op, []
    for score in model.scores:
        level = op("Add", columns.graph.zeros, float(score.centre))
        for part in score.parts:
            [margin] = trees.margins_of(part, columns, {})
            level = op("Add", level, op("Round", op("Div", margin, score.step)))
        levels.append(op("Clip", level, 0.0, LEVELS - 1.0))
    return levels


def _numbers(multiplier: Multiplier, model: StackedTrees, columns: Columns) -> Value:
    graph, column = columns.graph, multiplier.column
    if column is None:
        return trees.margins_of(model.first_trees(), columns, {})[0]
    numbers = columns.numbers(column)
    if not columns.has_categories(column):
        return numbers
    if multiplier.category is None:
        return graph.as_doubles(graph.op("IsNaN", numbers))
    code = columns.code_of(column, multiplier.category)
    return graph.as_doubles(graph.op("Equal", numbers, code))


def _standardised(multiplier: Multiplier, model: StackedTrees, columns: Columns) -> Value:
    op = columns.graph.op
    centred = op("Sub", _numbers(multiplier, model, columns), multiplier.centre)
    scaled = columns.graph.or_else(op("Div", centred, multiplier.spread), 0.0)
    return op("Clip", scaled, -float(CLIP), float(CLIP))


def guest_margins(
    model: StackedTrees, columns: Columns, levels: Mapping[str, Sequence[Value]]
) -> list[Value]:
    op, to_come = columns.graph.op, {host: iter(own) for host, own in levels.items()}
    margins = [columns.graph.zeros] * len(model.base_margins)
    for term in model.terms:
        added = op("Mul", op("Sub", next(to_come[term.party]), float(term.centre)), term.weight)
        if term.multiplier is not None:
            added = op("Mul", _standardised(term.multiplier, model, columns), added)
        margins[term.output] = op("Add", margins[term.output], added)
    pairs = zip(margins, trees.margins_of(model, columns, levels), strict=True)
    return [op("Add", op("Add", *pair), model.correction) for pair in pairs]
