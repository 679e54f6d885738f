"""Which class is positive, and what an offset must be."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from vfl import InputError
from vfl.data.offsets import require_logarithms
from vfl.data.rows import Rows
from vfl.data.target import Target
from vfl.objectives import Binary, Multiclass, Poisson, sigmoid
from vfl_datasets.errors import DataError
from vfl_datasets.table import Table


def classes(*labels, objective=Binary, positive=None, **keys):
    table = Table("bank.csv", {"y": pa.chunked_array([labels])}, len(labels))
    return Target.fit(table, "y", objective, positive, **keys).classes


@pytest.mark.parametrize(
    ("other", "positive"),
    [
        ("good", "bad"),
        ("Good Loan", "Bad Loan"),
        ("repaid", "DEFAULT"),
        ("paid", "defaulted"),
        ("legit", "Fraudulent"),
        ("stayed", "churned"),
        ("non-fraud", "fraud"),
        ("no", "yes"),
        ("-1", "1"),
    ],
)
def test_the_positive_class_by_rule(other, positive):
    assert classes(other, positive) == classes(positive, other) == [other, positive]


@pytest.mark.parametrize(
    "pair",
    [("g", "b"), ("churn", "fraud"), ("good", "not good"), ("late", "no default"), ("0", "A")],
)
def test_a_positive_class_that_no_rule_settles_must_be_named(pair):
    with pytest.raises(DataError, match="positive_label"):
        classes(*pair)
    assert classes(*pair, positive=pair[0]) == list(pair[::-1])
    earlier = Target(objective="binary", classes=list(pair))
    assert classes(*pair, earlier=earlier) == list(pair)
    assert classes(*pair, pinned=lambda _: pair[1]) == list(pair)


def test_an_earlier_models_classes_stay_in_a_month_without_one():
    earlier = Target(objective="multiclass", classes=["a", "b", "c"])
    assert classes("c", "a", objective=Multiclass, earlier=earlier) == ["a", "b", "c"]
    assert classes("d", "a", objective=Multiclass, earlier=earlier) == ["a", "d"]


def check(objective, labels, offsets, name="cover"):
    rows = Rows.at_hand({}, len(labels))
    require_logarithms(replace(rows, _labels=1.0 * labels, _offsets=offsets), objective, name)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("least", "most"), [(0.05, 1), (0.2, 5), (1, 12), (0, 3), (20, 45)])
def test_an_exposure_is_refused_and_its_logarithm_in_any_unit_is_not(seed, least, most):
    random = np.random.default_rng(seed)
    exposure = random.uniform(least, most, 2000)
    counts = random.poisson(0.2 * exposure / exposure.mean() * random.gamma(2, 0.5, 2000))
    with pytest.raises(InputError, match=r"'cover' .* Give the logarithm of the exposure"):
        check(Poisson([]), counts, exposure)
    for unit in (1, 12, 365, 1e6):
        check(Poisson([]), counts, np.log(unit * exposure))


def test_with_few_claims_the_columns_name_helps():
    refused = {"years": 0, "log_years": 0}
    for seed in range(20):
        random = np.random.default_rng(seed)
        years = random.uniform(0.3, 3, 1000)
        counts = random.poisson(0.05 * years)
        for name, offsets in (("years", years), ("log_years", np.log(365 * years))):
            try:
                check(Poisson([]), counts, offsets, name)
            except InputError:
                refused[name] += 1
    assert refused["years"] >= 17
    assert refused["log_years"] == 0


def test_a_probability_is_refused_and_its_log_odds_are_not():
    random, binary = np.random.default_rng(0), Binary(["0", "1"])
    margins = random.normal(0, 1.5, 2000)
    labels = random.logistic(size=2000) < margins
    with pytest.raises(InputError, match="Give the logarithm of the odds"):
        check(binary, labels, sigmoid(margins))
    check(binary, labels, margins + 10)
