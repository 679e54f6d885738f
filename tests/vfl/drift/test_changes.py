"""Profiles, and what counts as a change."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from tests import drift_simulation as simulation
from tests.drift_simulation import KINDS, categories, is_changed, profile
from vfl.drift.changes import chance_of_rise, judge_column, judge_scores, psi
from vfl.drift.profiles import NumberProfile, profile_scores


def test_psi_is_the_textbooks():
    p, q = np.array([0.5, 0.3, 0.2, 0]), np.array([0.3, 0.3, 0.4, 0])
    expected = 0.2 * np.log(5 / 3) + 0.2 * np.log(2)
    assert psi(p * 10**6, q * 10**5) == pytest.approx(expected, rel=1e-4)


def test_the_chance_bounds_fishers_test_and_closely_where_it_is_small():
    random = np.random.default_rng(0)
    for m, n in (10 ** random.uniform(0, 4, (300, 2))).astype(int).tolist():
        a, b = int(random.integers(m + 1)), int(random.integers(n + 1))
        exact, found = hypergeom.sf(b - 1, m + n, a + b, n), chance_of_rise(a, m, b, n)
        assert found >= exact * (1 - 1e-6) - 1e-300
        assert exact > 1e-3 or found <= 1.2 * exact + 1e-300


@pytest.mark.parametrize("trained", [30, 1000])
def test_unchanged_columns_and_scores_raise_no_alarm(trained):
    found = simulation.false_alarms(trained, (1, 10, 1000), 100)
    assert found == {1: [0, 0], 10: [0, 0], 1000: [0, 0]}
    assert simulation.false_alarms_of_scores(trained, 1000, 30) == 0


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ("Numbers times 100", 3),
        ("Numbers divided by 100", 3),
        ("All categories unknown", 3),
        ("All blank", 3),
        ("Skewed amounts times 100", 20),
        ("10% newly blank", 200),
        ("Mean up by 0.5", 1000),
    ],
)
def test_a_change_is_found_among_hundreds_of_columns(change, rows):
    assert simulation.power(change, 1000, rows, simulation.WIDE, 20) >= 0.9


def test_a_slight_shift_is_no_change_however_sure():
    assert simulation.power("Mean up by 0.1", 50_000, 50_000, 1, 1) == 0


def test_rare_codes_that_all_become_one_are_a_change():
    known = profile(KINDS["300 codes"](np.random.default_rng(0), 6000))
    assert is_changed(known, categories(np.full(20, 7)), 10)


def test_the_shares_of_unknown_categories_and_of_new_gaps():
    known = profile(categories(np.repeat([-1, 0, 1], [100, 400, 500])))
    found = judge_column(known, categories(np.repeat([-1, 0, 5], [30, 50, 20])), 1e-3)
    assert (found.unknown, found.new_gaps, found.example) == (0.2, pytest.approx(0.2), "c5")


@pytest.mark.parametrize("kind", list(KINDS)[:7])
def test_no_edge_is_a_rows_value_and_float32_moves_no_row(kind):
    column = KINDS[kind](np.random.default_rng(0), 500) / 10
    known = NumberProfile.fit(column)
    assert len(known.edges) <= 11
    assert not np.isin(known.edges, column).any()
    assert known.count(column.astype(np.float32).astype(float)) == known.counts


def test_the_category_of_a_single_row_is_not_stored():
    stored = profile(categories(np.repeat([1, 2, 4711], [50, 2, 1]))).model_dump_json()
    assert ("c1" in stored, "c2" in stored, "c4711" in stored) == (True, True, False)


def test_a_category_that_occurred_once_is_no_stranger_and_most_others_are():
    known = profile(categories(np.r_[np.zeros(50, int), np.arange(100)]))
    assert known.strangers([f"c{at}" for at in range(100)]) == set()
    others = [f"c{at}" for at in range(100, 5100)]
    assert 0.96 < len(known.strangers(others)) / len(others) < 0.99


@pytest.mark.parametrize(
    "values", [[np.nan], [0], [-3, -3], [5e-324, 1e-323], [1, np.nextafter(1, 2)], [-1e100, 1e100]]
)
def test_odd_columns_are_like_themselves(values):
    column = np.repeat(np.array(values, float), 50)
    assert judge_column(NumberProfile.fit(column), column, 1e-3)[:2] == (None, 0)


def test_scores_shift_only_against_rows_that_validated():
    random = np.random.default_rng(0)
    train, validation, later = random.random(800), random.random(200), random.random(300) ** 3
    assert "far" in judge_scores(profile_scores(train, validation), later, 1e-3).change
    blind = judge_scores(profile_scores(train, validation[:0]), later, 1e-3)
    assert (blind.change, blind.psi > 0.25) == (None, True)


def test_one_row_in_capitals_is_a_change():
    known = profile(categories(np.repeat([0, 1], 50)))
    assert is_changed(known, categories(np.array([1]), "C"), 300)
    assert not is_changed(known, categories(np.array([0])), 1)
