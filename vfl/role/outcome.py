"""What a role has when training ends."""

from dataclasses import dataclass
from typing import Any

from vfl.data.rows import Floats
from vfl.model.shares import Model


@dataclass(frozen=True)
class Outcome:
    model: Model
    # By this party's own column names, in the measure that its protocol declares.
    importance: dict[str, float]


@dataclass(frozen=True)
class GuestOutcome(Outcome):
    # Scores, with a column for each class where there are more than two.
    train: Floats
    validation: Floats
    # Further entries of the report.
    details: dict[str, Any]
