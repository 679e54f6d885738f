"""Scoring without a conversation: a host answers for all its rows ahead, and the guest later scores
any of them from the answers alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data.rows import Columns

# Of the shape (rows, bytes of an answer).
Answers: TypeAlias = NDArray[np.uint8]
# Where hosts mask their scores, an answer starts with some of these. Only sums have a meaning.
SUMMAND = np.dtype("<i8")


class Scored(NamedTuple):
    margins: Floats
    # As `vfl.model.reasons` has them. With several classes, to the highest margin.
    contributions: Floats | None = None

    def with_offsets(self, offsets: Floats) -> "Scored":
        """They count as a part of the base, so none is a reason."""
        if self.contributions is None:
            return Scored(self.margins + offsets)
        base = self.contributions[:, :1] + offsets
        return Scored(self.margins + offsets, np.hstack([base, self.contributions[:, 1:]]))

    def take(self, rows: Positions) -> "Scored":
        contributions = None if self.contributions is None else self.contributions[rows]
        return Scored(self.margins[rows], contributions)


class Layout(NamedTuple):
    """What a host's answers are like."""

    width: int
    # With trees, the position of each split's name among those that the host discloses, or −1.
    players: list[int]


class Answering(NamedTuple):
    layout: Layout
    # In the order of the rows.
    batches: Iterator[Answers]
    summands: int = 0


class Scorer(ABC):
    """A guest's model, made ready for hosts with certain layouts."""

    @abstractmethod
    def score(
        self, columns: Columns, rows: int, answers: Mapping[str, Answers], explain: bool
    ) -> Scored:
        """Each host has an answer for every row."""
