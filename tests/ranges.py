"""Reads the ranges of bins and bands as a person would, from their words."""

import re

import numpy as np
import pandas as pd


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
    assert list(card) == ["party", "column", "band", "points"]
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
