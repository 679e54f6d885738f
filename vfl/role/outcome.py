"""What a role has when training ends."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from vfl.arrays import Floats
from vfl.model.parts import Model
from vfl.model.scorecard import Card, Ranges
from vfl.role.exposure import Figures


@dataclass(frozen=True)
class Outcome:
    model: Model
    # By this party's own column names, in the measure that its protocol declares.
    importance: dict[str, float]
    # By host, how well it could rank the guest's labels. At a host, by column, how well the guest
    # could estimate it. None is a figure that could not be measured.
    exposure: Figures = field(default_factory=dict, kw_only=True)
    # What lies behind those figures, for an attack on all folds together. It has a row for each
    # watched training row. At the guest it is by host, and a host has it under its own name.
    evidence: dict[str, NDArray[Any]] = field(default_factory=dict, kw_only=True)
    # Further entries of the report.
    details: dict[str, Any] = field(default_factory=dict, kw_only=True)
    # This party's side of a table of points, if the job asks for one and the model has one.
    card: Card | Ranges | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class GuestOutcome(Outcome):
    # Scores, with a column for each class where there are more than two.
    train: Floats
    validation: Floats
    # Points come from these, since a score near 1 has lost their digits.
    validation_margins: Floats
