"""The attacks on a host's columns, against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsRegressor

from vfl.data.headcount import Headcount
from vfl.data.rows import Rows
from vfl.exposure.columns import draws_of_known_rows, recoverable
from vfl.exposure.neighbours import Neighbours
from vfl.exposure.ridge import Ridges
from vfl_datasets.categories import Categories

NEIGHBOURS = (2, 5, 12)


def exposure_of(told, **columns):
    rows = replace(Rows.at_hand(columns, len(told)), kinds=dict.fromkeys(columns))
    return recoverable(rows, told)


def r2_by(attack, told, targets):
    centred = targets - targets.mean(axis=0)
    return attack(told, draws_of_known_rows(Headcount(len(told)))).best_r2(centred.T)


def best_r2(estimates, told, targets):
    """Over all draws, and all that `estimates` gives for the other rows."""
    found = [np.zeros(targets.shape[1])]
    for known in draws_of_known_rows(Headcount(len(told))):
        others, truth = np.delete(told, known, axis=0), np.delete(targets, known, axis=0)
        for each in estimates(told[known], targets[known], others):
            found.append(r2_score(truth, each, multioutput="raw_values"))
    return np.max(found, axis=0)


def levels(scores):
    return np.rint((scores - scores.min(axis=0)) / np.ptp(scores, axis=0) * 63).astype(np.uint8)


def bent(random, x):
    """Targets with ever more noise, for which ever more neighbours are best."""
    signal = np.abs(x[:, 0]) + np.sin(2 * x[:, -1])
    return signal[:, None] + random.normal(size=(len(x), 4)) * [0, 0.3, 0.6, 1]


@pytest.mark.parametrize(("width", "copies"), [(1, 1), (2, 1), (3, 1), (2, 200)])
def test_neighbours_are_scikit_learns_on_ranks_whatever_the_units(width, copies):
    random = np.random.default_rng(width)
    x = random.normal(size=(1500, width))
    targets = bent(random, x)

    def estimates(known, truth, others):
        return (KNeighborsRegressor(k).fit(known, truth).predict(others) for k in NEIGHBOURS)

    theirs = best_r2(estimates, rankdata(x, axis=0), targets)
    told = np.tile(np.exp(3 * x) * 1000.0 ** np.arange(width), copies)
    assert r2_by(Neighbours, told, targets) == pytest.approx(theirs, abs=0.01)
    assert theirs.min() > 0.1


@pytest.mark.parametrize("bits", [3, 40])
def test_all_rows_that_tie_with_the_last_neighbour_count(bits):
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 2))
    told, targets = x[:, np.arange(bits) % 2] > random.normal(size=bits), bent(random, x)

    def estimates(known, truth, others):
        places = rankdata(cdist(others, known, "hamming"), method="min", axis=1)
        return ([truth[each <= k].mean(axis=0) for each in places] for k in NEIGHBOURS)

    found = r2_by(Neighbours, told, targets)
    assert found == pytest.approx(best_r2(estimates, told, targets), abs=1e-5)
    assert found.tolist() == r2_by(Neighbours, np.asfortranarray(told[:, ::-1]), targets).tolist()
    assert found.min() > 0.05


@pytest.mark.parametrize("bits", [30, 1200])
def test_the_regression_is_scikit_learns_also_on_more_bits_than_known_rows(bits):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 4))
    told, targets = x[:, np.arange(bits) % 4] > random.normal(size=bits), bent(random, x)

    def estimates(known, truth, others):
        largest = np.linalg.norm(known - known.mean(axis=0), 2) ** 2
        for power in (-9, -7, -5, -4, -3, -2, -1.5, -1, -0.5, 0):
            yield Ridge(largest * 10.0**power).fit(known, truth).predict(others)

    theirs = best_r2(estimates, told.astype(float), targets)
    assert r2_by(Ridges, told, targets) == pytest.approx(theirs, abs=1e-5)
    assert theirs.min() > 0.05


def test_each_column_gets_the_better_attack():
    x = np.random.default_rng(0).uniform(-1, 1, size=(3000, 2))
    told, middle = levels(x), np.abs(x[:, 1]) < 0.5
    targets = np.stack([x[:, 0] ** 2, middle, x.sum(axis=1)], axis=1)
    assert r2_by(Ridges, told, targets)[:2].max() < 0.01
    assert r2_by(Neighbours, told, targets)[2] < 0.99
    found = exposure_of(
        told,
        bowl=targets[:, 0],
        band=Categories(middle.astype(np.int32), ["edge", "middle"]),
        gaps=np.where(middle, np.nan, 1),
        line=targets[:, 2],
        same=np.ones(3000),
    )
    assert min(found["bowl"], found["band"], found["gaps"]) > 0.7
    assert (found["line"] > 0.999, found["same"]) == (True, None)


@pytest.mark.parametrize(("rows", "most"), [(8000, 0.005), (1000, 0.025)])
@pytest.mark.parametrize("kind", ["nothing", "a level", "levels", "floats", "bits"])
def test_unrelated_columns_stay_near_zero(kind, rows, most):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 20))
    told = {"nothing": x[:, :0], "a level": levels(x[:, :1]), "levels": levels(x), "bits": x > 0}
    columns = {f"normal {at}": random.normal(size=rows) for at in range(10)}
    columns |= {f"skewed {at}": random.lognormal(0, 2, rows) for at in range(10)}
    columns["category"] = Categories(random.integers(-1, 8, rows, np.int32), list("abcdefgh"))
    assert max(exposure_of(told.get(kind, x[:, :2]), **columns).values()) < most


def test_a_lucky_neighbour_of_a_rare_value_is_no_exposure():
    random = np.random.default_rng(0)
    rare = np.stack([random.permutation(200) < 3 for _ in range(100)], axis=1)
    assert r2_by(Neighbours, random.normal(size=(200, 2)), rare).max() < 0.05
