"""Logistic regression on one column, with the result of scikit-learn's `newton-cholesky` solver.

That solver stops short of the optimum, and stored scores depend on where. Its usual course is a few
full Newton steps from zero, which are taken here, since it takes longer to load than a small job
takes to train. Whatever needs more care is left to it.
"""

import numpy as np

from vfl.arrays import Floats
from vfl.objectives import sigmoid

# scikit-learn's defaults, and the share of the predicted fall that it asks of a step.
_TOLERANCE = 1e-4
_MOST_STEPS = 100
_LEAST_FALL = 2**-11
# Beyond these, rounding could show in the result.
_WORST_CONDITION = 1e6
_LARGEST_MARGIN = 30


def fit_line(x: Floats, labels: Floats, weights: Floats) -> tuple[float, float]:
    """The slope and the intercept that minimise Σ weight·loss + slope²/2."""
    line = _by_full_steps(x, labels, weights)
    if line is None:
        from sklearn.linear_model import LogisticRegression

        fitted = LogisticRegression(solver="newton-cholesky").fit(x[:, None], labels, weights)
        line = np.append(fitted.coef_, fitted.intercept_)
    return float(line[0]), float(line[1])


def _by_full_steps(x: Floats, labels: Floats, weights: Floats) -> Floats | None:
    columns = np.stack([x, np.ones(len(x))])
    shares, penalty = weights / weights.sum(), np.diag([1 / weights.sum(), 0])

    def evaluate(line: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient, and its Hessian."""
        margins = line @ columns
        p = sigmoid(margins)
        loss = shares @ (np.logaddexp(0, margins) - labels * margins) + line @ penalty @ line / 2
        gradient = columns @ (shares * (p - labels)) + penalty @ line
        return float(loss), gradient, (columns * (shares * p * (1 - p))) @ columns.T + penalty

    line = np.zeros(2)
    loss, gradient, hessian = evaluate(line)
    for _ in range(_MOST_STEPS):
        saturated = shares @ (np.abs(line @ columns) > _LARGEST_MARGIN)
        if saturated > 1 / 4 or np.linalg.cond(hessian) > _WORST_CONDITION:
            return None
        step = np.linalg.solve(hessian, -gradient)
        line, loss_before, decrement = line + step, loss, -gradient @ step
        loss, gradient, hessian = evaluate(line)
        if loss_before - loss < _LEAST_FALL * decrement:
            return None
        if max(np.abs(gradient).max(), decrement / 2) <= _TOLERANCE:
            return line
    return None
