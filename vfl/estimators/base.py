"""What all estimators do: deal the columns of X to parties, and run the real protocols."""

import json
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from vfl.arrays import Floats
from vfl.data.target import Target, objective_of
from vfl.errors import InputError, as_error
from vfl.events import raise_warning
from vfl.job.params import Params
from vfl.job.schema import Job
from vfl.launch.runs import run_parties
from vfl.launch.staging import stage
from vfl.launch.threads import Threads
from vfl.model.parts import ModelPart, parse_part
from vfl.run.loading import load_job
from vfl.run.prediction import margins_in_one_process
from vfl.run.task import Task
from vfl.run.trained import model_type
from vfl.storage import scratch_folder
from vfl.upgrades.estimators import upgrade
from vfl_datasets.errors import DataError

Hosts: TypeAlias = Sequence[Sequence[str | int]] | None
Backend: TypeAlias = str | dict[str, Any]
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
Fitted = TypeVar("Fitted", bound="Vertical")
_FORMAT = 3


class Vertical(BaseEstimator):
    # Those of the protocols that it can run.
    _params: ClassVar[tuple[type[Params], ...]]
    hosts: Hosts
    protocol: str
    backend: Backend
    accept_label_leakage: bool
    accept_changes: bool
    random_state: Seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format": _FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(upgrade(state, self._get_param_names()))
        if (stored := state.pop("_format")) > _FORMAT:
            raise InputError(f"This estimator was pickled in format {stored}. Upgrade vfl.")
        super().__setstate__(state)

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

    def _job(self, frame: pd.DataFrame, keys: dict[str, Any]) -> Job:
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
        return load_job({"protocol": self.protocol, "parties": parties, **keys})

    def _changed_params(self) -> dict[str, Any]:
        """One protocol refuses the keys of another, so those at their default are left out."""
        given = {name: _plain(value) for name, value in self.get_params().items()}
        return {
            name: given[name]
            for family in self._params
            for name, field in family.model_fields.items()
            if name in given and given[name] != field.default
        }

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
        params |= self._changed_params()
        validates = params.get("early_stopping_rounds") is not None
        keys = {
            "backend": self.backend,
            "coordinator": self.get_params().get("coordinator"),
            "seed": _seed(self.random_state),
            "params": params,
            "validation_fraction": self.get_params()["validation_fraction"] if validates else 0,
            "accept_label_leakage": self.accept_label_leakage,
        }
        with scratch_folder() as folder:
            job, task = self._job(frame, keys), Task(out=folder)
            _, report = run_parties(job, task, Threads, lambda _, event: raise_warning(event))
            # As they are stored, so that a pickle holds no class of vfl's but the estimator's.
            self._parts = {
                path.parent.name: json.loads(path.read_bytes())
                for path in folder.glob("*/model.json")
            }
        self.report_, self.n_iter_ = report.as_json(), report.iterations
        return self

    def _fitted_parts(self) -> dict[str, ModelPart]:
        check_is_fitted(self, "report_")
        return {
            party: parse_part(content, "The estimator", model_type)
            for party, content in self._parts.items()
        }

    @property
    def feature_importances_(self) -> Floats:
        """Shares of the gain for trees, or else of the standardised weights' sizes."""
        parts, sizes = self._fitted_parts(), np.zeros(self.n_features_in_)
        for part in parts.values():
            for name, size in part.importance.items():
                sizes[position_of(name)] = size
        return np.asarray(sizes / (sizes.sum() or 1))

    def _margins(self, X: Any) -> Floats:
        """A column for each output."""
        parts, job = self._fitted_parts(), self._job(self._frame(X, reset=False), {})
        with scratch_folder() as folder:
            try:
                staged = stage(job, folder, training=False)
                return margins_in_one_process(staged, parts, raise_warning, self.accept_changes)
            except (DataError, OSError, MemoryError) as error:
                raise as_error(error) from None

    def _scores(self, X: Any) -> Floats:
        margins = self._margins(X)
        return objective_of(Target(**self._parts["guest"]["target"])).scores(margins)


def position_of(column: str) -> int:
    """In X."""
    return int(column.removeprefix("x"))


def _plain(value: Any) -> Any:
    """A grid of parameters may hold NumPy's numbers."""
    return value.item() if isinstance(value, np.generic) else value


def _seed(state: Seed) -> int | None:
    """None leaves the job's default."""
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**32))
    if isinstance(state, np.random.RandomState):
        return int(state.randint(2**32, dtype=np.int64))
    return None if state is None else operator.index(state)


def as_labels(y: Any, dtype: str | None) -> NDArray[Any]:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return np.asarray(
        column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)
    )
