"""The tables on which StackBoost is held against XGBoost on the pooled columns.

Both have the default parameters. Each figure is the mean of five random splits, of which a fifth
validates.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost
from sklearn import metrics
from sklearn.datasets import load_digits

from tests.jobs import adult_frame, claims, features, public_frame, split_job
from tests.running import run
from vfl_datasets import named

PARAMS = {"n_estimators": 30, "max_depth": 4, "learning_rate": 0.3, "max_bin": 32}
_XGBOOST = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
    "poisson": "count:poisson",
}


class Table(NamedTuple):
    # It takes the data's folder, and returns the pooled frame and the host's columns.
    read: Callable
    # The most that StackBoost may lie below XGBoost.
    allowed: float = 0.005
    objective: str = "binary"


def _with_ids(frame, y, host):
    return frame.assign(id=np.arange(len(frame)), y=np.asarray(y)), host


def _joined(read, *arguments):
    def whole(folder):
        train, validation, [host] = read(folder, *arguments)
        return pd.concat([train, validation]), host

    return whole


def _table(name, label, to_y, host, folder):
    frame = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    return _with_ids(frame.drop(columns=label), to_y(frame[label]), host.split())


def _pixels(images, y):
    frame = pd.DataFrame(images).add_prefix("x")
    return _with_ids(frame, y, list(frame)[frame.shape[1] // 2 :])


def _mnist(classes, rows, _):
    """Every second pixel of every second line."""
    images, digits = named.mnist_digits()
    small = images[:rows].reshape(-1, 28, 28)[:, ::2, ::2].reshape(rows, -1)
    return _pixels(small, digits[:rows] % classes)


def interactions(_=None, rows=20_000):
    random = np.random.default_rng(0)
    x = random.normal(size=(10, rows))
    margin = 2 * x[0] + x[1] * x[2] + 0.3 * x[5] + 0.8 * x[3] * x[6]
    return _pixels(x.T, (margin + random.logistic(size=rows) > 0).astype(int))


def _counts(rate, spread, _):
    return claims(20_000, rate, spread).drop(columns="exposure"), ["x3", "x4", "x5"]


def _is_bad(labels):
    return (labels == "bad").astype(int)


_LENDING = (
    "acc_now_delinq addr_state all_util annual_inc delinq_2yrs delinq_amnt int_rate num_il_tl "
    "open_il_6m revol_util sub_grade"
)
_CREDIT = "Debt Expenses Marital Price Records Time"
TABLES = {
    "default_credit": Table(_joined(public_frame, "default_credit")),
    "adult": Table(_joined(adult_frame)),
    "lending_club": Table(partial(_table, "lending_club", "Class", _is_bad, _LENDING)),
    "credit_data": Table(partial(_table, "credit_data", "Status", _is_bad, _CREDIT)),
    "phoneme": Table(partial(_table, "phoneme", "y", np.asarray, "x2 x4"), 0.015),
    "MNIST, odd against even": Table(partial(_mnist, 2, 20_000)),
    "diamonds": Table(
        partial(_table, "diamonds", "price", np.log, "color depth table x"), objective="regression"
    ),
    "interactions": Table(interactions, 0.015),
    "vehicle": Table(_joined(public_frame, "vehicle_scale"), 0.015, "multiclass"),
    "digits": Table(lambda _: _pixels(*load_digits(return_X_y=True)), 0.015, "multiclass"),
    "MNIST, ten classes": Table(partial(_mnist, 10, 10_000), 0.015, "multiclass"),
    "rare counts": Table(partial(_counts, 0.3, 0.7), 0.03, "poisson"),
    "large counts": Table(partial(_counts, 5, 1), 0.03, "poisson"),
}


def _outlier(train):
    y = train.y.to_numpy(copy=True)
    y[0] = y.mean() + 100 * y.std()
    return train.assign(y=y)


def _heavy(share, train):
    return train.assign(w=np.where(np.random.default_rng(0).random(len(train)) < share, 100, 1))


def _heavy_positives(train):
    return train.assign(w=np.where(train.y == 1, 100, 1))


# What is done to a table's training rows.
STRAINS = {
    "diamonds, a label at 100 deviations": ("diamonds", _outlier),
    "diamonds, a tenth weigh 100": ("diamonds", partial(_heavy, 0.1)),
    "default_credit, a tenth weigh 100": ("default_credit", partial(_heavy, 0.1)),
    "default_credit, a hundredth weigh 100": ("default_credit", partial(_heavy, 0.01)),
    "adult, half weigh 100": ("adult", partial(_heavy, 0.5)),
    "adult, positives weigh 100": ("adult", _heavy_positives),
}


def pooled_scores(objective, train, validation):
    x = features(pd.concat([train, validation]))
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    own = {"objective": _XGBOOST[objective], "n_jobs": 1, "enable_categorical": True}
    is_class = objective in ("binary", "multiclass")
    model = (xgboost.XGBClassifier if is_class else xgboost.XGBRegressor)(**own, **PARAMS)
    model.fit(x[: len(train)], train.y, sample_weight=train.get("w"))
    rest = x[len(train) :]
    return model.predict_proba(rest)[:, 1] if objective == "binary" else model.predict(rest)


def _figure(objective, labels, scores):
    """Higher is better. A difference of logarithms of deviances is about their relative one."""
    return {
        "binary": metrics.roc_auc_score,
        "multiclass": metrics.accuracy_score,
        "regression": metrics.r2_score,
        "poisson": lambda *pair: -np.log(metrics.mean_poisson_deviance(*pair)),
    }[objective](labels, scores)


def splits_of(frame, count):
    for seed in range(count):
        is_held = np.random.default_rng(seed).permutation(len(frame)) % 5 == 0
        yield frame[~is_held], frame[is_held]


@cache
def compare(name, folder, strain=lambda train: train):
    """XGBoost's figure, and ours less that."""
    table, figures = TABLES[name], []
    frame, host = table.read(folder)
    for train, validation in splits_of(frame, 5):
        train, params = strain(train), {"objective": table.objective}
        held = validation.assign(w=1) if "w" in train else validation
        job = split_job(train, "stackboost", [host], held, backend="plain", params=params)
        with tempfile.TemporaryDirectory() as out:
            scores = run(job, Path(out)).table("bank", "scores").set_index("id").loc[validation.id]
        ours = scores.prediction if table.objective == "multiclass" else scores.score
        theirs = pooled_scores(table.objective, train, validation)
        figures.append([_figure(table.objective, validation.y, each) for each in (theirs, ours)])
    theirs, ours = np.mean(figures, axis=0)
    return theirs, ours - theirs
