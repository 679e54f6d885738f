"""The `params` of the trees."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from vfl.job.params import Count, NotNegative, Params, Proportion
from vfl.job.section import Section, true_for_defaults


class Goss(Section):
    """Gradient-based one-side sampling. The two rates add up to at most 1."""

    top_rate: Proportion = 0.2
    """The share of the rows that are kept for having the largest gradients."""
    other_rate: Proportion = 0.1
    """The share of all rows that are drawn from the others."""

    @model_validator(mode="after")
    def _fit(self) -> "Goss":
        if self.top_rate + self.other_rate > 1:
            raise ValueError("top_rate and other_rate must add up to at most 1.")
        return self


class BoostingParams(Params):
    """The keys that any boosted trees have, with the meanings of XGBoost."""

    drafted = ("objective", "n_estimators", "max_depth", "learning_rate")
    restraint = "lower `params.max_depth` or `params.n_estimators`"

    n_estimators: Count = 30
    """The number of boosting rounds."""
    max_depth: Annotated[int, Field(ge=1, le=16)] = 4
    """The greatest depth of a tree."""
    learning_rate: Annotated[float, Field(gt=0, le=2)] = 0.3
    """Scales each tree's leaves."""
    max_bin: Annotated[int, Field(ge=2, le=1024)] = 32
    """The most bins for a column."""
    reg_lambda: NotNegative = 1.0
    """The L2 penalty on the leaves."""
    gamma: NotNegative = 0.0
    """The least gain for which a node is split."""
    min_child_weight: NotNegative = 1.0
    """The least sum of hessians in a child."""
    subsample: Proportion = 1.0
    """The share of the rows that a tree sees."""
    colsample_bytree: Proportion = 1.0
    """The share of the columns that a tree sees. Each party samples its own."""
    early_stopping_rounds: Count | None = None
    """Stops after so many rounds without a better validation loss. The model keeps the best round.
    """

    @property
    def rounds(self) -> int:
        return self.n_estimators

    @property
    def draws_rows(self) -> bool:
        return self.subsample < 1

    @property
    def stops_on_validation(self) -> bool:
        return self.early_stopping_rounds is not None

    @property
    def is_additive(self) -> bool:
        return self.max_depth == 1

    def why_not_monotone(self) -> str | None:
        if self.objective_type.has_output_per_class:
            return (
                "the scores of several classes add up to 1, so they cannot all rise. Remove it, or "
                "train on two classes."
            )
        return None


class TreeParams(BoostingParams):
    """The further keys of SecureBoost and VF²Boost."""

    goss: Annotated[Goss | None, BeforeValidator(true_for_defaults)] = None
    """Has each tree see the rows with the largest gradients and a sample of the others, in place of
    `subsample`. `true` takes the default rates.
    """
    guest_only_trees: Annotated[int, Field(ge=0)] = 1
    """The rounds at the start that use the guest's columns alone, since the first trees show the
    labels most.
    """
    partitions: Literal["shown", "hidden"] = "hidden"
    """With `hidden`, no host is sent the rows of other parties' nodes. `shown` is the protocol as
    it was published, which shows hosts the labels.
    """

    @model_validator(mode="after")
    def _one_sampler(self) -> "TreeParams":
        if self.goss and self.subsample < 1:
            raise ValueError("goss and subsample both sample rows. Keep one of them.")
        return self

    @property
    def draws_rows(self) -> bool:
        return self.goss is not None or super().draws_rows

    def label_leak(self) -> str | None:
        if self.goss and self.partitions == "shown":
            return (
                "unless `params.partitions` is hidden, the rows that `params.goss` picks show "
                "hosts the labels."
            )
        return None
