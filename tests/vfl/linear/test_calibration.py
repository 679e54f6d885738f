"""HeteroLR's calibration against the solver that defines it."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from vfl.linear import calibration
from vfl.linear.features import SCALE


def problem(seed):
    """From noise to separable rows, with rare classes, uneven weights and scores that are alike."""
    random = np.random.default_rng(seed)
    rows = int(random.choice([2, 5, 30, 455, 5000]))
    rate = random.choice([0.002, 0.05, 0.5, 0.97])
    labels = np.append([0.0, 1.0], random.random(rows - 2) < rate)
    noise = random.standard_t(random.choice([1, 3, 100]), rows)
    margins = random.choice([0, 1, 4, 50]) * labels + noise + random.normal(0, 2)
    z = np.rint(SCALE * (random.choice([0, 1e-3, 0.3, 1, 1]) * margins + random.normal()))
    weights = random.lognormal(0, random.choice([0, 0, 1, 3]), rows)
    weights[2:] *= random.random(rows - 2) >= random.choice([0, 0.5])
    spread = max(z.std(), 1)
    return (z / spread, labels, 10 * weights / weights.mean()), spread


@pytest.mark.filterwarnings("ignore:.*(lbfgs|converge)")
@pytest.mark.full
def test_the_six_digits_are_scikit_learns():
    own = 0
    for seed in range(500):
        (x, labels, weights), spread = problem(seed)
        fitted = LogisticRegression(solver="newton-cholesky").fit(x[:, None], labels, weights)
        slope, intercept = calibration.fit_line(x, labels, weights)
        expected = float(fitted.coef_[0, 0]) * SCALE / spread, float(fitted.intercept_[0])
        assert round(slope * SCALE / spread, 6) == round(expected[0], 6), seed
        assert round(intercept, 6) == round(expected[1], 6), seed
        own += calibration._by_full_steps(x, labels, weights) is not None
    # Both ways were taken.
    assert 250 < own < 500
