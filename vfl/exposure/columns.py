"""How well a guest that knows 100 of a host's rows could estimate its columns for all others.

It fits a ridge regression from all that the host told about each row. Which rows it knows is luck,
and it may tune the penalty, so the best of several draws and penalties counts.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Positions
from vfl.data.rows import Column, Columns, Rows
from vfl.exposure.evidence import COLUMN_ROWS, MIN_ROWS_TO_ATTACK, Figures, watched
from vfl.exposure.labels import ranks
from vfl_datasets.categories import Categories

KNOWN_ROWS = 100
_DRAWS = 5
# As shares of the largest squared singular value. Successive scores differ very little.
_PENALTIES = 10.0 ** np.array([-12, -9, -7, -5, -4, -3, -2, -1.5, -1, -0.5, 0])
_COMMON_CATEGORIES = 10
_COLUMNS_AT_ONCE = 32
_ROUNDING = 1e-12


class _Ridge:
    """The regressions of one draw of known rows, for any targets.

    A sum over the other rows is that over all rows, which the draws share, less the known ones'.
    What was told and the targets are both centred on the mean of all rows.
    """

    def __init__(self, told: Floats, gram: Floats, known: Positions) -> None:
        self._rows, self._known, mean = len(told), known, told[known].mean(axis=0)
        self._left, self._values, self._right = np.linalg.svd(
            told[known] - mean, full_matrices=False
        )
        self._mean = self._right @ mean
        self._gram = self._right @ gram @ self._right.T
        self._gram += self._rows * np.outer(self._mean, self._mean) - np.diag(self._values**2)

    def best_r2(self, targets: Floats, all_moments: Floats, all_squares: Floats) -> Floats:
        """For each column of targets, on the other rows."""
        rows, mean = self._rows, targets[self._known].mean(axis=0)
        known = targets[self._known] - mean
        fitted = self._left.T @ known
        moments = self._right @ all_moments + rows * np.outer(self._mean, mean)
        moments -= self._values[:, None] * fitted
        squares = all_squares + rows * mean**2 - np.sum(known**2, axis=0)
        errors = []
        for penalty in _PENALTIES * max(self._values[0] ** 2, 1e-300):
            weights = (self._values / (self._values**2 + penalty))[:, None] * fitted
            errors.append(squares + np.sum(weights * (self._gram @ weights - 2 * moments), axis=0))
        spread = squares - (rows * mean) ** 2 / (rows - len(known))
        varies = spread > _ROUNDING * all_squares
        unexplained = np.divide(np.min(errors, axis=0), spread, np.ones_like(spread), where=varies)
        return np.asarray(np.clip(1 - unexplained, 0, 1))


def _targets(column: Column) -> Floats:
    """Those that vary, of the shape (rows, targets). A category is a target of its own."""
    if isinstance(column, Categories):
        common = np.argsort(-column.counts(), kind="stable")[:_COMMON_CATEGORIES]
        targets = (column.codes[:, None] == np.append(common, -1)).astype(np.float64)
    else:
        gaps = np.isnan(column)
        filled = np.where(gaps, 0 if gaps.all() else column[~gaps].mean(), column)
        # One outlier can hide from R² that the order of all other rows is known.
        targets = np.stack(
            [filled / max(np.abs(filled).max(), 1e-300), ranks(filled), gaps], axis=1
        )
    return np.asarray(targets[:, np.ptp(targets, axis=0) > 0])


def recoverable(rows: Rows, told: NDArray[Any]) -> Figures:
    """R² for each column. `told` has a row for each of the `watched` rows.

    It is that of the values or of their ranks, whichever is higher, or of the most exposed
    category. Gaps count as a category.
    """
    figures: Figures = dict.fromkeys(rows.kinds)
    if len(rows) < MIN_ROWS_TO_ATTACK:
        return figures
    told = told.astype(np.float64) if told.size else np.zeros((len(told), 1))
    told -= told.mean(axis=0)
    gram, random = told.T @ told, np.random.default_rng(0)
    draws = [np.flatnonzero(random.permutation(len(told)) < KNOWN_ROWS) for _ in range(_DRAWS)]
    ridges = [_Ridge(told, gram, known) for known in draws]
    bundles: Iterable[Columns] = rows.take(watched(len(rows), COLUMN_ROWS)).survey(dict)
    targets = ((name, _targets(column)) for bundle in bundles for name, column in bundle.items())
    # The groups ignore the engine's bundles, since a product's last bits depend on its shape.
    while group := dict(islice(targets, _COLUMNS_AT_ONCE)):
        figures |= _attack(told, ridges, group)
    return figures


def _attack(told: Floats, ridges: list[_Ridge], targets: dict[str, Floats]) -> Figures:
    """A column without targets gets no figure."""
    owners = np.repeat(
        np.array(list(targets), object), [each.shape[1] for each in targets.values()]
    )
    if not len(owners):
        return {}
    joined = np.hstack(list(targets.values()))
    joined -= joined.mean(axis=0)
    moments, squares = told.T @ joined, np.sum(joined**2, axis=0)
    r2 = np.max([ridge.best_r2(joined, moments, squares) for ridge in ridges], axis=0)
    return {name: float(r2[owners == name].max()) for name in targets if name in owners}


def worse_of(first: Figures, second: Figures) -> Figures:
    known = {name: [each[name] for each in (first, second)] for name in first}
    return {
        name: max((figure for figure in figures if figure is not None), default=None)
        for name, figures in known.items()
    }
