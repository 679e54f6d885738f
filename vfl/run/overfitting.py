"""Warns when a model does far worse on the validation rows than on those that it was fitted to."""

import math
from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Split
from vfl.objectives import Metrics, Objective
from vfl.role.context import Site
from vfl.role.outcome import GuestOutcome

# Fewer validation rows do not even show how uncertain their figure is.
_LEAST_ROWS = 10
# Sound models have gaps up to these. That of squared errors is a share of the labels' variance.
_USUAL_AUC, _USUAL_ACCURACY, _USUAL_VARIANCE = 0.1, 0.15, 0.25


class _Gap(NamedTuple):
    size: float
    usual: float
    standard_error: float

    @property
    def is_far(self) -> bool:
        return self.size > self.usual + 2 * self.standard_error


def _auc_gap(train: float, validation: float, labels: Floats) -> _Gap:
    """The standard error is Hanley and McNeil's."""
    positives, negatives, auc = labels.sum(), (1 - labels).sum(), max(validation, 0.5)
    variance = (
        auc * (1 - auc)
        + (positives - 1) * (auc / (2 - auc) - auc**2)
        + (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    ) / (positives * negatives)
    return _Gap(train - validation, _USUAL_AUC, math.sqrt(max(variance, 0)))


def _accuracy_gap(train: float, validation: float, rows: int) -> _Gap:
    rate = max(validation, 0.5)
    return _Gap(train - validation, _USUAL_ACCURACY, math.sqrt(rate * (1 - rate) / rows))


def _squared_error_gap(split: Split, outcome: GuestOutcome) -> _Gap:
    train = (outcome.train - split.train.labels) ** 2
    validation = (outcome.validation - split.validation.labels) ** 2
    return _Gap(
        float(validation.mean() - train.mean()),
        _USUAL_VARIANCE * float(np.var(split.train.labels)),
        float(validation.std(ddof=1)) / math.sqrt(len(validation)),
    )


def flag_gap(
    site: Site,
    objective: Objective,
    split: Split,
    outcome: GuestOutcome,
    metrics: dict[str, Metrics],
) -> None:
    headline, labels = objective.headline, split.validation.labels
    train, validation = metrics["train"][headline], metrics["validation"][headline]
    if train is None or validation is None or len(labels) < _LEAST_ROWS:
        return
    if headline == "auc":
        gap = _auc_gap(train, validation, labels)
    elif headline == "accuracy":
        gap = _accuracy_gap(train, validation, len(labels))
    else:
        gap = _squared_error_gap(split, outcome)
    if gap.is_far:
        name = objective.metric_titles[headline]
        site.log.flag(
            f"Validation is far worse than training: {name} {validation:.3g} against {train:.3g}. "
            f"The model may have learnt noise. If so, {site.job.params.restraint}, and list "
            "columns of many rare values under `drop`. Or else the validation rows differ in kind "
            "from the training rows."
        )
