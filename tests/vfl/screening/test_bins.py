import numpy as np
import pytest

from vfl.data.headcount import Headcount
from vfl.screening import bins
from vfl_datasets.categories import Categories


def awkward_numbers(random):
    rows = random.integers(100, 3000)
    values = [
        random.normal(size=rows),
        random.poisson(random.uniform(0.01, 3), rows).astype(float),
        random.normal(size=rows) * (random.random(rows) < 0.05),
        np.zeros(rows),
    ][random.integers(4)]
    return np.where(random.random(rows) < random.choice([0, 0.01, 0.3, 0.99, 1]), np.nan, values)


def awkward_categories(random):
    rows, count = random.integers(100, 3000), random.integers(1, 60)
    codes = random.choice(count, rows, p=random.dirichlet(np.full(count, 0.3)))
    codes[random.random(rows) < random.choice([0, 0.01, 0.3, 0.99])] = -1
    return Categories(codes.astype(np.int32), [f"n{at:02}" for at in range(count)])


@pytest.mark.parametrize(
    ("draw", "kind"), [(awkward_numbers, "number"), (awkward_categories, "category")]
)
def test_every_bin_has_fifty_rows(draw, kind):
    random = np.random.default_rng(0)
    for _ in range(300):
        found, codes = bins.fit("v", column := draw(random), kind, Headcount(len(column)))
        assert found.rows == np.bincount(codes).tolist()
        assert min(found.rows) >= 50
        assert len(found.ranges) == len(set(found.ranges)) == len(found.rows)


def test_the_most_common_category_comes_first_and_the_rare_share_a_bin():
    codes = np.repeat(np.arange(-1, 5, dtype=np.int32), [70, 60, 30, 90, 30, 80])
    found, _ = bins.fit("v", Categories(codes, list("abcde")), "category", Headcount(len(codes)))
    assert found.ranges == ["c", "e", "a", "any other", "missing"]
    assert found.rows == [90, 80, 60, 60, 70]
