"""A party's part of a linear model."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from pydantic import PositiveInt

from vfl.arrays import Floats, Integers
from vfl.data.rows import Rows, is_category
from vfl.data.target import objective_of
from vfl.linear.features import Feature, Precision
from vfl.linear.matrix import constant_score, score_rows, weigh_by_group
from vfl.model.parts import Model, ModelPart

Weights = TypeVar("Weights", bound="HostWeights")


class HostWeights(Model):
    features: list[Feature]
    # One for each feature. With several classes, those of one class follow those of another.
    weights: list[float]
    outputs: PositiveInt = 1
    precision: Precision

    @property
    def unit(self) -> int:
        """The scores are integers over this."""
        return 1 << self.precision.score_bits

    def by_output(self: Weights) -> list[Weights]:
        if self.outputs == 1:
            return [self]
        rows = np.reshape(self.weights, (self.outputs, len(self.weights) // self.outputs)).tolist()
        return [self.model_copy(update={"weights": own, "outputs": 1}) for own in rows]

    def fingerprints(self) -> list[str]:
        return [single.fingerprint() for single in self.by_output()]

    def _has_own_columns(self, part: ModelPart) -> bool:
        return all(
            each.column in part.columns
            and (
                is_category(part.columns[each.column]) == (each.category is not None)
                or each.marks_gaps_in_numbers(part.columns)
            )
            and each.deviation > 0
            for each in self.features
        )

    def fits(self, part: ModelPart) -> bool:
        return self._has_own_columns(part) and len(self.weights) == self.outputs * len(
            self.features
        )

    def scores(self, rows: Rows) -> Integers:
        """This party's part of each row's score in fixed point, for one output after another."""
        weights = (np.array(each.weights) for each in self.by_output())
        return np.concatenate([score_rows(rows, self.features, w, self.precision) for w in weights])

    def parts(self, rows: Rows, groups: Mapping[str, int], scores: Integers) -> Floats:
        """Weight × centred value, summed over each group of columns, in the scores' fixed point.

        It is for a model of one output.

        Groups that hold every column share the rounding of the `scores`, and add up to them.
        """
        parts = weigh_by_group(rows, self.features, np.array(self.weights), groups, self.precision)
        if all(feature.column in groups for feature in self.features):
            sizes = np.abs(parts)
            shares = np.divide(sizes, sizes.sum(axis=0), out=sizes, where=sizes > 0)
            parts += shares * (scores - parts.sum(axis=0))
        return parts

    def importance(self) -> dict[str, float]:
        sizes: dict[str, float] = {}
        for each in self.by_output():
            for feature, weight in zip(self.features, each.weights, strict=False):
                sizes[feature.column] = sizes.get(feature.column, 0) + abs(weight) / self.outputs
        return sizes

    def used_columns(self) -> set[str]:
        return {name for name, size in self.importance().items() if size}


class GuestWeights(HostWeights):
    """The last weight of each output is its intercept."""

    # They turn the parties' summed score into the margin.
    slope: float
    shift: float

    def fits(self, part: ModelPart) -> bool:
        assert part.target is not None
        return (
            self._has_own_columns(part)
            and self.outputs == objective_of(part.target).outputs
            and len(self.weights) == self.outputs * (len(self.features) + 1)
        )

    @property
    def intercept(self) -> int:
        """The score of a row whose columns are all at their means."""
        return constant_score(self.weights[-1], self.precision)

    def margins(self, summed_scores: Integers) -> Floats:
        by_row = np.ascontiguousarray(summed_scores.reshape(self.outputs, -1).T)
        return self.slope * (by_row / self.unit) + self.shift
