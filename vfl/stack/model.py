"""A party's part of a StackBoost model. Each has its own trees, and the guest stacks the hosts'."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveFloat

from vfl.arrays import Floats
from vfl.data.rows import is_category
from vfl.data.target import objective_of
from vfl.model.parts import Model, ModelPart, Stored
from vfl.stack.terms import LEVELS
from vfl.trees.model import GuestTrees, reads_own_column

Level = Annotated[int, Field(ge=0, lt=LEVELS)]


class Score(Stored):
    """A host's trees of one stage. Their sum, rounded to a level, is all that it tells."""

    # Each is rounded by itself. Stumps have a part for each column, so that their bands add up.
    parts: list[GuestTrees]
    step: PositiveFloat
    # The level of zero.
    centre: Level


class HostScores(Model):
    scores: list[Score]

    def _parts(self) -> list[GuestTrees]:
        return [part for score in self.scores for part in score.parts]

    def fits(self, part: ModelPart) -> bool:
        return all(
            len(each.base_margins) == 1
            and len(each.own_splits()) == each.count_splits()
            and all(reads_own_column(split.rule, part) for split in each.own_splits())
            and each.why_no_reasons() is None
            for each in self._parts()
        )

    def used_columns(self) -> set[str]:
        return {column for part in self._parts() for column in part.used_columns()}

    def gain_shares(self) -> dict[str, float]:
        splits = [split for part in self._parts() for split in part.own_splits()]
        total, shares = sum(split.gain for split in splits), dict[str, float]()
        for split in splits if total else ():
            shares[split.rule.column] = shares.get(split.rule.column, 0) + split.gain / total
        return shares


class Multiplier(Stored):
    """A number of the guest's, standardised and clipped."""

    # Without one, the number is the margin of the guest's first trees.
    column: str | None
    # In a column of categories, the number is 1 for this one, and else 0. With None it marks gaps.
    category: str | None = None
    centre: float
    spread: PositiveFloat


class Term(Stored):
    """A host's score adds weight · multiplier · (level − centre) to a margin."""

    party: str
    output: NonNegativeInt
    weight: float
    centre: Level
    multiplier: Multiplier | None
    # The host's trees in it, and whether those are stumps.
    trees: NonNegativeInt
    is_additive: bool
    # The rounds of the guest's own trees before it.
    after: NonNegativeInt
    # Twice what it took off the loss, as for a split.
    gain: float

    def scores_at(self, levels: NDArray[np.uint8]) -> Floats:
        """Without the multiplier."""
        return self.weight * (levels - float(self.centre))


class StackedTrees(GuestTrees):
    """A `HostSplit` is the guest's own cut through one of that host's scores.

    Its number is 64 times the score's place among the host's, plus the lowest level on the right.
    """

    terms: list[Term] = Field(default_factory=list)
    stages: NonNegativeInt = 0
    # The rounds that were grown before the first stage.
    first_rounds: NonNegativeInt = 0

    def terms_of(self, host: str) -> list[Term]:
        """In the order of that host's scores."""
        return [term for term in self.terms if term.party == host]

    def first_trees(self) -> GuestTrees:
        trees = self.trees[: self.first_rounds * len(self.base_margins)]
        return GuestTrees(base_margins=self.base_margins, trees=trees)

    @property
    def adds_up(self) -> bool:
        """Whether it is a table of points."""
        return (
            self.is_additive
            and len(self.own_splits()) == self.count_splits()
            and all(term.is_additive for term in self.terms)
        )

    def _multipliers(self) -> list[Multiplier]:
        return [term.multiplier for term in self.terms if term.multiplier]

    def used_columns(self) -> set[str]:
        return super().used_columns() | {each.column for each in self._multipliers() if each.column}

    def fits(self, part: ModelPart) -> bool:
        assert part.target is not None
        own, hosts, first = self.own_splits(), part.parties[1:], self.first_trees()
        cuts = {host: np.array([each.split for each in self.host_splits(host)]) for host in hosts}
        return (
            len(self.base_margins) == objective_of(part.target).outputs
            and len(self.trees) % len(self.base_margins) == 0
            and self.first_rounds <= self.rounds
            and all(reads_own_column(split.rule, part) for split in own)
            and len(own) + sum(map(len, cuts.values())) == self.count_splits()
            and all(np.all(cuts[host] < LEVELS * len(self.terms_of(host))) for host in hosts)
            and all(t.party in hosts and t.output < len(self.base_margins) for t in self.terms)
            and len(first.own_splits()) == first.count_splits()
            and all(
                each.column in part.columns
                and (each.category is None or is_category(part.columns[each.column]))
                for each in self._multipliers()
                if each.column is not None
            )
        )
