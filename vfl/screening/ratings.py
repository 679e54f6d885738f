"""What screening finds out about a column."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats


class RatedBin(NamedTuple):
    # The values that it holds, or for a host's column its number.
    bin: str | int
    rows: int
    # These two need a label with two classes.
    positives: int | None = None
    woe: float | None = None


@dataclass(frozen=True)
class Rating:
    party: str
    column: str
    missing: float
    iv: float | None
    gain: float
    # The size of its strongest correlation with a guest column other than itself, and that column.
    correlation: float | None
    correlated_with: str | None
    bins: list[RatedBin]


def evidence(rows: list[int], positives: NDArray[np.int64]) -> tuple[Floats, float]:
    """Each bin's weight of evidence, ln(share of negatives / share of positives), and the
    column's information value.

    A bin that lacks a class gets half a row of each, or its weight would be infinite.
    """
    counts = np.stack([np.array(rows) - positives, positives]).astype(np.float64)
    good, bad = (counts + 0.5 * (counts == 0).any(axis=0)) / counts.sum(axis=1, keepdims=True)
    woe = np.log(good / bad)
    return woe, float(np.sum((good - bad) * woe))
