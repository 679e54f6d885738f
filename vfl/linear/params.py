"""The `params` of the linear models."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from vfl.job.params import Count, NotNegative, Params, Positive
from vfl.objectives import Objective

# A loss that is unevenly curved takes more epochs.
_EPOCHS_IF_UNEVEN = 60


class LinearParams(Params):
    drafted = ("objective", "epochs", "l2")
    restraint = "raise `params.l2`"

    optimizer: Literal["newton", "sgd", "adam"] = "newton"
    epochs: Count = 30
    l1: NotNegative = 0.0
    l2: NotNegative = 1.0
    tol: NotNegative = 0.0
    learning_rate: Positive | None = None
    batch_size: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _epochs_of_the_objective(self) -> "LinearParams":
        if self.objective_type.is_unevenly_curved and "epochs" not in self.model_fields_set:
            return self.model_copy(update={"epochs": _EPOCHS_IF_UNEVEN})
        return self

    @property
    def rounds(self) -> int:
        return self.epochs

    @property
    def draws_rows(self) -> bool:
        return self.batch_size is not None

    @property
    def is_rescaled(self) -> bool:
        """Whether the guest multiplies the summed score by a factor that only it knows."""
        return not self.objective_type.has_log_margins

    def agreed(self) -> dict[str, Any]:
        """A host that knew `l1` could tell the targets' scale from its own penalty."""
        agreed = super().agreed()
        if self.l1 and not self.objective_type.most_classes:
            agreed["l1"] = "above 0"
        return agreed

    def private(self) -> dict[str, Any]:
        return super().private() | {"l1": self.l1}

    def leak_of_folds(self) -> str | None:
        if self.batch_size is not None:
            return (
                "with `cv`, each fold has other batches, so `params.batch_size` gives a host ever "
                "new equations for the labels."
            )
        return None


class HeteroLrParams(LinearParams):
    @classmethod
    def can_train(cls, objective: type[Objective]) -> bool:
        return objective.has_quadratic_form

    @property
    def is_rescaled(self) -> bool:
        return True

    def why_not(self, has_offset: bool) -> str | None:
        if not self.can_train(self.objective_type):
            return (
                f"hetero_lr cannot train the objective {self.objective}. It computes the residuals "
                "under encryption, which can add but has no exponential function. Use `protocol: "
                "vflwc`, or trees."
            )
        if has_offset and self.objective_type.has_odds:
            return (
                "hetero_lr rescales a binary model's scores after training, which an `offset` "
                "would not survive. Use `protocol: vflwc`, or trees."
            )
        return None
