"""What roles take and return."""

from dataclasses import dataclass, field
from typing import Any

from vfl.party.rows import Floats, Rows


@dataclass
class Outcome:
    # This party's share of the model, in JSON's types.
    model: dict[str, Any]
    # By this party's own column names: shares of all gain, or sizes of standardised weights.
    importance: dict[str, float]
    # The guest's alone: scores, a column for each class where there are more than two.
    train: Floats | None = None
    validation: Floats | None = None
    # Further entries of the report.
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class Split:
    """Aligned rows: the same customers in the same order at every party."""

    train: Rows
    validation: Rows
