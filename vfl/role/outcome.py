"""What a role has when training ends."""

from dataclasses import dataclass, field

from vfl.arrays import Floats
from vfl.exposure.evidence import Measured
from vfl.model.parts import Model
from vfl.model.scorecard import Card
from vfl.results import ModelDetails, Range


@dataclass(frozen=True)
class Outcome:
    model: Model
    # By this party's own column names, in the measure that its protocol declares.
    importance: dict[str, float]
    exposure: Measured = field(default_factory=Measured, kw_only=True)
    details: ModelDetails = field(default_factory=ModelDetails, kw_only=True)
    # This party's side of a table of points, if the job asks for one and the model has one.
    card: Card | list[Range] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class GuestOutcome(Outcome):
    # Scores, with a column for each class where there are more than two.
    train: Floats
    validation: Floats
    # Points come from these, since a score near 1 has lost their digits.
    validation_margins: Floats
