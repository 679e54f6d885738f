"""Reads the ranges of bins and bands as a person would, from their words."""

import re

import numpy as np
import pandas as pd
import pytest


def _holds(text, value):
    if pd.isna(value):
        return "missing" in text.split(" or ")
    if isinstance(value, str):
        return value in text.split(" or ")
    ends = re.findall(r"[\[(](\S+), (\S+)\)", text)
    return any(float(low) <= value < float(high) for low, high in ends)


def positions_in(ranges, column):
    """For each value, the one range that holds it."""
    found = []
    for value in column:
        named = [at for at, text in enumerate(ranges) if _holds(text, value)]
        [position] = named or [at for at, text in enumerate(ranges) if "any other" in text]
        found.append(position)
    return np.array(found)


def points_by_hand(done, frame):
    """For each column, from the guest's table, and the ranges in each host's."""
    card = done.table("bank", "scorecard")
    assert list(card) == ["party", "column", "band", "points", "rows", "bad_rate"]
    points = {"base": np.full(len(frame), card.points[0])}
    for (party, name), bands in card[1:].groupby(["party", "column"]):
        column, ranges = name, bands.band
        if party != "bank":
            own = done.table(party, "scorecard").loc[lambda it, name=name: it.public_name == name]
            assert list(map(int, bands.band)) == own.band.tolist()
            [column], ranges = own.column.unique(), own["range"]
        assert np.all(np.diff(bands.points) != 0)
        points[column] = bands.points.to_numpy()[positions_in(list(ranges), frame[column])]
    return points


def counts_by_hand(ranges, frame, column):
    """The rows in each range, and their share of positives by any weights `w`."""
    weights = frame.get("w", 1.0)
    parts = pd.DataFrame({"rows": 1, "bad": frame.y * weights, "all": weights})
    sums = parts.groupby(positions_in(list(ranges), frame[column])).sum()
    sums = sums.reindex(range(len(ranges)), fill_value=0)
    return sums.rows.tolist(), (sums.bad / sums["all"]).tolist()


def require_counted(done, train):
    """Each party's table of points has the figures of these rows that it may know, and no more."""
    card, is_stacked = done.table("bank", "scorecard"), done.report["protocol"] == "stackboost"
    whole = np.average(train.y, weights=train.get("w"))
    assert (card.rows[0], card.bad_rate[0]) == (len(train), pytest.approx(whole))
    assert set(card.party) == set(done.report["parties"])
    for (party, name), bands in card[1:].groupby(["party", "column"]):
        if party == "bank":
            rows, rates = counts_by_hand(bands.band, train, name)
        else:
            own = done.table(party, "scorecard").loc[lambda it, name=name: it.public_name == name]
            assert list(own) == ["column", "public_name", "band", "range", "rows"]
            rows, rates = counts_by_hand(own["range"], train, own.column.iloc[0])
            assert own.rows.tolist() == rows
        joint = pd.DataFrame(done.report["scorecard"]["bands"])
        assert joint.rows[(joint.party == party) & (joint.column == name)].tolist() == rows
        if party != "bank" and is_stacked:
            rows = rates = [np.nan] * len(bands)
        np.testing.assert_array_equal(bands.rows, rows)
        np.testing.assert_allclose(bands.bad_rate, rates)
    in_json = pd.DataFrame(done.views["bank"]["scorecard"]["bands"])
    np.testing.assert_array_equal(in_json[["rows", "bad_rate"]], card[["rows", "bad_rate"]][1:])
