"""The test at a split, which only the column's owner knows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats
from vfl.data.rows import Column, Columns
from vfl_datasets.categories import Categories
from vfl_datasets.table import plain_text


@dataclass(frozen=True)
class Rule:
    column: str
    # Numbers below it go left, and with None all numbers do.
    threshold: float | None
    # This category goes left, and all others right, new ones too.
    category: str | None
    missing_left: bool

    def goes_left(self, column: Column) -> NDArray[np.bool_]:
        if isinstance(column, Categories):
            known = [] if self.category is None else [self.category]
            left, right = 0, 1
            sides = column.recode(known, other=right, missing=left if self.missing_left else right)
            return np.asarray(sides == left)
        below = column < (np.inf if self.threshold is None else self.threshold)
        return np.asarray(below | np.isnan(column)) if self.missing_left else below


class RuleSet:
    """Applies many rules to a few rows at once. Each rule is a range of numbers that go left."""

    def __init__(self, rules: list[Rule]) -> None:
        # By column, the categories that any rule names, each with the number that stands for it.
        self._known: dict[str, dict[str, int]] = {rule.column: {} for rule in rules}
        for rule in rules:
            if rule.category is not None:
                known = self._known[rule.column]
                known.setdefault(plain_text(rule.category), len(known))
        ranges = [self._range(rule) for rule in rules]
        places = {name: at for at, name in enumerate(self._known)}
        self._columns = np.array([places[rule.column] for rule in rules], np.intp)
        self._low, self._high = np.array(ranges, np.float64).reshape(-1, 2).T[:, :, None].copy()
        self._missing_left = np.array([rule.missing_left for rule in rules], bool)[:, None]

    def _range(self, rule: Rule) -> tuple[float, float]:
        known = self._known[rule.column]
        if rule.category is not None:
            number = known[plain_text(rule.category)]
            return number, number + 1
        if known:
            # It only sets a category's gaps apart.
            return 0, 0
        return -np.inf, np.inf if rule.threshold is None else rule.threshold

    def as_numbers(self, columns: Columns, rows: int) -> Floats:
        """Of the shape (columns, rows), with NaN for a missing value."""
        numbers = np.empty((len(self._known), rows))
        for at, (name, known) in enumerate(self._known.items()):
            column = columns[name]
            if isinstance(column, Categories):
                # Infinity is in no range, so other categories go right.
                positions = [known.get(each, np.inf) for each in column.names]
                numbers[at] = np.array([*positions, np.nan])[column.codes]
            else:
                numbers[at] = column
        return numbers

    def sides(self, numbers: Floats) -> Bits:
        """Which rows go left, in the shape (rules, rows)."""
        values = numbers[self._columns]
        within = (values >= self._low) & (values < self._high)
        return np.asarray(within | (np.isnan(values) & self._missing_left))
