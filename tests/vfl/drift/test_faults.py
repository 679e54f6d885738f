"""What is plainly wrong, what is mere drift, and which single values are doubted."""

import numpy as np
import pytest

from tests.drift_simulation import KINDS, categories, is_refused, profile
from vfl.drift.baseline import Baseline
from vfl.drift.doubts import Doubts
from vfl.drift.faults import Sample, fault_of, logarithm_fault, percent_fault
from vfl.drift.profiles import FileProfile, Profile

AMOUNTS = {
    **{name: KINDS[name] for name in ("normal", "heavy tail", "mostly zero", "some gaps")},
    "balances": lambda random, n: random.normal(0, 800, n),
    "debts": lambda random, n: -random.gamma(2, 300, n),
    "one outlier": lambda random, n: np.r_[random.uniform(0, 900, n - 1), 1e9 * (n > 500)],
    "two prices": lambda random, n: random.choice([9.9, 24.9], n),
}


def fault(known, column, **keys):
    return fault_of(known, column, Sample(len(column), 1e-4), **keys)


@pytest.mark.parametrize("kind", AMOUNTS)
def test_another_unit_is_a_fault_and_drift_is_none(kind):
    random = np.random.default_rng(0)
    known, later = profile(AMOUNTS[kind](random, 2000)), AMOUNTS[kind](random, 300)
    for factor, words in ((100, "larger"), (1000, "larger"), (0.01, "smaller"), (1e-3, "smaller")):
        assert f"times {words}" in fault(known, later * factor)
    assert [fault(known, later * factor) for factor in (0.8, 1, 1.05)] == [None] * 3


def test_a_weaker_currency_is_a_fault_and_the_best_customers_are_none():
    random = np.random.default_rng(0)
    incomes = random.lognormal(10, 0.6, 3000)
    assert "about 10 times" in fault(profile(incomes), random.lognormal(10, 0.6, 300) * 11)
    turnover = np.sort(random.lognormal(10, 1.5, 3000))
    for segment in (turnover[-300:], turnover[-30:], turnover[:300]):
        assert fault(profile(turnover), segment) is None


@pytest.mark.parametrize("kind", KINDS)
def test_honest_batches_of_any_size_are_not_refused(kind):
    random = np.random.default_rng(1)
    for trained in (30, 1000):
        known = profile(KINDS[kind](random, trained))
        sizes = [1, 5, 6, 10, 20, 100, 3000] * 3
        assert not any(is_refused(known, KINDS[kind](random, rows), 1) for rows in sizes)


@pytest.mark.parametrize(
    ("trained", "make", "least", "words"),
    [
        (np.arange(50.0, 550), lambda n: np.full(n, -1.0), 5, "smaller"),
        (np.arange(50.0, 550), lambda n: np.arange(700.0, 700 + n), 5, "100% of its values lie"),
        (np.arange(50.0, 550), lambda n: np.full(n, np.nan), 100, "100% of the rows have no"),
        (categories(np.arange(500) % 4), lambda n: categories(np.full(n, 9)), 20, "not known"),
        (categories(np.arange(500) % 4), lambda n: categories(np.full(n, -1)), 100, "no value"),
    ],
)
def test_a_fault_needs_its_number_of_customers(trained, make, least, words):
    known = profile(trained)
    assert words in fault(known, make(least))
    assert fault(known, make(least - 1)) is None
    assert fault_of(known, make(500), Sample(least - 1, 1e-4)) is None


def test_a_column_that_was_mostly_blank_or_strange_may_stay_so():
    sparse = np.where(np.arange(2000) % 12, np.nan, 1)
    assert fault(profile(sparse), np.where(np.arange(2000) % 25, np.nan, 1)) is None
    assert "no value" in fault(profile(sparse), np.full(2000, np.nan))
    assert fault(profile(categories(np.arange(500))), categories(np.arange(500, 900))) is None


def test_later_dates_are_no_fault_however_they_are_written():
    days = 45_000 + np.arange(700.0)
    assert fault(profile(days), days + 900, is_date=True) is None
    assert "outside" in fault(profile(days), days - 1462, is_date=True)
    assert "outside" in fault(profile(days), days + 900)
    for then, now in (([2023, 2024], 2026), ([202401, 202412], 202503)):
        assert fault(profile(np.repeat(then, 99) * 1.0), np.full(50, now * 1.0)) is None
    seconds = 1.7e9 + 86_400 * np.arange(700.0)
    for unit in (1, 1000):
        assert fault(profile(seconds * unit), (seconds + 1e8) * unit) is None
    assert "another unit" in fault(profile(seconds), seconds * 1000)


def test_a_changed_percent_sign_is_no_fault_if_the_numbers_stay_the_same():
    fractions = np.random.default_rng(0).uniform(0, 1.4, 500)
    assert "lost" in percent_fault(profile(fractions), np.array([45.0]), had_sign=True)
    assert "gained" in percent_fault(profile(fractions * 100), fractions[:1], had_sign=False)
    for had_sign in (True, False):
        assert percent_fault(profile(fractions), fractions[:50], had_sign) is None


@pytest.mark.parametrize("longest", [1, 5])
def test_years_in_place_of_their_logarithms(longest):
    years, sample = np.random.default_rng(0).uniform(0.1, longest, 1000), Sample(200, 1e-4)
    known = profile(np.log(years))
    assert "logarithm" in logarithm_fault(known, years[:200], sample)
    assert logarithm_fault(known, np.log(np.sort(years)[-500:]), sample) is None


def doubts_about(**columns):
    known = {name: profile(column) for name, column in columns.items()}
    profiles = Profile(columns=known, scores=[]), FileProfile(columns=known)
    return Doubts(Baseline(dict.fromkeys(known, "number"), set(known), None, *profiles))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_amount_in_another_unit_is_far_and_its_own_tails_are_not(sign):
    trained, later = sign * np.random.default_rng(0).lognormal(9, 0.8, (2, 2000))
    doubts, usual = doubts_about(income=trained), np.median(trained)
    assert doubts.far_numbers({"income": later}) == []
    [far] = doubts.far_numbers({"income": usual * np.array([1, 100, 0.001])})
    assert far.rows.tolist() == [1, 2]


def test_far_numbers_and_first_gaps_are_found_by_row():
    random = np.random.default_rng(0)
    income, turnover = random.normal(3000, 400, 1000), random.lognormal(10, 1.5, 1000)
    doubts = doubts_about(income=income, turnover=np.r_[turnover, np.nan])
    columns = {
        "income": np.array([3100, 310_000, 3.1, np.nan, 1.2 * income.max()]),
        "turnover": np.array([np.nan, 1, 2 * turnover.max(), 100 * turnover.max(), 0]),
    }
    far = {each.column: each.rows.tolist() for each in doubts.far_numbers(columns)}
    assert far == {"income": [1, 2], "turnover": [3]}
    assert [(each.column, *each.rows) for each in doubts.first_gaps(columns)] == [("income", 3)]
