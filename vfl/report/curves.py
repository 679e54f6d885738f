"""The points that the report plots."""

from typing import Any

import numpy as np

from vfl.arrays import Floats
from vfl.metrics import roc
from vfl.objectives import Objective


def curves(objective: Objective, labels: Floats, scores: Floats) -> dict[str, Any]:
    found = {}
    if objective.has_odds and 0 < labels.mean() < 1:
        found["roc"] = _roc(labels, scores)
    observed, predicted = objective.calibration(labels, scores)
    groups = np.array_split(np.argsort(predicted, kind="stable"), min(10, len(predicted)))
    found["deciles"] = {
        "predicted": [float(predicted[group].mean()) for group in groups],
        "observed": [float(observed[group].mean()) for group in groups],
    }
    return found


def _roc(labels: Floats, scores: Floats) -> dict[str, list[float]]:
    """About 200 points, and the one where the curves are widest apart."""
    false, true, thresholds = curve = roc(labels == 1, scores)
    widest = curve.gaps.argmax()
    kept = np.unique([*np.linspace(0, len(true) - 1, 200).astype(int), widest])
    points = {"false": false, "true": true, "threshold": np.minimum(thresholds, 1)}
    return {name: values[kept].tolist() for name, values in points.items()}
