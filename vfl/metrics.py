"""Measures of a classifier, as scikit-learn defines them. It takes longer to load than a small job
takes to run.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats

_EPSILON = float(np.finfo(np.float64).eps)


class Roc(NamedTuple):
    """The shares of negatives and of positives at or above each threshold, from infinity down."""

    false: Floats
    true: Floats
    thresholds: Floats

    @property
    def area(self) -> float:
        return float(np.sum(np.diff(self.false) * (self.true[1:] + self.true[:-1]) / 2))

    @property
    def gaps(self) -> Floats:
        return np.abs(self.true - self.false)


def or_ones(weights: Floats | None, rows: int) -> Floats:
    return np.ones(rows) if weights is None else weights


def mean(values: Floats | Bits, weights: Floats | None) -> float:
    return float(np.average(values, weights=weights))


def effective_rows(weights: Floats) -> float:
    """As many rows of equal weight would give as sure a mean (Kish)."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _require_finite(scores: Floats) -> None:
    if not np.isfinite(scores).all():
        raise ValueError("Some scores are not finite.")


def roc(positive: Bits, scores: Floats, weights: Floats | None = None) -> Roc:
    """It needs weight of both kinds. A point midway between its neighbours is left out."""
    _require_finite(scores)
    thresholds, places = np.unique(scores, return_inverse=True)
    weights = or_ones(weights, len(scores))
    negatives, positives = (
        np.bincount(places, weights * rows, len(thresholds))[::-1] for rows in (~positive, positive)
    )
    kept = np.ones(len(thresholds), bool)
    kept[1:-1] = (np.diff(negatives[1:]) != 0) | (np.diff(positives[1:]) != 0)
    false, true = (
        np.append(0, sums[kept] / sums[-1]) for sums in (negatives.cumsum(), positives.cumsum())
    )
    return Roc(false, true, np.append(np.inf, thresholds[::-1][kept]))


def auc_by_counts(positive: Bits, scores: Floats) -> Callable[[Floats], float]:
    """The AUC, as a function of how often each row counts. It is NaN without both classes."""
    positives, negatives = np.flatnonzero(positive), np.flatnonzero(~positive)
    negatives = negatives[np.argsort(scores[negatives])]
    below = scores[negatives].searchsorted(scores[positives], "left")
    up_to = scores[negatives].searchsorted(scores[positives], "right")

    def auc(counts: Floats) -> float:
        passed, own = np.append(0, counts[negatives].cumsum()), counts[positives]
        pairs = passed[-1] * own.sum()
        return float(own @ (passed[below] + passed[up_to]) / (2 * pairs)) if pairs else math.nan

    return auc


def log_loss(labels: Floats, scores: Floats, weights: Floats | None = None) -> float:
    """`scores` has a column for each class, or is the probability of the second of two."""
    _require_finite(scores)
    if scores.ndim == 1:
        of_the_label = np.where(labels, scores, 1 - scores)
    else:
        of_the_label = scores[np.arange(len(labels)), labels.astype(int)]
    return mean(-np.log(np.clip(of_the_label, _EPSILON, 1 - _EPSILON)), weights)
