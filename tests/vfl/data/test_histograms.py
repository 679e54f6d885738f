"""Sums to the left of each candidate, against its rule applied to the raw columns."""

from dataclasses import replace

import numpy as np
import pytest

import fastahe
from vfl.data import shards
from vfl.data.histograms import BinnedTable, Candidates, Part
from vfl.data.rows import Rows, Split
from vfl_datasets.categories import Categories

ROWS = 700


def columns_and_table(max_bin):
    random = np.random.default_rng(0)
    columns = {
        "whole": random.normal(size=ROWS),
        "kind": Categories(codes=random.integers(-1, 3, ROWS), names=["a", "b", "c"]),
        "constant": np.ones(ROWS),
        "gaps": np.where(random.random(ROWS) < 0.2, np.nan, random.integers(5, size=ROWS)),
        "flag": random.integers(2, size=ROWS).astype(float),
    }
    kinds = {name: "category" if name == "kind" else "number" for name in columns}
    rows = replace(Rows.at_hand(columns, ROWS), kinds=kinds)
    return columns, BinnedTable(Split(rows, rows.take(np.arange(0))), max_bin)


@pytest.mark.parametrize("chosen", [[0, 1, 2, 3, 4], [4, 1, 3], [1], [2], []])
@pytest.mark.parametrize("lanes", [(), (1,), (2,), (3,), (2, 3)])
@pytest.mark.parametrize(("max_bin", "backend"), [(8, None), (300, None), (8, "elgamal")])
def test_left_sums_are_those_of_the_rules(monkeypatch, chosen, lanes, max_bin, backend):
    monkeypatch.setattr(shards, "ROWS", 300)
    columns, table = columns_and_table(max_bin)
    random, candidates = np.random.default_rng(1), Candidates(table, chosen)
    values = random.integers(-9, 9, (ROWS, *lanes)) << (0 if backend else 59)
    held = values
    if backend:
        public, secret = fastahe.generate_keys(backend)
        held = public.encrypt(values)
    first, second, third = table.runs
    some = np.flatnonzero(random.random(second.stop - second.start) < 0.5)
    rows = [np.arange(first.stop), second.start + some, np.arange(third.start, ROWS)]
    keep = table.engine.keep
    parts = [
        Part(0, rows[0], keep(held[first])),
        Part(1, rows[1], keep(held[second]), some),
        Part(2, rows[2], keep(held[third])),
    ]
    sums = candidates.left_sums(candidates.histograms(each) for each in (parts[:2], parts[2:]))
    rows, rules = np.concatenate(rows), candidates.rules()
    expected = [values[rows][rule.goes_left(columns[rule.column])[rows]].sum(0) for rule in rules]
    found = secret.decrypt(sums) if backend else sums
    assert np.array_equal(found, np.reshape(expected, (len(rules), *lanes)))


def test_candidates_know_their_columns_and_their_numbers_among_all():
    columns, table = columns_and_table(8)
    every = [(at, cut.rule) for at, column in enumerate(table.columns) for cut in column.cuts]
    candidates = Candidates(table, [4, 2, 1, 3])
    expected = [each for at in (4, 1, 3) for each in every if each[0] == at]
    assert [every[number] for number in candidates.numbers] == expected
    assert list(zip(candidates.columns, candidates.rules(), strict=True)) == expected
    for number, (_, rule) in enumerate(expected):
        found, sides = candidates.split(number)
        assert found == rule
        assert np.array_equal(sides.left, rule.goes_left(columns[rule.column]))
