"""The `params` of StackBoost."""

import math
from typing import Annotated, Any

from pydantic import Field

from vfl.trees.params import BoostingParams


class StackParams(BoostingParams):
    """StackBoost trains in stages, in each of which every party adds trees of its own.

    - The guest first grows a fifteenth of `n_estimators` alone, rounded up. In a stage, each party
      then adds at most `n_estimators // stages` trees, and that limit is at least one.
    - With `subsample`, the rows on which a host's splits are chosen are drawn once a stage. Its
      leaves take all rows.
    - With `early_stopping_rounds`, the model goes back to the best round at the end of a stage. A
      stage that brings no better round is dropped.
    - A host gets a tree only with 32 customers on each side of a split, and a signal beyond chance.
      On under a few hundred rows, that costs accuracy.
    - The same data and job give the same scores. Any change of a party's values or of `params`
      draws new noise, so scores move a little even where the change itself does not matter.
    """

    round_name = "stage"

    stages: Annotated[int, Field(ge=1, le=4)] | None = None
    """The number of scores that a host tells for a row. More stages find more interactions across
    parties, and show more of a host's columns. The default is 2, or 1 with several classes or
    `max_depth: 1`.
    """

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
