"""A column's bins for screening. They ignore the labels, and each has many customers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions, as_bits
from vfl.data import ranges
from vfl.data.bins import find_edges
from vfl.data.headcount import Headcount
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
    # Without a bin of gaps it is their share of the customers, whose rows could name them.
    missing_to_tell: int
    # Whether the last bin holds the gaps alone. A few gaps join the largest bin instead.
    has_gap_bin: bool
    # Whether the bins hide how it varies, since too few customers differ from the rest.
    is_too_rare: bool


def fit(name: str, column: Column, kind: Kind, customers: Headcount) -> tuple[Bins, Codes]:
    values: NDArray[Any] = column.codes if isinstance(column, Categories) else column
    gaps = values < 0 if isinstance(column, Categories) else np.isnan(values)
    # The values that are no gaps, each once for each customer that has it.
    filled, owners = values[~gaps], customers.take(~gaps)
    filled, owners = filled[once := owners.once_for_each(filled)], owners.take(once)
    if isinstance(column, Categories):
        counts = np.bincount(filled, minlength=len(column.names))
        distinct = np.arange(len(counts))
        texts, lookup = _group_categories(column.names, counts, filled, owners)
        codes = lookup[column.codes]
    else:
        edges, (distinct, counts) = _edges(filled, owners), np.unique(filled, return_counts=True)
        texts, codes = ranges.intervals(edges.tolist(), kind), edges.searchsorted(column, "right")
    missing, lacking = int(gaps.sum()), customers.among(gaps)
    has_gap_bin = min(lacking, owners.total) >= MIN_BIN_ROWS
    if has_gap_bin:
        codes[gaps] = len(texts)
        texts.append(ranges.MISSING)
    elif missing:
        largest = owners.by_group(codes[~gaps][once], 1).argmax()
        codes[gaps], texts[largest] = largest, ranges.joined([texts[largest], ranges.MISSING])
    rows, is_categorical = np.bincount(codes).tolist(), is_category(kind)
    told = missing if has_gap_bin else round(len(gaps) * lacking / (lacking + owners.total))
    varies = np.count_nonzero([*counts, missing]) > 1
    unusual = owners.among(filled != distinct[counts.argmax()]) if len(filled) else 0
    is_too_rare = 0 < unusual < MIN_BIN_ROWS or bool(varies and len(rows) == 1)
    bins = Bins(name, is_categorical, texts, rows, missing, told, has_gap_bin, is_too_rare)
    return bins, codes.astype(np.uint8)


def _edges(numbers: Floats, customers: Headcount) -> Floats:
    """Of quantiles. Then the smallest bin joins its smaller neighbour, until none is too small."""
    most = min(_NUMBER_BINS, max(1, customers.total // MIN_BIN_ROWS))
    edges = find_edges(numbers, most) + 0.0
    codes = edges.searchsorted(numbers, "right")
    sizes = customers.by_group(codes, len(edges) + 1).tolist()
    while len(edges) and min(sizes) < MIN_BIN_ROWS:
        at = sizes.index(min(sizes))
        if at == len(edges) or (at > 0 and sizes[at - 1] <= sizes[at + 1]):
            at -= 1
        edges, size = np.delete(edges, at), sizes[at] + sizes[at + 1]
        if customers.numbers is not None:
            # A customer may be in both bins.
            codes -= codes > at
            size = customers.among(codes == at)
        sizes[at : at + 2] = [size]
    return edges


def _group_categories(
    names: Sequence[str], counts: Positions, codes: NDArray[Any], customers: Headcount
) -> tuple[list[str], Positions]:
    """The most common first, so that the order tells nothing of the names. The rare share a bin.

    It also returns each category's bin, and a last entry for the gaps, whose code is −1.
    """
    common = np.argsort(-counts, kind="stable")[:_CATEGORY_BINS]
    common = common[counts[common] >= MIN_BIN_ROWS]
    texts = [names[at] for at in common]
    others = customers.among(~as_bits(common, len(counts))[codes])
    if others >= MIN_BIN_ROWS or not texts:
        texts.append(ranges.OTHER)
    elif others:
        texts[-1] = ranges.joined([texts[-1], ranges.OTHER])
    lookup = np.full(len(counts) + 1, len(texts) - 1, np.intp)
    lookup[common] = np.arange(len(common))
    return texts, lookup
