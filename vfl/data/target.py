"""What the guest's label column means."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from vfl.arrays import Floats
from vfl.errors import listing
from vfl.objectives import OBJECTIVES, Objective
from vfl_datasets.categories import Categories, canonical, read_categories
from vfl_datasets.errors import DataError, quote
from vfl_datasets.measures import read_numbers
from vfl_datasets.scale import Warn
from vfl_datasets.table import Table, plain_text

_YES = ("1", "true", "t", "yes", "y", "positive", "pos", "j", "evet")
_NEGATIONS = {
    *("no", "non", "not", "never", "without", "none", "didn't", "doesn't", "isn't", "wasn't"),
    *("didnt", "doesnt", "isnt", "wasnt"),
    *("nein", "nicht", "kein", "keine", "ohne", "pas", "sans", "sin", "não", "nao", "sem"),
    *("niet", "geen", "nee", "nej", "nie", "не", "нет"),
}
_NEGATING_SIGNS = ("非", "不", "未", "无", "無", "否")


def _words(label: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).replace("’", "'")
    return re.findall(r"(?:[^\W_]|')+", spaced.casefold())


def _negates(label: str, other: str) -> bool:
    words, stem = _words(label), "".join(_words(other))
    joined = "".join(words)
    # Non-accrual does not negate Current.
    is_about_other = any(word[:4] in joined for word in _words(other))
    return (
        joined in (*_NEGATIONS, *_NEGATING_SIGNS)
        or (is_about_other and not _NEGATIONS.isdisjoint(words))
        or (is_about_other and label.startswith(_NEGATING_SIGNS))
        or joined == f"{stem}free"
        or (len(stem) > 2 and any(joined.startswith(word + stem[:4]) for word in _NEGATIONS))
    )


def _positive_by_rule(first: str, second: str) -> str | None:
    """A word like yes, or the one that the other negates. None if no rule settles it."""
    for is_positive in (
        (first.lower() in _YES, second.lower() in _YES),
        (_negates(second, first), _negates(first, second)),
    ):
        if is_positive[0] != is_positive[1]:
            return first if is_positive[0] else second
    return None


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


def _read_classes(table: Table, column: str) -> Categories:
    found = read_categories(table, column, none_is_a_name=True)
    _require_all(table, column, found.codes < 0)
    return found


def _guess_positive(found: Categories, classes: list[str], place: str, warn: Warn) -> str:
    """Of two classes in their order, the later one, unless words say otherwise."""
    if not any(_rank(name)[0] for name in classes):
        return classes[1]
    if (positive := _positive_by_rule(*classes)) is not None:
        return positive
    if found.counts()[found.names.index(classes[1])] > len(found) / 2:
        warn(
            f"{place}: {quote(classes[1])} is taken as positive only because it sorts later, and "
            "most rows have it. Name the class to predict with `positive_label`."
        )
    return classes[1]


class Target(BaseModel, frozen=True):
    objective: str
    # Empty if the labels are numbers. With two classes, the positive one is the second.
    classes: list[str] = []
    # The column that is added to the margin.
    offset: str | None = None

    @classmethod
    def fit(
        cls,
        table: Table,
        column: str,
        objective: type[Objective],
        positive: str | None,
        warn: Warn,
    ) -> Target:
        """An objective without classes takes numbers."""
        if not objective.most_classes:
            return cls(objective=objective.name)
        found, place = _read_classes(table, column), f"{table.source}, column {column!r}"
        classes = sorted(found.names, key=_rank)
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
                chosen = _guess_positive(found, classes, place, warn)
            elif (chosen := canonical(plain_text(positive))) not in classes:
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
        found = _read_classes(table, column)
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
