"""scikit-learn estimators, to see what a protocol achieves on a table that you hold in full.

They deal the columns of X to parties, and run the real protocols with each party in a thread. These
arguments are common to all:

- `hosts` lists each host's columns, by name or position, and the guest has the rest. By default one
  host has the second half.
- `random_state` is a number, a `RandomState` or a `Generator`. `None` is the same as 0.
- With `accept_changes`, an estimator also predicts for columns that are plainly not like those of
  `fit`. Errors and reports call the columns `x0`, `x1` and so on, by their position in X.
- The other arguments are the job keys and `params` of the same names.

X may have missing values, and a data frame may have text, which is read as categories. After `fit`,
`report_` has the run's report, and `n_iter_` its rounds, which in StackBoost are the stages.

They pass scikit-learn's estimator checks, with two exceptions. A `sample_weight` of 2 is not quite
a repeated row, since hosts standardise and bin their columns without seeing weights. And the linear
models need `accept_label_leakage=True` for the checks' tables, which have fewer than the 8 rows for
each host column and the 10 rows of each class that they otherwise demand.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from vfl.arrays import Floats
from vfl.errors import InputError
from vfl.estimators.base import Backend, Hosts, Seed, Vertical, as_labels, position_of
from vfl.job import DEFAULT_PROTOCOL
from vfl.linear.model import GuestWeights, HostWeights
from vfl.linear.params import LinearParams
from vfl.objectives import Multiclass, Poisson, Regression
from vfl.protocols import PROTOCOLS
from vfl.stack.params import StackParams
from vfl.trees.params import TreeParams

__all__ = [
    "VerticalBoostingClassifier",
    "VerticalBoostingRegressor",
    "VerticalLinearRegression",
    "VerticalLogisticRegression",
    "VerticalPoissonRegressor",
]


class _Classifier(ClassifierMixin, Vertical):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._takes_many_classes()
        return tags

    def _takes_many_classes(self) -> bool:
        """An unknown protocol is refused when the job is loaded."""
        protocol = PROTOCOLS.get(self.protocol)
        return protocol is None or protocol.params.can_train(Multiclass)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_Classifier":
        """Trains on two or more classes, of any type."""
        frame, labels = self._frame(X, reset=True), as_labels(y, None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class. Training needs two.")
        if len(self.classes_) == 2:
            return self._fit(frame, codes, sample_weight)
        if not self._takes_many_classes():
            raise InputError(
                f"Only binary classification is supported by {self.protocol}. For more classes, "
                'pass protocol="vflwc", or use VerticalBoostingClassifier.'
            )
        return self._fit(frame, codes, sample_weight, objective=Multiclass.name)

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of the second class, or with more classes the margin of each."""
        margins = self._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each of `classes_`."""
        scores = self._scores(X)
        return np.stack([1 - scores, scores], axis=1) if scores.ndim == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class _Regressor(RegressorMixin, Vertical):
    _objective = Regression.name

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_Regressor":
        """Trains on numeric targets."""
        frame, targets = self._frame(X, reset=True), as_labels(y, "float64")
        return self._fit(frame, targets, sample_weight, objective=self._objective)

    def predict(self, X: Any) -> Floats:
        """The expected target."""
        return self._scores(X)


class _Linear(Vertical):
    _params = (LinearParams,)

    def _line(self) -> tuple[Floats, Floats]:
        """The coefficients and the intercept of each output, in the units of X."""
        parts = self._fitted_parts()
        own = parts["guest"].model_as(GuestWeights)
        coefficients = np.zeros((own.outputs, self.n_features_in_))
        intercepts = np.reshape(own.weights, (own.outputs, -1))[:, -1]
        for model in (part.model_as(HostWeights) for part in parts.values()):
            weights = np.reshape(model.weights, (own.outputs, len(model.weights) // own.outputs))
            for feature, weight in zip(model.features, weights.T, strict=False):
                if feature.category is not None:
                    raise AttributeError(
                        "A column of categories has a coefficient for each, so there is no coef_. "
                        'They are in report_["coefficients"].'
                    )
                coefficients[:, position_of(feature.column)] = weight / feature.deviation
                intercepts = intercepts - weight * feature.mean / feature.deviation
        return own.slope * coefficients, own.slope * intercepts + own.shift

    @property
    def coef_(self) -> Floats:
        """In the units of X. With a column of categories, read `report_["coefficients"]`."""
        coefficients, _ = self._line()
        return coefficients if isinstance(self, _Classifier) else coefficients[0]

    @property
    def intercept_(self) -> Floats | float:
        """The margin where all of X is 0."""
        _, intercepts = self._line()
        return intercepts if isinstance(self, _Classifier) else float(intercepts[0])


class VerticalLogisticRegression(_Classifier, _Linear):
    """Logistic regression. More than two classes need `protocol="vflwc"`."""

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = "hetero_lr",
        backend: Backend = "elgamal",
        *,
        optimizer: str = "newton",
        epochs: int | None = None,
        l1: float = 0.0,
        l2: float = 1.0,
        tol: float = 0.0,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        scale_pos_weight: float = 1.0,
        coordinator: bool = True,
        accept_label_leakage: bool = False,
        accept_changes: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self._keep(locals())


class VerticalLinearRegression(_Regressor, _Linear):
    """Least squares."""

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = "hetero_lr",
        backend: Backend = "elgamal",
        *,
        optimizer: str = "newton",
        epochs: int | None = None,
        l1: float = 0.0,
        l2: float = 1.0,
        tol: float = 0.0,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        coordinator: bool = True,
        accept_label_leakage: bool = False,
        accept_changes: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self._keep(locals())


class VerticalPoissonRegressor(_Regressor, _Linear):
    """A linear model of the logarithm of a count."""

    _objective = Poisson.name

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = "vflwc",
        backend: Backend = "elgamal",
        *,
        optimizer: str = "newton",
        epochs: int | None = None,
        l1: float = 0.0,
        l2: float = 1.0,
        tol: float = 0.0,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        accept_label_leakage: bool = False,
        accept_changes: bool = False,
        random_state: Seed = 0,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class _Boosting(Vertical):
    _params = (StackParams, TreeParams)


class VerticalBoostingClassifier(_Classifier, _Boosting):
    """Boosted trees for two or more classes.

    `stages` is for `stackboost`, and `guest_only_trees` and `partitions` are for `secureboost` and
    `vf2boost`. With `early_stopping_rounds`, the `validation_fraction` of the rows is held out to
    stop on.
    """

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = DEFAULT_PROTOCOL,
        backend: Backend = "elgamal",
        *,
        n_estimators: int = 30,
        max_depth: int = 4,
        learning_rate: float = 0.3,
        stages: int | None = None,
        max_bin: int = 32,
        reg_lambda: float = 1.0,
        gamma: float = 0.0,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        scale_pos_weight: float = 1.0,
        guest_only_trees: int = 1,
        partitions: str = "hidden",
        accept_label_leakage: bool = False,
        accept_changes: bool = False,
        random_state: Seed = 0,
        early_stopping_rounds: int | None = None,
        validation_fraction: float = 0.1,
    ) -> None:
        self._keep(locals())


class VerticalBoostingRegressor(_Regressor, _Boosting):
    """Boosted trees for the squared error, with the arguments of `VerticalBoostingClassifier`."""

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = DEFAULT_PROTOCOL,
        backend: Backend = "elgamal",
        *,
        n_estimators: int = 30,
        max_depth: int = 4,
        learning_rate: float = 0.3,
        stages: int | None = None,
        max_bin: int = 32,
        reg_lambda: float = 1.0,
        gamma: float = 0.0,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        guest_only_trees: int = 1,
        partitions: str = "hidden",
        accept_label_leakage: bool = False,
        accept_changes: bool = False,
        random_state: Seed = 0,
        early_stopping_rounds: int | None = None,
        validation_fraction: float = 0.1,
    ) -> None:
        self._keep(locals())
