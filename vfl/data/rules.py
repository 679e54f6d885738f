"""The test at a split, which only the column's owner knows, and its result for rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats
from vfl.data.rows import Column, Columns, Rows
from vfl.engine.base import Held
from vfl_datasets.categories import Categories
from vfl_datasets.table import plain_text

# Up to here, a call for each rule would take longer than the comparisons do.
_FEW_ROWS = 1024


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


def _apply(columns: Columns, rules: list[Rule], rows: slice) -> NDArray[np.uint8]:
    return np.stack([np.packbits(rule.goes_left(columns[rule.column][rows])) for rule in rules])


class RuleSet:
    """Many rules. For a few rows they are applied all at once, each as a range that goes left."""

    def __init__(self, rules: list[Rule]) -> None:
        self._rules, self._of_column = rules, defaultdict[str, list[int]](list)
        for number, rule in enumerate(rules):
            self._of_column[rule.column].append(number)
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

    def _as_numbers(self, columns: Columns, rows: int) -> Floats:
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

    def sides(self, rows: Rows, runs: list[slice]) -> Iterator[Bits]:
        """For one run of the rows after another, which go left, in the shape (rules, rows)."""
        return (self._all_at_once if len(rows) <= _FEW_ROWS else self._one_by_one)(rows, runs)

    def _all_at_once(self, rows: Rows, runs: list[slice]) -> Iterator[Bits]:
        numbers = self._as_numbers(rows.fetch(list(self._known)), len(rows))
        for run in runs:
            values = numbers[self._columns, run]
            within = (values >= self._low) & (values < self._high)
            yield within | (np.isnan(values) & self._missing_left)

    def _one_by_one(self, rows: Rows, runs: list[slice]) -> Iterator[Bits]:
        """At the engine, with a task for each bundle of columns."""
        engine, bundles = rows.engine, rows.bundles(list(self._of_column))
        held: list[Held[Columns]] = [rows.submit(dict, names) for names in bundles]
        numbers = [[at for name in names for at in self._of_column[name]] for names in bundles]
        for run in runs:
            sides = np.empty((len(self._rules), run.stop - run.start), bool)
            tasks = (
                engine.submit(_apply, columns, [self._rules[at] for at in own], run)
                for columns, own in zip(held, numbers, strict=True)
            )
            for own, packed in zip(numbers, engine.stream(tasks), strict=True):
                sides[own] = np.unpackbits(packed, axis=1, count=sides.shape[1])
            yield sides
