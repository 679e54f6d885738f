from dataclasses import replace

import numpy as np
import pytest

from vfl.data.rows import Rows
from vfl.objectives import Binary, Poisson, Regression
from vfl.role.digits import SCALE, Rounding, join

ROWS = 200_000
RANDOM = np.random.default_rng(0)
NORMAL, UNIFORM, ONES = RANDOM.normal(size=ROWS), RANDOM.random(ROWS), np.ones(ROWS)
FIRST = np.arange(ROWS) == 0


@pytest.mark.parametrize(
    ("objective", "labels", "margins", "weights", "digits"),
    [
        (Binary, UNIFORM < 0.2, 2 * NORMAL - 2, ONES, 1),
        (Binary, UNIFORM < 0.2, NORMAL - 2, 1 + 9.0 * (UNIFORM > 0.2), 1),
        (Regression, np.exp(NORMAL), ONES, ONES, 1),
        (Poisson, UNIFORM < 0.1, NORMAL - 2, ONES, 1),
        (Binary, UNIFORM < 2e-5, -10.8 * ONES, ONES, 2),
        (Binary, UNIFORM < 0.2, NORMAL, 1 + 1e5 * FIRST, 2),
        (Binary, UNIFORM < 0.2, NORMAL, 1 + 1e11 * FIRST, 3),
        (Regression, NORMAL + 1e6 * FIRST, 0 * ONES, ONES, 2),
        (Regression, NORMAL + 1e12 * FIRST, 0 * ONES, ONES, 3),
        (Poisson, (UNIFORM < 0.1) + 1e6 * FIRST, 16 * FIRST - 2.0, ONES, 2),
    ],
)
def test_only_uneven_gradients_get_further_digits(objective, labels, margins, weights, digits):
    rows = replace(Rows.at_hand({}, ROWS), _labels=1.0 * labels)
    g, h = (each[:, 0] for each in objective([]).gradients(margins[:, None], rows.labels))
    fixed = Rounding(objective([]), rows, weights, ridge=1).gradients(g, h, weights)
    assert fixed.digits == digits

    leaf = (g > 0) & ~FIRST
    parts = np.stack([fixed.digit(place, slice(None)) for place in range(digits)], axis=1)
    assert np.abs(parts).max() <= SCALE
    assert np.array_equal(join(parts), fixed.pairs)
    [sums] = join(parts[leaf].sum(axis=0, keepdims=True)) * fixed.units
    assert sums == pytest.approx([g[leaf] @ weights[leaf], h[leaf] @ weights[leaf]], rel=1e-3)
