"""scikit-learn estimators. They deal the columns of X to parties, and run the real protocols."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from vfl.errors import InputError
from vfl.events import raise_warning
from vfl.job.params import Params
from vfl.launch.runs import run_parties
from vfl.launch.threads import Threads
from vfl.linear.params import LinearParams
from vfl.model.objectives import Multiclass, Regression
from vfl.report.scores import read_scores
from vfl.run.loading import load_job
from vfl.run.task import Task
from vfl.storage import write_json
from vfl.trees.params import TreeParams

__all__ = ["VerticalBoostingClassifier", "VerticalBoostingRegressor", "VerticalLogisticRegression"]

Hosts: TypeAlias = Sequence[Sequence[str | int]] | None
Backend: TypeAlias = str | dict[str, Any]
Fitted = TypeVar("Fitted", bound="_Vertical")


class _Vertical(BaseEstimator):
    _params: ClassVar[type[Params]]
    hosts: Hosts
    protocol: str
    backend: Backend
    accept_label_leakage: bool
    random_state: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A data frame may hold text, which is read as categories."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = X.reset_index(drop=True)
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))
        frame = frame.set_axis([f"x{position}" for position in range(frame.shape[1])], axis=1)
        return frame.assign(id=np.char.zfill(np.arange(len(frame)).astype(str), 12))

    def _host_columns(self) -> list[list[int]]:
        count, names = self.n_features_in_, list(getattr(self, "feature_names_in_", ()))
        if self.hosts is None:
            return [list(range(count // 2, count))]

        def position(column: str | int) -> int:
            if column in names:
                return names.index(column)
            if isinstance(column, int | np.integer) and -count <= column < count:
                return int(column % count)
            raise InputError(f"`hosts` names {column!r}, which is no column of X.")

        if not len(self.hosts) or any(np.ndim(host) != 1 or not len(host) for host in self.hosts):
            raise InputError("`hosts` takes a list of columns for each host, like [[0, 1], [2]].")
        found = [[position(column) for column in host] for host in self.hosts]
        if len({column for host in found for column in host}) < sum(map(len, found)):
            raise InputError("`hosts` names a column twice. Give each to one party.")
        return found

    def _run(self, frame: pd.DataFrame, keys: dict[str, Any], task: Task) -> dict[str, Any]:
        hosts = [[f"x{position}" for position in host] for host in self._host_positions]
        own = frame.drop(columns=[name for host in hosts for name in host])
        parties = {
            "guest": {
                "role": "guest",
                "data": own,
                "predict": own,
                "label": "y",
                "weight": "weight" if "weight" in own else None,
            }
        }
        parties |= {
            f"host{number}": {"role": "host", "data": frame[["id", *host]]}
            for number, host in enumerate(hosts, 1)
        }
        for party in parties.values():
            party["categorical"] = list(party["data"].drop(columns="id").select_dtypes("category"))
        job = load_job({"protocol": self.protocol, "parties": parties, **keys})
        _, report = run_parties(job, task, Threads, lambda _, event: raise_warning(event))
        return report

    def _fit(
        self: Fitted, frame: pd.DataFrame, y: NDArray[Any], weights: Any, **params: Any
    ) -> Fitted:
        check_consistent_length(frame, y)
        frame, self._host_positions = frame.assign(y=y), self._host_columns()
        if weights is not None:
            weights = (
                np.full(len(y), weights, float)
                if np.isscalar(weights)
                else check_array(weights, ensure_2d=False)
            )
            if weights.shape != (len(y),) or not weights.any():
                raise InputError("sample_weight needs one number for each row, and not all zero.")
            frame["weight"] = weights
        params |= {
            name: value
            for name, value in self.get_params().items()
            if name in self._params.model_fields
        }
        keys = {
            "backend": self.backend,
            "coordinator": self.get_params().get("coordinator"),
            "seed": self.random_state,
            "params": params,
            "validation_fraction": 0,
            "accept_label_leakage": self.accept_label_leakage,
        }
        with tempfile.TemporaryDirectory() as folder:
            self.report_ = self._run(frame, keys, Task(out=Path(folder)))
            self._shares = {
                path.parent.name: json.loads(path.read_bytes())
                for path in Path(folder).glob("*/model.json")
            }
        self.n_iter_ = self.report_["iterations"]
        return self

    def _scores(self, X: Any) -> NDArray[np.float64]:
        """A column for each score."""
        check_is_fitted(self, "report_")
        frame = self._frame(X, reset=False)
        with tempfile.TemporaryDirectory() as folder:
            for party, share in self._shares.items():
                write_json(Path(folder, "model", party, "model.json"), share)
            self._run(frame, {}, Task(out=Path(folder), model=Path(folder, "model")))
            scores = read_scores(Path(folder, "guest", "scores.csv"))
        return np.array(scores.iloc[:, 2:-1], np.float64)


def _labels(y: Any, dtype: str | None) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return np.asarray(
        column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
    )


class _Classifier(ClassifierMixin, _Vertical):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_Classifier":
        frame, labels = self._frame(X, reset=True), _labels(y, None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class. Training needs two.")
        if len(self.classes_) == 2:
            return self._fit(frame, codes, sample_weight)
        if self._params is LinearParams:
            raise InputError(
                "Only binary classification is supported. For more classes, use "
                "VerticalBoostingClassifier."
            )
        return self._fit(frame, codes, sample_weight, objective=Multiclass.name)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        scores = self._scores(X)
        return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class VerticalLogisticRegression(_Classifier):
    """`hosts` lists each host's columns, by name or position. By default one has the second half.

    The other arguments are the job keys and `params` of the same names.
    """

    _params = LinearParams
    # An estimator that was pickled by the first release lacks it.
    coordinator = True

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = "hetero_lr",
        backend: Backend = "elgamal",
        *,
        optimizer: str = "newton",
        epochs: int = 30,
        l2: float = 1.0,
        tol: float = 0.0,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        coordinator: bool = True,
        accept_label_leakage: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class _Boosting(_Vertical):
    _params = TreeParams
    # An estimator that was pickled by the first release lacks it.
    partitions = "shown"

    def __init__(
        self,
        hosts: Hosts = None,
        protocol: str = "secureboost",
        backend: Backend = "elgamal",
        *,
        n_estimators: int = 30,
        max_depth: int = 4,
        learning_rate: float = 0.3,
        max_bin: int = 32,
        reg_lambda: float = 1.0,
        gamma: float = 0.0,
        min_child_weight: float = 1.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        guest_only_trees: int = 1,
        partitions: str = "shown",
        accept_label_leakage: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())


class VerticalBoostingClassifier(_Classifier, _Boosting):
    """Boosted trees for two or more classes, with `hosts` as in VerticalLogisticRegression."""


class VerticalBoostingRegressor(RegressorMixin, _Boosting):
    """Boosted trees for the squared error, with `hosts` as in VerticalLogisticRegression."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "VerticalBoostingRegressor":
        return self._fit(
            self._frame(X, reset=True),
            _labels(y, "float64"),
            sample_weight,
            objective=Regression.name,
        )

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._scores(X)[:, 0]
