"""What the guest's report says about its data, and about the model on the validation rows."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Rows, Split
from vfl.data.target import Target, objective_of
from vfl.model.bootstrap import interval_of_gain
from vfl.objectives import Metrics, Objective
from vfl.report.curves import curves, cut_offs
from vfl.results import DataFiles, Findings, Label
from vfl.role.context import Site
from vfl.role.protocol import GuestOutcome

# It sets this use of the seed apart from others.
_BOOTSTRAP = 4
# Fewer validation rows do not even show how uncertain their figure is.
_MIN_VALIDATION_ROWS = 10
# Sound models have gaps up to these. That of squared errors is a share of the labels' variance.
_USUAL_AUC, _USUAL_ACCURACY, _USUAL_VARIANCE = 0.1, 0.15, 0.25


def describe_data(site: Site, findings: Findings, target: Target, sets: list[Rows]) -> None:
    """`sets` are the matched rows."""
    spec, labels = site.job.parties[site.name], np.concatenate([rows.labels for rows in sets])
    findings.label = label = Label(**target.model_dump(), column=spec.label)
    if target.classes:
        counts = np.bincount(labels.astype(np.intp), minlength=len(target.classes))
        label.rates = (counts / len(labels)).tolist()
    else:
        label.mean = float(labels.mean())
    if objective_of(target).has_odds:
        label.positive = target.classes[1]
    files = [Path(path).name for path in (spec.data, spec.validation)[: len(sets)] if path]
    findings.data = DataFiles(files=files, columns=len(sets[0].kinds))


def validate(
    site: Site,
    findings: Findings,
    objective: Objective,
    split: Split,
    joint: GuestOutcome,
    alone: GuestOutcome,
) -> None:
    """`alone` is the guest's own model. The metrics of the training rows must be there."""
    labels, ours, own = split.validation.labels, joint.validation, alone.validation
    findings.metrics["validation"] = objective.metrics(labels, ours)
    findings.metrics["guest_only"] = objective.metrics(labels, own)
    _flag_overfitting(site, objective, split, joint, findings.metrics)
    findings.curves = curves(objective, labels, ours)
    random, (_, customers) = site.random(_BOOTSTRAP), split.validation.by_customer()
    findings.partners_gain = interval_of_gain(objective, labels, ours, own, random, customers)
    if objective.has_odds:
        findings.cut_offs = cut_offs(
            labels, joint.validation_margins[:, 0], own, site.job.scorecard
        )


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


def _flag_overfitting(
    site: Site,
    objective: Objective,
    split: Split,
    outcome: GuestOutcome,
    metrics: dict[str, Metrics],
) -> None:
    headline, labels = objective.headline, split.validation.labels
    train, validation = metrics["train"][headline], metrics["validation"][headline]
    if train is None or validation is None or len(labels) < _MIN_VALIDATION_ROWS:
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
