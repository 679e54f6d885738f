"""The native loops for numbers that are not encrypted, against numpy."""

import numpy as np
import pytest

from fastahe.workers import add_to_histograms, find_bins


@pytest.mark.parametrize("lanes", [0, 1, 2, 3, 4, 5])
@pytest.mark.parametrize(("kind", "size"), [(np.uint8, 1), (np.uint8, 256), (np.uint16, 1026)])
def test_sums_are_added_to_what_is_there_and_wrap_around(lanes, kind, size):
    random = np.random.default_rng(lanes)
    table = random.integers(size, size=(700, 70)).astype(kind)
    for count, width in [(0, 3), (3, 0), (1, 1), (259, 70), (1030, 31)]:
        rows, columns = random.integers(700, size=count), random.integers(70, size=width)
        values = random.integers(-(2**63), 2**63, (count, lanes))
        sums = random.integers(-9, 9, (width, size, lanes))
        expected = sums.copy()
        for place, column in enumerate(columns):
            np.add.at(expected[place], table[rows, column], values)
        add_to_histograms(table, rows.astype(np.uint32), columns.astype(np.uint32), values, sums)
        assert np.array_equal(sums, expected)


@pytest.mark.parametrize("lanes", [2, 5])
@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("rows", lambda rows: rows + 1, "a row is not"),
        ("columns", lambda columns: columns + 1, "a column is not"),
        ("table", lambda table: table + 1, "a bin has no place"),
        ("table", np.asfortranarray, "lie by rows"),
        ("table", lambda table: table[::-1], "lie by rows"),
        ("values", np.asfortranarray, "lie by rows"),
        ("out", np.asfortranarray, "lie by rows"),
        ("values", lambda values: values[1:], "of the shape"),
        ("values", lambda values: values[:, 1:].copy(), "of the shape"),
        ("out", lambda out: out[1:], "of the shape"),
        ("out", lambda out: out[:, :0], "of the shape"),
        ("table", lambda table: table.astype(np.int8), None),
        ("values", lambda values: values.astype(float), None),
    ],
)
def test_bad_arguments_of_a_sum_are_refused(lanes, name, spoil, complaint):
    arguments = {
        "table": np.full((6, 3), 3, np.uint8),
        "rows": np.arange(6, dtype=np.uint32),
        "columns": np.arange(3, dtype=np.uint32),
        "values": np.ones((6, lanes), np.int64),
        "out": np.zeros((3, 4, lanes), np.int64),
    }
    add_to_histograms(**arguments)
    with pytest.raises(ValueError if complaint else TypeError, match=complaint):
        add_to_histograms(**arguments | {name: spoil(arguments[name])})


@pytest.mark.parametrize("count", [0, 1, 2, 3, 4, 31, 32, 255, 1023])
def test_bins_are_those_of_a_sorted_search(count):
    random = np.random.default_rng(count)
    edges = np.sort([0.0, np.inf, -np.inf, *random.normal(size=count)][:count])
    odd = [np.nan, np.inf, -np.inf, 0.0, -0.0]
    values = np.concatenate([odd, edges, np.nextafter(edges, -9), random.normal(size=99), odd])
    found = np.empty(len(values), np.uint16)
    find_bins(values, edges, found)
    expected = np.where(np.isnan(values), 0, edges.searchsorted(values, side="right") + 1)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize(
    ("edges", "room", "complaint"),
    [([1, 0], 2, "sorted"), ([0], 3, "one bin"), (range(65535), 2, "too many")],
)
def test_bad_arguments_of_a_search_are_refused(edges, room, complaint):
    with pytest.raises(ValueError, match=complaint):
        find_bins(np.zeros(2), np.array(edges, float), np.empty(room, np.uint16))
