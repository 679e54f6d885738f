"""The test at a split, which only the column's owner knows, and its result for rows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import SerializerFunctionWrapHandler, model_serializer

from vfl.arrays import Bits, Floats
from vfl.data.rows import Column, Columns, Rows, gaps_in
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
    # Training saw no gap in the column, so one takes neither side, and goes both ways.
    is_gap_neutral: bool = False

    @model_serializer(mode="wrap")
    def _without_default(self, usual: SerializerFunctionWrapHandler) -> Any:
        fields = usual(self)
        if not self.is_gap_neutral:
            del fields["is_gap_neutral"]
        return fields

    def goes_left(self, column: Column) -> NDArray[np.bool_]:
        if isinstance(column, Categories):
            known = [] if self.category is None else [self.category]
            left, right = 0, 1
            sides = column.recode(known, other=right, missing=left if self.missing_left else right)
            return np.asarray(sides == left)
        below = column < (np.inf if self.threshold is None else self.threshold)
        return np.asarray(below | np.isnan(column)) if self.missing_left else below


class Sides(NamedTuple):
    """Which rows go left, and which have a neutral gap, unless none has. The others go right."""

    left: Bits
    gaps: Bits | None = None

    @classmethod
    def of(cls, left: Bits, gaps: Bits | None) -> "Sides":
        return cls(left, gaps if gaps is not None and gaps.any() else None)

    def take(self, rows: Any) -> "Sides":
        """Along the last axis."""
        return Sides.of(self.left[..., rows], None if self.gaps is None else self.gaps[..., rows])

    def ways(self) -> tuple[Bits, Bits]:
        """The rows that get to the left child, and those that get to the right one."""
        if self.gaps is None:
            return self.left, ~self.left
        return self.left | self.gaps, ~self.left | self.gaps

    def choose(self, left: Floats, right: Floats, share: Floats | float) -> Floats:
        """Of each row's values on the two sides. A gap takes this `share` of the left one."""
        chosen = np.where(self.left, left, right)
        if self.gaps is None:
            return chosen
        return np.where(self.gaps, share * left + (1 - share) * right, chosen)


def _find_gaps(columns: Columns) -> dict[str, Bits]:
    return {name: gaps for name, column in columns.items() if (gaps := gaps_in(column)).any()}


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
        self._neutral = defaultdict[str, list[int]](list)
        for number, rule in enumerate(rules):
            if rule.is_gap_neutral:
                self._neutral[rule.column].append(number)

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

    def gaps(self, rows: Rows) -> dict[str, Bits]:
        """Of the columns in which some row has a gap that is neutral for some rule."""
        doubtful = [name for name in self._neutral if name not in rows.complete]
        if not doubtful:
            return {}
        tasks = (rows.submit(_find_gaps, names) for names in rows.bundles(doubtful))
        return {name: gaps for part in rows.engine.stream(tasks) for name, gaps in part.items()}

    def sides(self, rows: Rows, runs: list[slice], gaps: dict[str, Bits]) -> Iterator[Sides]:
        """For one run of the rows after another, in the shape (rules, rows)."""
        lefts = (self._all_at_once if len(rows) <= _FEW_ROWS else self._one_by_one)(rows, runs)
        for run, left in zip(runs, lefts, strict=True):
            neutral = np.zeros_like(left) if gaps else None
            for name, own in gaps.items():
                assert neutral is not None
                neutral[self._neutral[name]] = own[run]
            yield Sides.of(left, neutral)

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
                for at, bits in zip(own, packed, strict=True):
                    sides[at] = np.unpackbits(bits, count=sides.shape[1]).view(bool)
            yield sides
