"""The scores that scikit-learn finds on pooled columns, for the loss of either linear protocol."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

from tests.jobs import features


def optimum(protocol, train, validation, params=None):
    """Numbers are standardised, and categories are dummies of 0 and 1."""
    l2 = (params or {}).get("l2", 1)
    keys = params or {}
    has_fixed_steps = keys.get("epochs", 30) < 30 or {"optimizer", "batch_size"} & set(keys)
    both = features(pd.concat([train, validation]))
    numbers = both.select_dtypes("number")
    fitted = numbers[: len(train)]
    dummies = [
        pd.get_dummies(both[name], dummy_na=True) for name in both if name not in numbers.columns
    ]
    x = np.hstack([(numbers - fitted.mean()) / fitted.std(ddof=0), *dummies], dtype=float)
    x, held, weights = x[: len(train)], x[len(train) :], train.get("w")
    strength = 1 / l2
    if protocol == "hetero_lr" and has_fixed_steps:
        # The Taylor loss is least squares on ±2, followed by a slope and an intercept.
        squares = Ridge(alpha=4 * l2).fit(x, 4 * train.y - 2, weights)
        spread = squares.predict(x).std()
        x, held = (squares.predict(part)[:, None] / spread for part in (x, held))
        strength, weights = 10, None if weights is None else weights / weights.mean()
    model = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-8)
    return model.fit(x, train.y, weights).predict_proba(held)[:, 1]
