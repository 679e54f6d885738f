"""The `params` of the linear models."""

from typing import Annotated, Literal

from pydantic import Field

from vfl.job.params import Count, NotNegative, Params, Positive
from vfl.model.objectives import Binary


class LinearParams(Params):
    drafted = ("epochs", "l2")
    restraint = "raise `params.l2`"

    optimizer: Literal["newton", "sgd", "adam"] = "newton"
    epochs: Count = 30
    l2: NotNegative = 1.0
    tol: NotNegative = 0.0
    learning_rate: Positive | None = None
    batch_size: Annotated[int, Field(ge=1)] | None = None

    @property
    def rounds(self) -> int:
        return self.epochs

    @property
    def objective(self) -> str:
        return Binary.name
