"""Losses, with XGBoost's gradients and base scores. Margins have a column for each output."""

import numpy as np

from vfl.party.rows import Floats
from vfl.party.target import Target, sigmoid


def outputs(target: Target) -> int:
    return len(target.classes) if target.objective == "multiclass" else 1


def _indicators(target: Target, labels: Floats) -> Floats:
    if target.objective == "multiclass":
        return np.asarray(labels[:, None] == np.arange(outputs(target)), np.float64)
    return labels[:, None]


def base_margins(target: Target, labels: Floats, weights: Floats) -> Floats:
    means = np.sum(_indicators(target, labels) * weights[:, None], axis=0) / weights.sum()
    if target.objective == "regression":
        return np.asarray(means)
    logs = np.log(np.maximum(means, 1e-12))
    return np.asarray(
        logs
        - (np.log(np.maximum(1 - means, 1e-12)) if target.objective == "binary" else logs.mean())
    )


def _link(target: Target, margins: Floats) -> Floats:
    if target.objective == "multiclass":
        powers = np.exp(margins - margins.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))
    return sigmoid(margins) if target.objective == "binary" else margins


def scores(target: Target, margins: Floats) -> Floats:
    linked = _link(target, margins)
    return linked if target.objective == "multiclass" else linked[:, 0]


def gradients(target: Target, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """g and h. Unless the objective is regression, both are at most 1 in size."""
    p = _link(target, margins)
    h = np.ones_like(p) if target.objective == "regression" else p * (1 - p)
    return p - _indicators(target, labels), 2 * h if target.objective == "multiclass" else h


def loss(target: Target, margins: Floats, labels: Floats) -> float:
    """The log loss, or the root mean square error."""
    p = scores(target, margins)
    if target.objective == "regression":
        return float(np.sqrt(np.mean((p - labels) ** 2)))
    right = np.where(labels, p, 1 - p) if p.ndim == 1 else p[np.arange(len(p)), labels.astype(int)]
    return float(-np.mean(np.log(np.maximum(right, 1e-300))))
