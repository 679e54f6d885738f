"""Points: the log-odds against the positive class, on the scale that a job gives."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from vfl.arrays import Floats
from vfl.job.schema import Scorecard

Margins = TypeVar("Margins", float, Floats)


def points_for(scale: Scorecard, change: Margins) -> Margins:
    """What a change of the margin does to the points."""
    return 0.0 - scale.pdo / math.log(2) * change


def points_of(scale: Scorecard, margins: Margins) -> Margins:
    return scale.points + points_for(scale, margins + math.log(scale.odds))


class Counted(NamedTuple):
    """Some of the training rows. A figure is None where the guest cannot know it."""

    rows: int | None = None
    # The share of positives, by weight. Rows without any weight have none.
    bad_rate: float | None = None


class Band(NamedTuple):
    party: str
    column: str
    # The values that it holds, or for a host's column its number.
    band: str | int
    margin: float
    counted: Counted = Counted()


@dataclass(frozen=True)
class Card:
    """An additive model at the guest. A row's margin is the base plus one band of each column."""

    base: float
    bands: list[Band]
    counted: Counted
