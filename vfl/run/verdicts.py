"""What the report must say of a model that has learnt nothing, or noise."""

import math
from typing import NamedTuple

import numpy as np

from vfl.arrays import Floats, Positions
from vfl.data.rows import Rows
from vfl.metrics import effective_rows, mean, or_ones
from vfl.model.bootstrap import MIN_CUSTOMERS
from vfl.objectives import Metrics, Objective
from vfl.role.context import Site

# Fewer validation customers do not even show how uncertain their figure is.
_MIN_VALIDATION_CUSTOMERS = 10
# Sound models have gaps up to these. That of squared errors is a share of the labels' variance.
_USUAL_AUC, _USUAL_ACCURACY, _USUAL_VARIANCE = 0.1, 0.15, 0.25
# So many standard errors are more than chance.
_SURE = 2


class Judged(NamedTuple):
    """Rows, and a model's scores for them."""

    rows: Rows
    scores: Floats

    @property
    def weights(self) -> Floats:
        return or_ones(self.rows.weights, len(self.rows))

    @property
    def can_tell(self) -> bool:
        return self.rows.count_customers() >= MIN_CUSTOMERS and bool(np.ptp(self.rows.labels))


def _without_offsets(objective: Objective, judged: Judged) -> Floats:
    """What the columns have added to the margins. Rounding makes equal parts equal again."""
    parts = objective.margins_of(judged.scores) - judged.rows.offsets
    if not judged.rows.offsets.any():
        return parts
    grid = 1e-9 * max(np.abs(parts).max(), np.abs(judged.rows.offsets).max())
    return np.asarray(np.round((parts - parts[0]) / grid))


def _centred_ranks(values: Floats, weights: Floats) -> Floats:
    _, places = np.unique(values, return_inverse=True)
    shares = np.bincount(places, weights) / weights.sum()
    return np.asarray((shares.cumsum() - shares / 2 - 0.5)[places])


def _beats_chance(objective: Objective, judged: Judged, customers: Positions) -> bool:
    """Whether margins rise with what a constant leaves of the labels. Ranks tame long tails."""
    rows, weights = judged.rows, judged.weights
    constant = objective.base_margins(rows.labels, weights, rows.offsets) + rows.offsets
    residuals = -objective.gradients(constant, rows.labels)[0]
    products = sum(
        _centred_ranks(residual, weights) * _centred_ranks(part, weights)
        for residual, part in zip(residuals.T, _without_offsets(objective, judged).T, strict=True)
    )
    terms = np.bincount(customers, weights * products)
    return bool(terms.sum() > _SURE * math.sqrt(terms @ terms))


def flag_nothing_learnt(
    site: Site, objective: Objective, train: Judged, validation: Judged, folds: Judged | None
) -> None:
    """The `folds` judge where the validation rows cannot."""
    if not np.ptp(_without_offsets(objective, train), axis=0).any():
        site.log.flag(
            "Nothing was learnt: no column changes the score of any training row. Bring more rows "
            "or other columns, or lower the penalties under `params`."
        )
        return
    name, judged = ("validation rows", validation) if validation.can_tell else ("folds", folds)
    if judged is None or not judged.can_tell:
        return
    if not _beats_chance(objective, judged, judged.rows.by_subject()[1]):
        site.log.flag(
            f"Nothing was learnt that the {name} can show: on them, the scores are no "
            "better than chance. Check that the ids and the label are right, or bring more rows "
            "or other columns."
        )


class _Gap(NamedTuple):
    size: float
    usual: float
    standard_error: float

    @property
    def is_far(self) -> bool:
        return self.size > self.usual + _SURE * self.standard_error


def _auc_gap(train: float, validation: float, judged: Judged) -> _Gap:
    """The standard error is Hanley and McNeil's."""
    positives, negatives = (
        effective_rows(judged.weights[judged.rows.labels == label]) for label in (1, 0)
    )
    auc = max(validation, 0.5)
    variance = (
        auc * (1 - auc)
        + (positives - 1) * (auc / (2 - auc) - auc**2)
        + (negatives - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    ) / (positives * negatives)
    return _Gap(train - validation, _USUAL_AUC, math.sqrt(max(variance, 0)))


def _accuracy_gap(train: float, validation: float, rows: float) -> _Gap:
    rate = max(validation, 0.5)
    return _Gap(train - validation, _USUAL_ACCURACY, math.sqrt(rate * (1 - rate) / rows))


def _variance(values: Floats, weights: Floats) -> float:
    return mean((values - mean(values, weights)) ** 2, weights)


def _squared_error_gap(train: Judged, validation: Judged) -> _Gap:
    known, new = ((each.scores - each.rows.labels) ** 2 for each in (train, validation))
    weights = validation.weights
    return _Gap(
        mean(new, weights) - mean(known, train.weights),
        _USUAL_VARIANCE * _variance(train.rows.labels, train.weights),
        math.sqrt(_variance(new, weights) / max(effective_rows(weights) - 1, 1)),
    )


def flag_overfitting(
    site: Site, objective: Objective, train: Judged, validation: Judged, metrics: dict[str, Metrics]
) -> None:
    headline = objective.headline
    known, new = metrics["train"][headline], metrics["validation"][headline]
    if (
        known is None
        or new is None
        or validation.rows.count_customers() < _MIN_VALIDATION_CUSTOMERS
    ):
        return
    if headline == "auc":
        gap = _auc_gap(known, new, validation)
    elif headline == "accuracy":
        gap = _accuracy_gap(known, new, effective_rows(validation.weights))
    else:
        gap = _squared_error_gap(train, validation)
    if gap.is_far:
        name = objective.metric_titles[headline]
        site.log.flag(
            f"Validation is far worse than training: {name} {new:.3g} against {known:.3g}. "
            f"The model may have learnt noise. If so, {site.job.params.restraint}, and list "
            "columns of many rare values under `drop`. Or else the validation rows differ in kind "
            "from the training rows."
        )
