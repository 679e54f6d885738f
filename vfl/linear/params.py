"""The `params` of the linear models."""

from typing import Annotated, Any, Literal

from pydantic import Field

from vfl.job.params import Count, NotNegative, Params, Positive
from vfl.objectives import Objective

# Training that has not converged after so many epochs fails.
MOST_EPOCHS = 1000
# A search may need so many to get near the optimum. Fewer `epochs` are taken in fixed steps.
LEAST_EPOCHS_TO_SEARCH = 30


class LinearParams(Params):
    """The keys of the linear models.

    By default the parties search for each step, until the model has converged. With `optimizer`,
    `learning_rate`, `batch_size` or under 30 `epochs`, they take fixed steps instead.
    """

    drafted = ("objective", "l2")
    restraint = "raise `params.l2`"

    optimizer: Literal["newton", "sgd", "adam"] = "newton"
    """How the steps are taken."""
    epochs: Count | None = None
    """The number of passes over the rows. Without it, training goes on until it has converged, and
    fails after 1,000.
    """
    l1: NotNegative = 0.0
    """The strength of the L1 penalty, on the scale of `l2`. It gives exact zeros."""
    l2: NotNegative = 1.0
    """The strength of the L2 penalty, which is scikit-learn's 1/C."""
    tol: NotNegative = 0.0
    """Stops once the loss has changed by less than this in two epochs in a row."""
    learning_rate: Positive | None = None
    """The size of a fixed step. By default it is 1 for `newton`, and else 0.1."""
    batch_size: Annotated[int, Field(ge=1)] | None = None
    """The rows in each step, by default all. Rows that are left over join the other batches."""

    @property
    def rounds(self) -> int:
        return self.epochs or MOST_EPOCHS

    @property
    def is_open_ended(self) -> bool:
        return self.epochs is None

    @property
    def usual_epochs(self) -> int:
        """For planning. A loss that is unevenly curved takes more."""
        return self.epochs or (60 if self.objective_type.is_unevenly_curved else 30)

    @property
    def keys_of_fixed_steps(self) -> list[str]:
        """Those that are set and prescribe the steps. Without any, the parties search for them."""
        keys = ["epochs"] if self.epochs and self.epochs < LEAST_EPOCHS_TO_SEARCH else []
        keys += ["optimizer", "learning_rate", "batch_size"]
        return [key for key in keys if getattr(self, key) != type(self).model_fields[key].default]

    @property
    def draws_rows(self) -> bool:
        return self.batch_size is not None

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

    def why_not(self, has_offset: bool) -> str | None:
        if not self.can_train(self.objective_type):
            return (
                f"hetero_lr cannot train the objective {self.objective}. It computes the residuals "
                "under encryption, which can add but has no exponential function. Use `protocol: "
                "vflwc`, or trees."
            )
        if has_offset and self.objective_type.has_odds:
            return (
                "hetero_lr fits a binary model by least squares and then rescales it, which an "
                "`offset` would not survive. Use `protocol: vflwc`, or trees."
            )
        return None
