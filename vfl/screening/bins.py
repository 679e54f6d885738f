"""A column's bins for screening. They ignore the labels, and none is small enough to show a row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats
from vfl.data import ranges
from vfl.data.bins import find_edges
from vfl.data.rows import Column, Kind, is_category
from vfl_datasets.categories import Categories

MIN_BIN_ROWS = 50
_NUMBER_BINS, _CATEGORY_BINS = 20, 250
# With those of the other categories and of the gaps.
MOST_BINS = _CATEGORY_BINS + 2
Codes = NDArray[np.uint8]


@dataclass(frozen=True)
class Bins:
    column: str
    is_categorical: bool
    # The values that each bin holds, in words, and its rows.
    ranges: list[str]
    rows: list[int]
    missing: int
    # Whether the last bin holds the gaps alone. A few gaps join the largest bin instead.
    has_gap_bin: bool
    # Whether the bins hide how it varies, since too few rows differ from the rest.
    is_too_rare: bool


def fit(name: str, column: Column, kind: Kind) -> tuple[Bins, Codes]:
    if isinstance(column, Categories):
        gaps = column.codes < 0
        texts, codes = _group_categories(column)
        counts = column.counts()
    else:
        gaps = np.isnan(column)
        edges, counts = _edges(column[~gaps]), np.unique(column[~gaps], return_counts=True)[1]
        texts, codes = ranges.intervals(edges.tolist(), kind), edges.searchsorted(column, "right")
    missing = int(gaps.sum())
    has_gap_bin = MIN_BIN_ROWS <= missing <= len(gaps) - MIN_BIN_ROWS
    if has_gap_bin:
        codes[gaps] = len(texts)
        texts.append(ranges.MISSING)
    elif missing:
        largest = np.bincount(codes[~gaps], minlength=1).argmax()
        codes[gaps], texts[largest] = largest, ranges.joined([texts[largest], ranges.MISSING])
    rows, is_categorical = np.bincount(codes).tolist(), is_category(kind)
    varies = np.count_nonzero([*counts, missing]) > 1
    unusual = int(counts.sum() - counts.max(initial=0))
    is_too_rare = 0 < unusual < MIN_BIN_ROWS or bool(varies and len(rows) == 1)
    return Bins(name, is_categorical, texts, rows, missing, has_gap_bin, is_too_rare), codes.astype(
        np.uint8
    )


def _edges(numbers: Floats) -> Floats:
    """Of quantiles. Then the smallest bin joins its smaller neighbour, until none is too small."""
    most = min(_NUMBER_BINS, max(1, len(numbers) // MIN_BIN_ROWS))
    edges = find_edges(numbers, most) + 0.0
    rows = np.bincount(edges.searchsorted(numbers, "right"), minlength=len(edges) + 1).tolist()
    while len(edges) and min(rows) < MIN_BIN_ROWS:
        at = rows.index(min(rows))
        if at == len(edges) or (at > 0 and rows[at - 1] <= rows[at + 1]):
            at -= 1
        rows[at : at + 2], edges = [rows[at] + rows[at + 1]], np.delete(edges, at)
    return edges


def _group_categories(column: Categories) -> tuple[list[str], NDArray[np.intp]]:
    """The most common first, so that the order tells nothing of the names. The rare share a bin."""
    counts = column.counts()
    common = np.argsort(-counts, kind="stable")[:_CATEGORY_BINS]
    common = common[counts[common] >= MIN_BIN_ROWS]
    texts, others = [column.names[at] for at in common], counts.sum() - counts[common].sum()
    if others >= MIN_BIN_ROWS or not texts:
        texts.append(ranges.OTHER)
    elif others:
        texts[-1] = ranges.joined([texts[-1], ranges.OTHER])
    # The last entry is for the gaps, whose code is −1.
    lookup = np.full(len(counts) + 1, len(texts) - 1, np.intp)
    lookup[common] = np.arange(len(common))
    return texts, lookup[column.codes]
