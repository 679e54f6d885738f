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
