"""The guest's numbers by which a host's score may be multiplied, to find interactions."""

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Rows
from vfl.stack.model import Multiplier, StackedTrees
from vfl.stack.terms import PROBES
from vfl.trees.prediction import TreeScorer
from vfl_datasets.categories import Categories

CLIP = 2
# So that an outlier does not take the whole range, this share at each end counts as no further out.
_TAIL = 0.01


def _numbers(column: str | None, category: str | None, model: StackedTrees, rows: Rows) -> Floats:
    if column is None:
        scorer = TreeScorer(model.first_trees(), None, {})
        return scorer.score(rows, {}, explain=False).margins[:, 0]
    values = rows.fetch([column])[column]
    if not isinstance(values, Categories):
        return values
    if category is None:
        return (values.codes < 0).astype(np.float64)
    return np.asarray(values.recode([category], other=1, missing=1) == 0, np.float64)


def _standardised(multiplier: Multiplier, numbers: Floats) -> Floats:
    """A gap counts as the centre."""
    with np.errstate(over="ignore"):
        scaled = np.clip((numbers - multiplier.centre) / multiplier.spread, -CLIP, CLIP)
    return np.where(np.isnan(scaled), 0, scaled)


def values_of(multiplier: Multiplier | None, model: StackedTrees, rows: Rows) -> Floats:
    """Without a multiplier, they are all 1."""
    if multiplier is None:
        return np.ones(len(rows))
    return _standardised(multiplier, _numbers(multiplier.column, multiplier.category, model, rows))


def _fit(column: str | None, category: str | None, numbers: Floats) -> Multiplier | None:
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return None
    known = np.clip(known, *np.quantile(known, [_TAIL, 1 - _TAIL], method="nearest"))
    size = float(np.abs(known).max())
    if known.min() == known.max():
        return None
    centre, spread = size * np.mean(known / size), size * np.std(known / size)
    return Multiplier(column=column, category=category, centre=centre, spread=spread)


def _best_category(column: str, model: StackedTrees, rows: Rows) -> str | None:
    """That of the column's best split, or else its most common."""
    if splits := [each for each in model.own_splits() if each.rule.column == column]:
        return max(splits, key=lambda split: split.gain).rule.category
    values = rows.fetch([column])[column]
    if isinstance(values, Categories) and values.names:
        return values.names[int(values.counts().argmax())]
    return None


def to_try(
    model: StackedTrees, rows: Rows, constrained: set[str]
) -> list[tuple[Multiplier | None, Floats]]:
    """1, the first margin and the strongest columns, each with its values on these rows.

    A product would turn the direction of a `constrained` column, so none of them depends on one.
    """
    gains = dict.fromkeys(rows.kinds, 0.0)
    for split in model.own_splits():
        gains[split.rule.column] += split.gain
    columns: list[str | None] = [*sorted(gains, key=lambda name: (-gains[name], name))]
    if not constrained & model.first_trees().used_columns():
        columns.insert(0, None)
    found: list[tuple[Multiplier | None, Floats]] = [(None, np.ones(len(rows)))]
    for column in (each for each in columns if each not in constrained):
        category = None if column is None else _best_category(column, model, rows)
        numbers = _numbers(column, category, model, rows)
        if (multiplier := _fit(column, category, numbers)) is not None:
            found.append((multiplier, _standardised(multiplier, numbers)))
        if len(found) == PROBES:
            break
    return found
