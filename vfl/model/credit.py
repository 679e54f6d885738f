"""How much of a model's worth on new rows each party has brought.

The margins move by the sum of the parties' parts. Along that straight line, each part is credited
with the fall of the loss that it causes (the Aumann–Shapley value). The credits add up to the whole
fall.

Each part is first shrunk as far as that lowers the loss. So a part that is only noise vanishes, and
one that the model has overfitted keeps the credit for the signal in it.
"""

import numpy as np

from vfl.arrays import Floats
from vfl.metrics import or_ones
from vfl.objectives import Objective

_NODES = 4
_PASSES = 8


def unit_quadrature(count: int) -> list[tuple[float, float]]:
    """Gauss's nodes and weights from 0 to 1. They are exact up to the degree 2·count − 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


def shares_of(
    objective: Objective,
    labels: Floats,
    before: Floats,
    parts: dict[str, Floats],
    weights: Floats | None = None,
) -> dict[str, float]:
    """`before` has the margins, and each part that shape too. If none helps, none has a share."""
    counts = or_ones(weights, len(labels))[:, None]
    parts = _shrunk(objective, labels, before, parts, counts)
    step = sum(parts.values())
    mean_gradient = sum(
        weight * objective.gradients(before + node * step, labels)[0]
        for node, weight in unit_quadrature(_NODES)
    )
    credits = {name: -float(np.sum(counts * mean_gradient * part)) for name, part in parts.items()}
    total = sum(max(credit, 0) for credit in credits.values())
    return {name: credit / total if credit > 0 else 0.0 for name, credit in credits.items()}


def _shrunk(
    objective: Objective, labels: Floats, before: Floats, parts: dict[str, Floats], counts: Floats
) -> dict[str, Floats]:
    """By Newton's steps on one factor at a time, each between 0 and 1."""
    factors = dict.fromkeys(parts, 0.0)
    for name in list(parts) * _PASSES:
        g, h = objective.gradients(before + sum(factors[n] * parts[n] for n in parts), labels)
        step = np.sum(counts * g * parts[name]) / max(np.sum(counts * h * parts[name] ** 2), 1e-300)
        factors[name] = float(np.clip(factors[name] - step, 0, 1))
    return {name: factors[name] * part for name, part in parts.items()}
