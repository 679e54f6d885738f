import numpy as np

from vfl.data.bins import edges_among, find_edges


def test_a_heavy_value_gets_its_own_bin_and_the_rest_are_quantiles():
    values = np.concatenate([np.zeros(9200), np.arange(1.0, 801)])
    sizes = np.bincount(find_edges(values, 9).searchsorted(values, side="right"))
    assert sizes.tolist() == [9200, *[100] * 8]


def test_there_are_never_more_bins_than_asked_for_and_none_is_empty():
    random = np.random.default_rng(0)
    for _ in range(300):
        values = (random.normal(size=random.integers(1, 400)) ** 3 * random.integers(1, 30)).round()
        max_bin = int(random.integers(2, 40))
        sizes = np.bincount(find_edges(values, max_bin).searchsorted(values, side="right"))
        assert sizes.all()
        assert min(len(set(values)), 2) <= len(sizes) <= max_bin


def test_edges_are_the_same_from_the_values_as_from_their_counts():
    random = np.random.default_rng(0)
    for _ in range(1000):
        max_bin, rows = int(random.integers(2, 40)), int(random.integers(0, 400))
        even = np.arange(max_bin * random.integers(1, 9)) % (max_bin + random.integers(-1, 2))
        for values in (even, random.integers(random.integers(1, 300), size=rows)):
            expected = edges_among(*np.unique(values / 2, return_counts=True), max_bin)
            assert np.array_equal(find_edges(values / 2, max_bin), expected)
