"""How well a guest that knows 100 of a host's customers could estimate its columns for the others.

From all that the host told about each row, it fits a ridge regression and takes nearest neighbours.
Whom it knows is luck, and it may tune either attack, so for each column the best counts.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Positions
from vfl.data.headcount import Headcount
from vfl.data.rows import Column, Columns, Rows
from vfl.exposure.evidence import COLUMN_ROWS, MIN_ROWS_TO_ATTACK, Figures, watched
from vfl.exposure.labels import ranks
from vfl.exposure.neighbours import Neighbours
from vfl.exposure.ridge import Ridges
from vfl_datasets.categories import Categories

KNOWN_ROWS = 100
_DRAWS = 5
# The most that an attack looks at of one customer.
_PERIODS = 6
_COMMON_CATEGORIES = 10
_COLUMNS_AT_ONCE = 32


def _targets(column: Column) -> list[NDArray[Any]]:
    """Those that vary. A category is a target of its own."""
    if isinstance(column, Categories):
        common = np.argsort(-column.counts(), kind="stable")[:_COMMON_CATEGORIES]
        targets = [column.codes == code for code in (*common, -1)]
    else:
        gaps = np.isnan(column)
        filled = np.where(gaps, 0 if gaps.all() else column[~gaps].mean(), column)
        # One outlier can hide from R² that the order of all other rows is known.
        targets = [filled / max(np.abs(filled).max(), 1e-300), ranks(filled), gaps]
    return [each for each in targets if each.min() < each.max()]


def targets_of(rows: Rows) -> Iterator[tuple[str, list[NDArray[Any]]]]:
    bundles: Iterable[Columns] = rows.survey(dict)
    return ((name, _targets(column)) for bundle in bundles for name, column in bundle.items())


def draws_of_known_rows(customers: Headcount) -> list[Positions]:
    """All rows of some customers, and of no more than half."""
    random, numbers = np.random.default_rng(0), customers.numbers
    known = min(KNOWN_ROWS, customers.total // 2)
    draws = [random.permutation(customers.total) < known for _ in range(_DRAWS)]
    return [np.flatnonzero(each if numbers is None else each[numbers]) for each in draws]


def recoverable(rows: Rows, told: NDArray[Any], fewest: int = MIN_ROWS_TO_ATTACK) -> Figures:
    """R² for each column. `told` has a row for each of the `watched` rows.

    It is that of the values or of their ranks, whichever is higher, or of the most exposed
    category. Gaps count as a category.
    """
    rows = rows.take(watched(len(rows), COLUMN_ROWS))
    if (customers := rows.headcount).total < fewest:
        return dict.fromkeys(rows.kinds)
    told = told if told.size else np.zeros((len(told), 1))
    if customers.numbers is None:
        return _recoverable(rows, told)
    # With `join`, one row of the file comes many times. Its periods are other rows.
    distinct = np.arange(len(rows))[replace(rows, lasting_parts=()).headcount.firsts]
    shuffled = np.random.default_rng(0).permutation(distinct)
    places = customers.take(shuffled).places
    # More periods teach a regression more, but they crowd out other customers as neighbours.
    choices = [np.sort(shuffled[places < most]) for most in (1, _PERIODS)[: 1 + bool(places.any())]]
    return reduce(worse_of, (_recoverable(rows.take(at), told[at]) for at in choices))


def _recoverable(rows: Rows, told: NDArray[Any]) -> Figures:
    figures: Figures = dict.fromkeys(rows.kinds)
    draws = draws_of_known_rows(rows.headcount)
    attacks = Ridges(told, draws), Neighbours(told, draws, rows.headcount)
    targets = targets_of(rows)
    # The groups ignore the engine's bundles, since a product's last bits depend on its shape.
    while group := dict(islice(targets, _COLUMNS_AT_ONCE)):
        figures |= _attack(attacks, group)
    return figures


def _attack(
    attacks: Iterable[Ridges | Neighbours], targets: dict[str, list[NDArray[Any]]]
) -> Figures:
    """A column without targets gets no figure."""
    owners = np.repeat(np.array(list(targets), object), [len(each) for each in targets.values()])
    if not len(owners):
        return {}
    joined = np.array([each for own in targets.values() for each in own], np.float64)
    joined -= joined.mean(axis=1, keepdims=True)
    r2 = np.max([attack.best_r2(joined) for attack in attacks], axis=0)
    return {name: float(r2[owners == name].max()) for name in targets if targets[name]}


def worse_of(first: Figures, second: Figures) -> Figures:
    known = {name: [each[name] for each in (first, second)] for name in first}
    return {
        name: max((figure for figure in figures if figure is not None), default=None)
        for name, figures in known.items()
    }
