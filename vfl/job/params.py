"""The `params` of each family of models."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from vfl.job.section import Section

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(gt=0, le=1)]


class LogisticParams(Section):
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
    def objective(self) -> Literal["binary"]:
        return "binary"


class Goss(Section):
    top_rate: Share = 0.2
    other_rate: Share = 0.1

    @model_validator(mode="after")
    def _fit(self) -> "Goss":
        if self.top_rate + self.other_rate > 1:
            raise ValueError("top_rate and other_rate must add up to at most 1.")
        return self


class TreeParams(Section):
    objective: Literal["binary", "multiclass", "regression"] = "binary"
    n_estimators: Count = 30
    max_depth: Annotated[int, Field(ge=1, le=16)] = 4
    learning_rate: Annotated[float, Field(gt=0, le=2)] = 0.3
    max_bin: Annotated[int, Field(ge=2, le=1024)] = 32
    reg_lambda: NotNegative = 1.0
    gamma: NotNegative = 0.0
    min_child_weight: NotNegative = 1.0
    subsample: Share = 1.0
    colsample_bytree: Share = 1.0
    early_stopping_rounds: Count | None = None
    goss: Goss | None = None
    guest_only_trees: Annotated[int, Field(ge=0)] = 1

    @field_validator("goss", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {"true": {}, "false": None}.get(str(value).lower(), value)

    @model_validator(mode="after")
    def _one_sampler(self) -> "TreeParams":
        if self.goss and self.subsample < 1:
            raise ValueError("goss and subsample both sample rows. Keep one of them.")
        return self

    @property
    def rounds(self) -> int:
        return self.n_estimators
