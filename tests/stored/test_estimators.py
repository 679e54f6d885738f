"""An estimator that a release has pickled answers as it did, and can be cloned."""

import json
import pickle

import numpy as np
import pytest
from sklearn.base import clone

from tests.stored.jobs import (
    ESTIMATORS1,
    ESTIMATORS2,
    ESTIMATORS3,
    FORMAT1,
    FORMAT2,
    FORMAT3,
    HELD,
    answers_of,
    estimators_data,
    name_of,
)
from vfl import estimators

CASES = {FORMAT1 / "estimators" / f"{name}.pickle": case for name, case in ESTIMATORS1.items()}
CASES |= {FORMAT2 / "estimators" / f"{name}.pickle": case for name, case in ESTIMATORS2.items()}
CASES |= {FORMAT3 / "estimators" / f"{name}.pickle": case for name, case in ESTIMATORS3.items()}
OPENED = [*CASES, *(path.with_suffix(".json") for path in CASES)]
pytestmark = [
    pytest.mark.parametrize("path", CASES, ids=name_of),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]


def test_a_pickled_estimator_answers_as_it_did(path):
    x, _ = estimators_data(CASES[path][1])
    found = answers_of(pickle.loads(path.read_bytes()), x[-HELD:])
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(found[name], expected, 1e-12, 1e-12, err_msg=name)
        else:
            assert found[name] == expected, name


def test_a_pickled_estimator_has_every_argument_that_a_clone_needs(path):
    kind, _, arguments = CASES[path]
    cloned = clone(pickle.loads(path.read_bytes()))
    assert type(cloned) is getattr(estimators, kind)
    if "Boosting" in kind and FORMAT3 not in path.parents:
        kept = {"protocol": "secureboost", "partitions": "shown", "stages": None}
        arguments = kept | {"early_stopping_rounds": None} | arguments
    elif "Boosting" not in kind:
        arguments = {"l1": 0} | arguments
    assert {name: cloned.get_params()[name] for name in arguments} == arguments
