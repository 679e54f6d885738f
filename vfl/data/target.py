"""What the guest's label column means."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from vfl.arrays import Floats
from vfl.errors import listing
from vfl.objectives import OBJECTIVES, Objective
from vfl_datasets.categories import Categories, canonical, read_categories
from vfl_datasets.errors import DataError, quote
from vfl_datasets.labels import positive_word
from vfl_datasets.measures import read_numbers
from vfl_datasets.scale import Warn
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import Table, plain_text


def _rank(name: str) -> tuple[bool, float, str]:
    try:
        return False, float(name), name
    except ValueError:
        return True, 0, name


def _show(names: list[str]) -> str:
    return listing([quote(name) for name in names], 10)


def _require_all(table: Table, column: str, missing: NDArray[np.bool_]) -> None:
    if missing.any():
        more = f", as in {missing.sum() - 1} more rows" if missing.sum() > 1 else ""
        raise table.lacks(int(missing.argmax()), column, f"the label is missing{more}")


def _read_classes(table: Table, column: str, known: list[str]) -> Categories:
    spellings = Spellings.of(known) if known else None
    found = read_categories(table, column, spellings, none_is_a_name=True)
    _require_all(table, column, found.codes < 0)
    return found


def _class_named(label: str, classes: list[str]) -> str | None:
    name = canonical(plain_text(label))
    return Spellings.of(classes).match([name]).get(name)


def _positive_by_rule(classes: list[str]) -> str | None:
    """Of two numbers the larger, and else what the words say."""
    return positive_word(*classes) if any(_rank(name)[0] for name in classes) else classes[1]


class Target(BaseModel, frozen=True):
    objective: str
    # Empty if the labels are numbers. With two classes, the positive one is the second.
    classes: list[str] = []
    # The column that is added to the margin.
    offset: str | None = None
    # The decimal marks that training showed for the `label`, the `weight` and the `offset`.
    decimals: dict[str, str] = {}

    @classmethod
    def fit(
        cls,
        table: Table,
        column: str,
        objective: type[Objective],
        positive: str | None,
        earlier: Target | None = None,
        pinned: Callable[[list[str]], str | None] = lambda _: None,
    ) -> Target:
        """An objective without classes takes numbers.

        The classes of an `earlier` model stay, though the file lacks some. `pinned` picks the
        positive class of a run that resumes.
        """
        if not objective.most_classes:
            return cls(objective=objective.name)
        known = [] if earlier is None else earlier.classes
        found, place = _read_classes(table, column, known), f"{table.source}, column {column!r}"
        classes = sorted(found.names, key=_rank)
        if set(classes) < set(known):
            classes = sorted(known, key=_rank)
        if len(classes) < 2:
            raise DataError(
                f"{place}: every label is {_show(classes)}. Training needs two classes."
            )
        if len(classes) > objective.most_classes:
            rarest = int(found.counts().argmin())
            row = table.row_number(int(np.argmax(found.codes == rarest)))
            raise DataError(
                f"{place} has {len(classes)} labels, too many for the objective "
                f"{objective.name}: {_show(classes)}. The rarest, {quote(found.names[rarest])}, is "
                f"in row {row}. Mend the labels, or choose another `params.objective`."
            )
        if objective.has_odds:
            if positive is None:
                chosen = pinned(classes)
                if chosen not in classes:
                    chosen = _positive_by_rule(classes)
                if chosen is None and set(classes) == set(known):
                    chosen = known[1]
                if chosen is None:
                    raise DataError(
                        f"{place} has {_show(classes)}, and nothing says which of them is "
                        "positive. Name the one to predict, such as the bad outcome, with the "
                        "guest's `positive_label`."
                    )
            elif (chosen := _class_named(positive, classes)) is None:
                raise DataError(
                    f"`positive_label` is {positive!r}, but {place} has {_show(classes)}."
                )
            classes.sort(key=lambda name: name == chosen)
        return cls(objective=objective.name, classes=classes)

    def read(self, table: Table, column: str, warn: Warn = lambda _: None) -> Floats:
        """Class numbers, or the targets themselves."""
        if not self.classes:
            values = read_numbers(table, column, "Mend the cell.", warn).values
            _require_all(table, column, np.isnan(values))
            if objective_of(self).takes_counts and (values < 0).any():
                problem = "a count cannot be negative. Mend it, or use the objective regression."
                raise table.error(int(np.argmax(values < 0)), column, problem)
            return values
        found = _read_classes(table, column, self.classes)
        codes = found.recode(self.classes, other=-1, missing=-1)
        if (codes < 0).any():
            row = int(np.argmax(codes < 0))
            unknown = quote(found.names[found.codes[row]])
            problem = (
                f"the label {unknown} is not one of {_show(self.classes)}. Spell it as in training."
            )
            raise table.error(row, column, problem)
        return codes.astype(np.float64)


def objective_of(target: Target) -> Objective:
    return OBJECTIVES[target.objective](target.classes)
