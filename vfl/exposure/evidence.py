"""The rows that an attack looks at, and the record of what a partner has seen of them."""

import base64
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vfl.arrays import Positions, as_bits
from vfl.data.rows import Split
from vfl.model.state import History, State

Figures: TypeAlias = dict[str, float | None]
# Fewer rows give a figure that is mostly chance.
MIN_ROWS_TO_ATTACK = 200
# The most rows that an attack on the labels looks at, and one on the columns.
LABEL_ROWS = 20_000
COLUMN_ROWS = 8_000


@dataclass(frozen=True)
class Measured:
    """The result of a party's attack on what it sent in one model's training."""

    # By host, how well it could rank the guest's labels. At a host, by column, how well the guest
    # could estimate it. None is a figure that could not be measured.
    figures: Figures = field(default_factory=dict)
    # What lies behind those figures, for an attack on all folds together. It has a row for each
    # watched training row. At the guest it is by host, and says which sets of rows each is in, or
    # has their scores. A host has under its own name the numbers that it told. Without it, the
    # worst fold counts.
    evidence: dict[str, NDArray[Any]] = field(default_factory=dict)
    # The same for the watched validation rows, if it counts.
    of_validation: dict[str, NDArray[Any]] = field(default_factory=dict)
    # The hosts that have told no score, so that there is nothing to attack.
    silent: frozenset[str] = frozenset()


def watched(rows: int, most: int) -> Positions:
    """The rows that an attack looks at, spread evenly over all."""
    count = min(rows, most)
    return np.arange(count) * rows // max(count, 1)


def watched_in(split: Split, most: int) -> tuple[Positions, Positions]:
    """Of the training and of the validation rows. All folds of a run watch the same rows."""
    if split.fold is None:
        return watched(len(split.train), most), watched(len(split.validation), most)
    numbers = split.fold.numbers
    is_watched = as_bits(watched(len(numbers), most), len(numbers))
    is_held = numbers == split.fold.number
    return np.flatnonzero(is_watched[~is_held]), np.flatnonzero(is_watched[is_held])


@dataclass
class Transcript(State):
    """The first vectors that a partner has seen, each under a tag."""

    entries: History[tuple[str, str]] = field(default_factory=History)
    # Without a record of every round, no figure can be given.
    is_whole: bool = True

    def add(self, tag: str, vector: NDArray[Any]) -> None:
        self.entries.append((tag, base64.b64encode(vector.tobytes()).decode()))

    def vectors(self, dtype: DTypeLike) -> list[tuple[str, NDArray[Any]]]:
        return [(tag, np.frombuffer(base64.b64decode(text), dtype)) for tag, text in self.entries]
