"""How sure it is that the partners' columns help: a paired bootstrap of the validation rows."""

import numpy as np

from vfl.arrays import Floats, Positions
from vfl.objectives import Objective
from vfl.results import Gain

MIN_CUSTOMERS = 20
# Large tables get fewer resamples, so that about so many rows are drawn in all.
_RESAMPLES, _LEAST_RESAMPLES, _DRAWS = 1000, 200, 3_000_000
_LEVEL = 0.95


def interval_of_gain(
    objective: Objective,
    labels: Floats,
    joint: Floats,
    alone: Floats,
    random: np.random.Generator,
    customers: Positions | None = None,
    weights: Floats | None = None,
) -> Gain | None:
    """`joint` and `alone` are two models' scores. None if the rows are too few to tell.

    `customers` numbers each row's customer, whose rows are drawn together, with their weights.
    """
    customers = np.arange(len(labels)) if customers is None else customers
    rows, sign = int(customers.max(initial=-1)) + 1, 1 if objective.higher_is_better else -1
    of_joint, of_alone = (objective.headline_by_counts(labels, each) for each in (joint, alone))

    def gain(counts: Floats) -> float:
        counts = counts[customers] if weights is None else counts[customers] * weights
        return sign * (of_joint(counts) - of_alone(counts)) + 0.0

    if rows < MIN_CUSTOMERS or np.isnan(observed := gain(np.ones(rows))):
        return None
    resamples = (
        np.bincount(random.integers(rows, size=rows), minlength=rows).astype(np.float64)
        for _ in range(np.clip(_DRAWS // rows, _LEAST_RESAMPLES, _RESAMPLES))
    )
    # A resample that lacks a class has no AUC.
    low, high = np.nanquantile(list(map(gain, resamples)), [(1 - _LEVEL) / 2, (1 + _LEVEL) / 2])
    return Gain(metric=objective.headline, gain=observed, low=low, high=high)
