"""How good the scores are. Every row counts once, whatever its weight."""

from typing import Any

import numpy as np

from vfl.party.rows import Floats
from vfl.party.target import Target
from vfl.report.scores import predictions


def measure(target: Target, labels: Floats, scores: Floats) -> dict[str, float | None]:
    from sklearn import metrics

    if target.objective == "regression":
        return {"rmse": float(metrics.root_mean_squared_error(labels, scores))}
    found: dict[str, float | None] = {
        "auc": None,
        "accuracy": float(np.mean(predictions(scores) == labels)),
    }
    all_present = len(np.unique(labels)) == len(target.classes)
    if scores.ndim == 1:
        found["ks"] = None
        if all_present:
            false, true, _ = metrics.roc_curve(labels, scores)
            found.update(auc=float(metrics.auc(false, true)), ks=float(np.abs(true - false).max()))
    elif all_present:
        found["auc"] = float(
            np.mean([metrics.roc_auc_score(labels == at, each) for at, each in enumerate(scores.T)])
        )
    found["logloss"] = float(metrics.log_loss(labels, scores, labels=range(len(target.classes))))
    return found


def curves(target: Target, labels: Floats, scores: Floats) -> dict[str, Any]:
    """What the report plots. With several classes, the top score stands against being right."""
    from sklearn.metrics import roc_curve

    found = {}
    if scores.ndim == 2:
        labels, scores = np.asarray(predictions(scores) == labels, float), scores.max(axis=1)
    elif target.objective == "binary" and 0 < labels.mean() < 1:
        false, true, thresholds = roc_curve(labels, scores)
        widest = np.abs(true - false).argmax()
        kept = np.unique([*np.linspace(0, len(true) - 1, 200).astype(int), widest])
        points = {"false": false, "true": true, "threshold": np.minimum(thresholds, 1)}
        found["roc"] = {name: values[kept].tolist() for name, values in points.items()}
    groups = np.array_split(np.argsort(scores, kind="stable"), min(10, len(scores)))
    found["deciles"] = {
        "predicted": [float(scores[group].mean()) for group in groups],
        "observed": [float(labels[group].mean()) for group in groups],
    }
    return found
