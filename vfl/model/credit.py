"""How much of a model's worth on new rows each party has brought.

The margins move by the sum of the parties' parts. Along that straight line, each part is credited
with the fall of the loss that it causes (the Aumann–Shapley value). The credits add up to the whole
fall, and on rows that did not train the model, a part that is only noise gets less than nothing.
"""

import numpy as np

from vfl.data.rows import Floats
from vfl.model.objectives import Objective

_NODES = 4


def unit_quadrature(count: int) -> list[tuple[float, float]]:
    """Gauss's nodes and weights from 0 to 1. They are exact up to the degree 2·count − 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def credits_of(
    objective: Objective, labels: Floats, before: Floats, parts: dict[str, Floats]
) -> dict[str, float]:
    """`before` has the margins, and each part that shape too."""
    step = sum(parts.values())
    mean_gradient = sum(
        weight * objective.gradients(before + node * step, labels)[0]
        for node, weight in unit_quadrature(_NODES)
    )
    return {name: -float(np.sum(mean_gradient * part)) for name, part in parts.items()}


def shares_of(credits: dict[str, float]) -> dict[str, float]:
    """A party that has made the model worse has no share. If all have, nobody has one."""
    total = sum(max(credit, 0) for credit in credits.values())
    return {name: credit / total if credit > 0 else 0.0 for name, credit in credits.items()}
