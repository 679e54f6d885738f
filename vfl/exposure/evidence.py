"""The rows that an attack looks at, and the record of what a partner has seen of them."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vfl.arrays import Positions, as_bits
from vfl.data.rows import Rows, Split
from vfl.model.state import History, State

Figures: TypeAlias = dict[str, float | None]
# Fewer customers give a figure that is mostly chance.
MIN_ROWS_TO_ATTACK = 200
# The most rows that an attack on the labels looks at, and one on the columns.
LABEL_ROWS = 20_000
COLUMN_ROWS = 8_000


def median_of(figures: Figures) -> float | None:
    """That of the median column, if any was measured."""
    known = [each for each in figures.values() if each is not None]
    return median(known) if known else None


class Told(NamedTuple):
    """What a host tells about each of some rows."""

    # Of the shape (rows, numbers). One that a row is not told is NaN.
    values: NDArray[Any]
    # If they are a model's, a name for each that is the same whenever that model scores. A part of
    # a score is named after it, with a slash.
    names: Sequence[str] = ()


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


def watched_among(rows: Rows, most: int) -> Positions:
    """With `join`, each customer's first rows, so that one with many cannot crowd out the others.

    Periods play no part, since a role may agree on others than the run around it has.
    """
    if len(rows) <= most or rows.began_by_rows:
        return watched(len(rows), most)
    customers = (replace(rows, lasting_parts=()) if rows.lasting_parts else rows).headcount
    if customers.numbers is None:
        return watched(len(rows), most)
    # The last place that is needed gives some of its rows, spread evenly.
    last = np.bincount(customers.places).cumsum().searchsorted(most)
    whole, some = np.flatnonzero(customers.places < last), np.flatnonzero(customers.places == last)
    return np.sort(np.append(whole, some[watched(len(some), most - len(whole))]))


def watched_in(split: Split, most: int) -> tuple[Positions, Positions]:
    """Of the training and of the validation rows. All folds of a run watch the same rows."""
    if split.fold is None:
        return watched_among(split.train, most), watched_among(split.validation, most)
    numbers = split.fold.numbers
    is_watched = as_bits(watched_among(split.fold.rows, most), len(numbers))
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
