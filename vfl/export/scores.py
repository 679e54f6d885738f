"""From the guest's margins to the columns of scores.csv."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from vfl.export.graph import Graph, Port, Value
from vfl.job.schema import Scorecard
from vfl.model.scorecard import points_for
from vfl.objectives import Binary, Multiclass, Objective, Poisson, Regression
from vfl.report.scores import score_titles

# It takes the margins. It gives the scores, and the prediction, which of classes is a position.
Link: TypeAlias = Callable[[Graph, Sequence[Value]], tuple[list[Value], Value]]


def _sigmoid(graph: Graph, margins: Sequence[Value]) -> tuple[list[Value], Value]:
    op = graph.op
    score = op("Div", 1.0, op("Add", 1.0, op("Exp", op("Neg", margins[0]))))
    return [score], graph.as_positions(op("GreaterOrEqual", score, 0.5))


def _softmax(graph: Graph, margins: Sequence[Value]) -> tuple[list[Value], Value]:
    scores = graph.op("Softmax", graph.stack(margins, axis=1), axis=1)
    return graph.unstack(scores, len(margins)), graph.op("ArgMax", scores, axis=1, keepdims=0)


def _identity(graph: Graph, margins: Sequence[Value]) -> tuple[list[Value], Value]:
    return [margins[0]], margins[0]


def _exponential(graph: Graph, margins: Sequence[Value]) -> tuple[list[Value], Value]:
    least, most = Poisson([]).link(np.array([-np.inf, np.inf]))
    score = graph.op("Clip", graph.op("Exp", margins[0]), least, most)
    return [score], score


LINKS: dict[type[Objective], Link] = {
    Binary: _sigmoid,
    Multiclass: _softmax,
    Regression: _identity,
    Poisson: _exponential,
}


def _port(name: str, meaning: str, is_text: bool = False) -> Port:
    lacking = "the empty text" if is_text else "NaN"
    description = f"The {meaning}, or {lacking} for a row without a score."
    return Port(name, "string" if is_text else "double", meaning, description)


def ports(objective: Objective, scale: Scorecard | None) -> list[Port]:
    classes, titles = objective.classes, score_titles(objective)
    meanings = [f"probability of {name!r}" for name in classes[-len(titles) :]]
    found = [*map(_port, titles, meanings or ["expected label"])]
    found.append(
        _port("prediction", "likeliest class" if classes else "score again", bool(classes))
    )
    if scale is not None:
        meaning = f"points, {scale.points:g} at odds of {scale.odds:g} and {scale.pdo:g} to double"
        found.append(_port("points", meaning))
    return found


def values(
    graph: Graph,
    objective: Objective,
    scale: Scorecard | None,
    margins: Sequence[Value],
    has_no_score: Value | None,
) -> list[Value]:
    """Those of the `ports`."""
    op, classes = graph.op, objective.classes

    def if_scored(value: Value, otherwise: float = np.nan) -> Value:
        return value if has_no_score is None else op("Where", has_no_score, otherwise, value)

    scores, predicted = LINKS[type(objective)](graph, margins)
    found = [*map(if_scored, scores)]
    if classes:
        names = np.array([*classes, ""], object)
        found.append(op("Gather", names, if_scored(predicted, len(classes))))
    else:
        found.append(if_scored(predicted))
    if scale is not None:
        change = op("Mul", op("Add", margins[0], math.log(scale.odds)), points_for(scale, 1.0))
        found.append(if_scored(op("Add", change, float(scale.points))))
    return found
