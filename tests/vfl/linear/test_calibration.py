"""HeteroLR's calibration against scikit-learn's solver."""

import numpy as np
import pytest
from scipy.special import expit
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
    return z / max(z.std(), 1), labels, 10 * weights / weights.mean()


def loss_and_gradient(x, labels, weights, slope, intercept):
    margins = slope * x + intercept
    residuals = weights * (expit(margins) - labels)
    loss = weights @ np.logaddexp(0, np.where(labels, -margins, margins)) + slope**2 / 2
    return loss / weights.sum(), np.array([residuals @ x + slope, residuals.sum()]) / weights.sum()


@pytest.mark.filterwarnings("ignore:.*(lbfgs|converge|onditioned)")
def test_it_reaches_the_optimum():
    for seed in range(150):
        rows = problem(seed)
        loss, gradient = loss_and_gradient(*rows, *calibration.fit_line(*rows))
        assert np.abs(gradient).max() < 1e-9 * max(1, np.abs(rows[0]).max()), seed
        peer = LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=200)
        peer.fit(rows[0][:, None], *rows[1:])
        assert loss <= loss_and_gradient(*rows, peer.coef_[0, 0], peer.intercept_[0])[0] + 1e-12, (
            seed
        )
