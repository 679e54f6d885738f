"""The one number for each row that the guest encrypts in a stage."""

import math
from dataclasses import dataclass

import numpy as np

from vfl.arrays import Floats, Integers, Positions
from vfl.stack.draws import Draws
from vfl.stack.terms import LARGEST, LARGEST_SPREAD

# More rows than this, however far out, are a group to be learnt, such as that of a rare label.
_MOST_OUTLIERS = 4


def usual_largest(values: Floats) -> float:
    """The largest size, unless a few outliers are over twice as large as all the rest."""
    sizes = np.abs(values)
    few = min(int(np.clip(len(sizes) // 500, 2, _MOST_OUTLIERS)), len(sizes) - 1)
    sizes.partition(len(sizes) - 1 - few)
    return float(min(sizes[-1 - few :].max(), 2 * sizes[-1 - few]))


def rough(value: float) -> float:
    """Rounded up to a power of √2.

    A host is told some figures of the gradients, and can work out others from the values of a leaf
    that recurs. Exact ones would give the number of positives away.
    """
    return float(2 ** (math.ceil(2 * math.log2(max(value, 1e-150))) / 2))


@dataclass(frozen=True)
class Rounded:
    # Centred, and at most `LARGEST` in size.
    values: Integers
    # What one step is worth.
    unit: float
    variance: float
    # How much a customer's rows go together, as a factor on the variance of a sum.
    clustering: float
    # The next two are rough, since hosts get to know them: the size of the largest customer's sum,
    # and the spread.
    largest: float
    spread: float
    # The rows of a usual customer.
    loans: float


def round_at_random(g: Floats, customers: Positions, loans: float, draws: Draws) -> Rounded:
    """Outliers are clipped, or they would take the whole range, and stand out of the noise."""
    limit = usual_largest(g)
    g = np.clip(g, -limit, limit)
    g -= g.mean()
    unit = max(float(np.abs(g).max()), 1e-150) / LARGEST
    steps = np.floor(g / unit + draws.uniform(len(g)))
    values = np.clip(steps, -LARGEST, LARGEST).astype(np.int64)
    squares = max(int(np.sum(values**2)), 1)
    by_customer = np.asarray(np.bincount(customers, values), np.float64)
    clustering = max(1.0, float(np.sum(by_customer**2)) / squares)
    largest, variance = rough(max(LARGEST, np.abs(by_customer).max())), squares / len(g)
    spread = min(rough(math.sqrt(variance * clustering)), LARGEST_SPREAD)
    return Rounded(values, unit, variance, clustering, largest, spread, loans)
