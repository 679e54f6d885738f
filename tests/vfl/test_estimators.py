import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.jobs import customers, features
from vfl import InputError
from vfl.estimators import (
    VerticalBoostingClassifier,
    VerticalBoostingRegressor,
    VerticalLogisticRegression,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# The checks' tables are too short for the rule of 8 rows for each host column.
SMALL = [
    VerticalLogisticRegression(protocol="vflwc", epochs=8, accept_label_leakage=True),
    VerticalBoostingClassifier(n_estimators=3, max_depth=2, guest_only_trees=0),
    VerticalBoostingRegressor(n_estimators=6, max_depth=2, learning_rate=0.6, guest_only_trees=0),
]
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "Hosts scale and bin without weights.",
}


@pytest.mark.full
@parametrize_with_checks(SMALL, expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_a_pipeline_cross_validates_as_well_as_pooled_training():
    frame = customers(400)
    x, y = features(frame).to_numpy(), frame.y.map({0: "stays", 1: "leaves"})
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), model), x, y, cv=2, scoring="roc_auc")
        for model in (VerticalLogisticRegression(hosts=[[1], [2, -1]]), LogisticRegression())
    )
    np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_a_grid_search_on_a_frame_with_text():
    frame = customers(300)
    x = (
        features(frame)
        .assign(x3=pd.cut(frame.x3, 3), x1=np.where(frame.x1 > 0, "up", "down"))
        .rename(columns={"x0": "id"})
    )
    model = VerticalBoostingRegressor(hosts=[["x2", "x3"]], protocol="vf2boost", max_depth=2)
    search = GridSearchCV(model, {"n_estimators": [1, 6]}, cv=2).fit(x, frame.x2 + frame.x3)
    assert (search.best_params_, search.best_score_ > 0.5) == ({"n_estimators": 6}, True)
    assert np.array_equal(
        pickle.loads(pickle.dumps(search)).predict(x[::-1]), search.predict(x)[::-1]
    )


@pytest.mark.parametrize("hosts", [[["x9"]], [[0], [0]], [0, 1], []])
def test_wrong_hosts_are_named(hosts):
    frame = customers()
    with pytest.raises(InputError, match="`hosts`"):
        VerticalBoostingClassifier(hosts=hosts).fit(features(frame), frame.y)
