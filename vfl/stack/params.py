"""The `params` of StackBoost."""

import math
from typing import Annotated, Any

from pydantic import Field

from vfl.trees.params import BoostingParams


class StackParams(BoostingParams):
    round_name = "stage"

    stages: Annotated[int, Field(ge=1, le=4)] | None = None

    @property
    def rounds(self) -> int:
        return self.stages or (2 if self.finds_interactions else 1)

    @property
    def draws_rows(self) -> bool:
        """A host's samples are of customers, so it needs no order of the guest's."""
        return False

    @property
    def finds_interactions(self) -> bool:
        """Whether a later stage may have a multiplier."""
        return not (self.is_additive or self.objective_type.has_output_per_class)

    @property
    def first_trees(self) -> int:
        """Those that the guest grows before the first stage.

        With many more, a host's score mostly undoes the guest's stand-ins for the host's columns,
        and is then of less use to the guest's later trees.
        """
        return math.ceil(self.n_estimators / 15)

    @property
    def trees_of_a_stage(self) -> int:
        """The most that a party adds, for each output."""
        return max(1, self.n_estimators // self.rounds)

    def agreed(self) -> dict[str, Any]:
        return super().agreed() | {"stages": self.rounds}
