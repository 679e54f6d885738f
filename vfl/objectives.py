"""What a model is fitted to. To add an objective, subclass `Objective` and list it in `OBJECTIVES`.

Margins have a column for each output. Labels are class numbers, or the targets themselves. The
gradients and base scores are XGBoost's. A row's offset is a part of its margin.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from vfl.arrays import Floats
from vfl.errors import suggest
from vfl.metrics import auc_by_counts, log_loss, mean, or_ones, roc

Metrics: TypeAlias = dict[str, float | None]
_LEAST_RATE = 1e-12
_LEAST_PROBABILITY = 1e-300
# The square of such a mean is still a float.
_LARGEST_LOGARITHM = 300
_MOST_STEPS, _LAST_STEP = 50, 1e-10


def sigmoid(z: Floats) -> Floats:
    """From the log-odds of the positive class to its probability."""
    # Below this, the result would be under the smallest float anyway.
    return np.asarray(1 / (1 + np.exp(-np.maximum(z, -709))))


class Objective(ABC):
    name: ClassVar[str]
    # 0 if the labels are numbers.
    most_classes: ClassVar[int]
    # Whether |g| and h are at most 1, whatever the labels.
    bounded: ClassVar[bool]
    # What `loss` gives, and the metric by which the report judges a model.
    loss_name: ClassVar[str]
    headline: ClassVar[str]
    higher_is_better: ClassVar[bool]
    # What the report calls each of the `metrics`.
    metric_titles: ClassVar[dict[str, str]]
    # What it calls the margin, and the objective's names in XGBoost.
    margin_name: ClassVar[str]
    spellings: ClassVar[tuple[str, ...]]

    # The rest of vfl asks these, and never the name, what it can do with the objective.
    # Whether the labels are counts, and so never negative.
    takes_counts: ClassVar[bool] = False
    # Whether one class is positive. That gives points, cut-offs and information values.
    has_odds: ClassVar[bool] = False
    has_output_per_class: ClassVar[bool] = False
    # Whether margins, and so offsets, are logarithms and not in the labels' unit.
    has_log_margins: ClassVar[bool] = True
    # Whether a quadratic loss can stand for it, so that residuals need only sums.
    has_quadratic_form: ClassVar[bool] = False
    # Whether a few rows may hold most of the loss's curvature.
    is_unevenly_curved: ClassVar[bool] = False
    # XGBoost's `max_delta_step`: the most that a leaf may weigh.
    largest_step: ClassVar[float | None] = None

    def __init__(self, classes: list[str]) -> None:
        self.classes = classes

    @property
    def outputs(self) -> int:
        return 1

    @abstractmethod
    def link(self, margins: Floats) -> Floats:
        """The expected label, in the margins' shape."""

    @abstractmethod
    def margins_of(self, scores: Floats) -> Floats:
        """Margins that give these scores."""

    @abstractmethod
    def base_margins(self, labels: Floats, weights: Floats, offsets: Floats) -> Floats:
        """The best constant for each output, or one near it."""

    @abstractmethod
    def gradients(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        """g and h, in the margins' shape."""

    @abstractmethod
    def row_losses(self, margins: Floats, labels: Floats) -> Floats:
        """What the gradients descend on."""

    @abstractmethod
    def predictions(self, scores: Floats) -> NDArray[Any]:
        """In the form of the labels."""

    @abstractmethod
    def _metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        """Of rows that all have weight."""

    @abstractmethod
    def headline_by_counts(self, labels: Floats, scores: Floats) -> Callable[[Floats], float]:
        """The headline metric, as a function of how much each row counts."""

    def metrics(self, labels: Floats, scores: Floats, weights: Floats | None = None) -> Metrics:
        """They are None if no row has weight."""
        weights = or_ones(weights, len(labels))
        if not (counts := weights > 0).any():
            return dict.fromkeys(self.metric_titles)
        return self._metrics(labels[counts], scores[counts], weights[counts])

    def loss(self, margins: Floats, labels: Floats, weights: Floats | None = None) -> float:
        """The figure that the report plots, and that stops boosting early."""
        return mean(self.row_losses(margins, labels), weights)

    def best_shift(self, margins: Floats, labels: Floats, weights: Floats) -> float:
        """The constant to add to the margins of a single output, by Newton's steps."""
        found = 0.0
        for _ in range(_MOST_STEPS):
            g, h = self.gradients(margins + found, labels)
            step = np.sum(weights * g[:, 0]) / max(np.sum(weights * h[:, 0]), 1e-300)
            found -= float(np.clip(step, -1, 1))
            if abs(step) < _LAST_STEP:
                break
        return found

    def scores(self, margins: Floats) -> Floats:
        """A vector, unless there is a score for each class."""
        return self.link(margins)[:, 0]

    def calibration(self, labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """An observed and a predicted number for each row, whose means should agree."""
        return labels, scores


def _means(values: Floats, weights: Floats) -> Floats:
    return np.asarray(np.sum(values * weights[:, None], axis=0) / weights.sum())


def _log_rates(rates: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(rates, _LEAST_RATE)))


def _surprise(probabilities: Floats) -> Floats:
    return np.asarray(-np.log(np.maximum(probabilities, _LEAST_PROBABILITY)))


class _Classification(Objective):
    bounded = True
    loss_name = "log loss"
    higher_is_better = True

    @abstractmethod
    def _ranking_metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        """They are None unless the labels hold every class."""

    def _has_every_class(self, labels: Floats) -> bool:
        return len(np.unique(labels)) == len(self.classes)

    def _metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        ranking = self._ranking_metrics(labels, scores, weights)
        return {
            "auc": ranking.pop("auc"),
            "accuracy": mean(self.predictions(scores) == labels, weights),
            **ranking,
            "logloss": log_loss(labels, scores, weights),
        }


class Binary(_Classification):
    name = "binary"
    most_classes = 2
    headline = "auc"
    margin_name = "the log-odds of the positive label"
    spellings = ("binary:logistic",)
    metric_titles: ClassVar = {
        "auc": "AUC",
        "accuracy": "accuracy",
        "ks": "KS",
        "logloss": "log loss",
    }
    has_odds = True
    has_quadratic_form = True

    def link(self, margins: Floats) -> Floats:
        return sigmoid(margins)

    def margins_of(self, scores: Floats) -> Floats:
        return (_surprise(1 - scores) - _surprise(scores))[:, None]

    def base_margins(self, labels: Floats, weights: Floats, offsets: Floats) -> Floats:
        rate = _means(labels[:, None], weights)
        return _log_rates(rate) - _log_rates(1 - rate) - _means(offsets, weights)

    def gradients(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        p = self.link(margins)
        return p - labels[:, None], p * (1 - p)

    def row_losses(self, margins: Floats, labels: Floats) -> Floats:
        return np.asarray(np.logaddexp(0, margins[:, 0]) - labels * margins[:, 0])

    def loss(self, margins: Floats, labels: Floats, weights: Floats | None = None) -> float:
        """Of the scores as they are written, so one that has rounded to 1 counts as certain."""
        p = self.scores(margins)
        return mean(_surprise(np.where(labels, p, 1 - p)), weights)

    def predictions(self, scores: Floats) -> NDArray[Any]:
        return np.asarray(scores >= 0.5, int)

    def headline_by_counts(self, labels: Floats, scores: Floats) -> Callable[[Floats], float]:
        return auc_by_counts(labels == 1, scores)

    def _ranking_metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        if not self._has_every_class(labels):
            return {"auc": None, "ks": None}
        curve = roc(labels == 1, scores, weights)
        return {"auc": curve.area, "ks": float(curve.gaps.max())}


class Multiclass(_Classification):
    name = "multiclass"
    most_classes = 100
    headline = "accuracy"
    margin_name = "the margin of a class"
    spellings = ("multi:softprob", "multi:softmax")
    has_output_per_class = True
    metric_titles: ClassVar = {"auc": "AUC", "accuracy": "accuracy", "logloss": "log loss"}
    is_unevenly_curved = True

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def _indicators(self, labels: Floats) -> Floats:
        return np.asarray(labels[:, None] == np.arange(self.outputs), np.float64)

    def link(self, margins: Floats) -> Floats:
        powers = np.exp(margins - margins.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))

    def scores(self, margins: Floats) -> Floats:
        return self.link(margins)

    def margins_of(self, scores: Floats) -> Floats:
        return -_surprise(scores)

    def base_margins(self, labels: Floats, weights: Floats, offsets: Floats) -> Floats:
        logs = _log_rates(_means(self._indicators(labels), weights))
        return np.asarray(logs - logs.mean())

    def gradients(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        p = self.link(margins)
        return p - self._indicators(labels), 2 * (p * (1 - p))

    def row_losses(self, margins: Floats, labels: Floats) -> Floats:
        return _surprise(self.link(margins)[np.arange(len(labels)), labels.astype(int)])

    def predictions(self, scores: Floats) -> NDArray[Any]:
        return np.asarray(scores.argmax(axis=1), int)

    def headline_by_counts(self, labels: Floats, scores: Floats) -> Callable[[Floats], float]:
        is_right = self.predictions(scores) == labels
        return lambda counts: float(counts @ is_right / counts.sum())

    def calibration(self, labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """The top score stands against being right."""
        return np.asarray(self.predictions(scores) == labels, float), scores.max(axis=1)

    def _ranking_metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        if not self._has_every_class(labels):
            return {"auc": None}
        each_class = [roc(labels == at, own, weights).area for at, own in enumerate(scores.T)]
        return {"auc": float(np.mean(each_class))}


class Regression(Objective):
    name = "regression"
    most_classes = 0
    bounded = False
    loss_name = "RMSE"
    headline = "rmse"
    higher_is_better = False
    metric_titles: ClassVar = {"rmse": "RMSE"}
    margin_name = "the prediction"
    spellings = ("reg:squarederror", "reg:linear")
    has_log_margins = False
    has_quadratic_form = True

    def link(self, margins: Floats) -> Floats:
        return margins

    def margins_of(self, scores: Floats) -> Floats:
        return scores[:, None]

    def base_margins(self, labels: Floats, weights: Floats, offsets: Floats) -> Floats:
        return _means(labels[:, None] - offsets, weights)

    def gradients(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        return margins - labels[:, None], np.ones_like(margins)

    def row_losses(self, margins: Floats, labels: Floats) -> Floats:
        return np.asarray((margins[:, 0] - labels) ** 2 / 2)

    def loss(self, margins: Floats, labels: Floats, weights: Floats | None = None) -> float:
        return float(np.sqrt(2 * super().loss(margins, labels, weights)))

    def predictions(self, scores: Floats) -> NDArray[Any]:
        return scores

    def _metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        return {"rmse": self.loss(scores[:, None], labels, weights)}

    def headline_by_counts(self, labels: Floats, scores: Floats) -> Callable[[Floats], float]:
        squares = (scores - labels) ** 2
        return lambda counts: float(np.sqrt(counts @ squares / counts.sum()))


def _deviances(labels: Floats, means: Floats) -> Floats:
    ratios = np.divide(labels, means, out=np.ones_like(means), where=labels > 0)
    return np.asarray(2 * (labels * np.log(ratios) - labels + means))


class Poisson(Objective):
    name = "poisson"
    most_classes = 0
    bounded = False
    loss_name = "Poisson deviance"
    headline = "deviance"
    higher_is_better = False
    metric_titles: ClassVar = {"deviance": "Poisson deviance", "rmse": "RMSE"}
    margin_name = "the logarithm of the expected count"
    spellings = ("count:poisson",)
    takes_counts = True
    is_unevenly_curved = True
    largest_step = 0.7

    def link(self, margins: Floats) -> Floats:
        return np.asarray(np.exp(np.clip(margins, -_LARGEST_LOGARITHM, _LARGEST_LOGARITHM)))

    def margins_of(self, scores: Floats) -> Floats:
        return -_surprise(scores)[:, None]

    def base_margins(self, labels: Floats, weights: Floats, offsets: Floats) -> Floats:
        return np.asarray(
            np.log(_means(labels[:, None], weights) / _means(np.exp(offsets), weights))
        )

    def gradients(self, margins: Floats, labels: Floats) -> tuple[Floats, Floats]:
        means = self.link(margins)
        return means - labels[:, None], means

    def row_losses(self, margins: Floats, labels: Floats) -> Floats:
        return _deviances(labels, self.scores(margins)) / 2

    def loss(self, margins: Floats, labels: Floats, weights: Floats | None = None) -> float:
        return 2 * super().loss(margins, labels, weights)

    def predictions(self, scores: Floats) -> NDArray[Any]:
        return scores

    def _metrics(self, labels: Floats, scores: Floats, weights: Floats) -> Metrics:
        return {
            "deviance": mean(_deviances(labels, scores), weights),
            "rmse": float(np.sqrt(mean((scores - labels) ** 2, weights))),
        }

    def headline_by_counts(self, labels: Floats, scores: Floats) -> Callable[[Floats], float]:
        deviances = _deviances(labels, scores)
        return lambda counts: float(counts @ deviances / counts.sum())


OBJECTIVES: dict[str, type[Objective]] = {
    each.name: each for each in (Binary, Multiclass, Regression, Poisson)
}


def _own_name(spelling: str) -> str:
    for name, objective in OBJECTIVES.items():
        if spelling in (name, *objective.spellings):
            return name
    raise ValueError(f"{spelling!r} is unknown. {suggest(spelling, OBJECTIVES)}")


ObjectiveName = Annotated[str, AfterValidator(_own_name)]
