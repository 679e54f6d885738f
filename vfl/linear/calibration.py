"""Logistic regression on one column, by Newton's method. scikit-learn is too slow to load."""

import numpy as np

from vfl.arrays import Floats
from vfl.objectives import sigmoid

_MOST_STEPS = 200
_MOST_HALVINGS = 60
# A fall of the mean loss below this is too near its rounding to be checked.
_SETTLED = 1e-13
# The share of the predicted fall that a step must bring.
_LEAST_FALL = 1e-4


def fit_line(x: Floats, labels: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and the intercept that minimise Σ weight·loss + slope²/2."""
    # Far from 0, a column would be nearly the same as the intercept's.
    centre = float(np.average(x, weights=weights))
    columns = np.stack([x - centre, np.ones(len(x))])
    shares, penalty = weights / weights.sum(), np.diag([1 / weights.sum(), 0])

    def loss_of(line: Floats) -> float:
        margins = line @ columns
        losses = np.logaddexp(0, np.where(labels, -margins, margins))
        return float(shares @ losses + line @ penalty @ line / 2)

    line = np.zeros(2)
    for _ in range(_MOST_STEPS):
        p = sigmoid(line @ columns)
        gradient = columns @ (shares * (p - labels)) + penalty @ line
        hessian = (columns * (shares * p * (1 - p))) @ columns.T + penalty
        step = np.linalg.lstsq(hessian, -gradient, rcond=None)[0]
        if (fall := -gradient @ step) < _SETTLED:
            line += step
            break
        loss = loss_of(line)
        for _ in range(_MOST_HALVINGS):
            if loss - loss_of(line + step) >= _LEAST_FALL * fall:
                break
            step, fall = step / 2, fall / 2
        line += step
    return float(line[0]), float(line[1] - line[0] * centre)
