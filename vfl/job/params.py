"""What the `params` of every family of models have in common."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

from pydantic import Field

from vfl.job.section import Section
from vfl.objectives import OBJECTIVES, Binary, Objective, ObjectiveName

Count = Annotated[int, Field(ge=1, le=1_000_000)]
# Within these, no product or square of such numbers overflows or vanishes.
Positive = Annotated[float, Field(ge=1e-30, le=1e30)]
NotNegative = Annotated[float, Field(ge=0, le=1e30)]
Proportion = Annotated[float, Field(ge=1e-6, le=1)]


class Params(Section):
    """The keys that every protocol has."""

    # The keys that `vfl init` writes out.
    drafted: ClassVar[tuple[str, ...]]
    # What to do about a model that has learnt noise.
    restraint: ClassVar[str]
    # What people are told that one of the `rounds` is.
    round_name: ClassVar[str] = "round"

    objective: ObjectiveName = Binary.name
    """What the score is: the chance of the positive class, an amount, a count, or a chance for each
    class. XGBoost's names, such as `binary:logistic`, work too. `hetero_lr` trains only `binary`
    and `regression`.
    """
    scale_pos_weight: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0
    """With two classes, a further weight of the positive rows. Scores and points are corrected back
    to the true rate.
    """

    @classmethod
    def can_train(cls, objective: type[Objective]) -> bool:
        return True

    @property
    def objective_type(self) -> type[Objective]:
        return OBJECTIVES[self.objective]

    @property
    @abstractmethod
    def rounds(self) -> int: ...

    @property
    @abstractmethod
    def draws_rows(self) -> bool:
        """Whether hosts must have the rows in the order of the guest's ids, to draw from them."""

    @property
    def is_open_ended(self) -> bool:
        """Whether training goes on until it has converged, so that `rounds` is only a cap."""
        return False

    @property
    def stops_on_validation(self) -> bool:
        return False

    @property
    def is_additive(self) -> bool:
        """Whether the margin is a sum of one band of each column, and so a table of points."""
        return False

    def agreed(self) -> dict[str, Any]:
        """Every key, at its default too, so that no new default can change a run that resumes."""
        return self.model_dump(exclude={"scale_pos_weight"})

    def private(self) -> dict[str, Any]:
        """Values of the guest's that `agreed` may hide, but that must not change within a run.

        People set `scale_pos_weight` from the rate of positives, which is no host's business.
        """
        return {"scale_pos_weight": None if self.scale_pos_weight == 1 else self.scale_pos_weight}

    def why_not(self, has_offset: bool) -> str | None:
        """Why the protocol cannot train this objective, and the cure."""
        return None

    def leak_of_folds(self) -> str | None:
        """Why `cv` with these values needs `accept_label_leakage`."""
        return None

    def label_leak(self) -> str | None:
        """Why these values need `accept_label_leakage`, whatever the data."""
        return None

    def why_not_monotone(self) -> str | None:
        """Why these values allow no `monotone` constraints, and the cure."""
        return "only trees take constraints. Remove it, or choose a `protocol` of trees."
