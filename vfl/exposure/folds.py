"""With `cv`, a partner sees the same rows in several models, and can attack them all together."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.data.rows import Fold, Rows
from vfl.exposure.columns import recoverable, worse_of
from vfl.exposure.evidence import COLUMN_ROWS, LABEL_ROWS, Figures, Measured, watched_among
from vfl.exposure.labels import best_ranking, rankings_from_row_sets, rankings_from_scores
from vfl.objectives import Objective

# Of all models together, for each row.
_MOST_EVIDENCE = 2048


class Evidence:
    """What a partner has seen of the rows of the first fold, in every model that they train."""

    def __init__(self, folds: list[Fold], most_rows: int) -> None:
        self._folds, self._figures = folds, list[Figures]()
        self._watched = watched_among(folds[0].rows, most_rows) if folds else np.arange(0)
        self._seen: dict[str, list[NDArray[Any]]] = {}
        # The hosts that have told no score in any of the models.
        self.silent = frozenset[str]()

    def add(self, measured: Measured, fold: Fold | None) -> None:
        """Without a fold, it is the final model's."""
        self.silent = self.silent & measured.silent if self._figures else measured.silent
        self._figures.append(measured.figures)
        if not self._folds:
            return
        if fold is not None and fold.number == 0:
            for party, told in measured.of_validation.items():
                self._seen.setdefault(party, []).append(told)
            return
        numbers = self._folds[0].numbers[self._watched]
        trained = numbers if fold is None else numbers[numbers != fold.number]
        for party, told in measured.evidence.items():
            kept = told[trained == 0, : _MOST_EVIDENCE // len(self._folds)]
            self._seen.setdefault(party, []).append(kept)

    def pooled(self) -> Iterator[tuple[str, Rows, NDArray[Any]]]:
        for party, parts in self._seen.items():
            first = self._folds[0]
            rows = first.rows.take(self._watched[first.numbers[self._watched] == 0])
            yield party, rows, np.concatenate(parts, axis=1)

    def worst(self, *more: Figures) -> Figures:
        return reduce(worse_of, [*reversed(self._figures), *more])


class LabelEvidence(Evidence):
    def __init__(self, folds: list[Fold]) -> None:
        super().__init__(folds, LABEL_ROWS)

    def figures(self, objective: Objective) -> Figures:
        found = dict.fromkeys(self._figures[0])
        for host, rows, seen in self.pooled():
            if seen.size:
                rankings = rankings_from_scores(seen)
                if seen.dtype == bool:
                    everything = [np.ones(seen.shape[1], bool)]
                    rankings = rankings_from_row_sets(seen.T, everything, len(objective.classes))
                found[host] = best_ranking(objective, rows, rankings)
        return self.worst(found)


class ColumnEvidence(Evidence):
    def __init__(self, folds: list[Fold]) -> None:
        super().__init__(folds, COLUMN_ROWS)

    def figures(self) -> Figures:
        return self.worst(*(recoverable(rows, told) for _, rows, told in self.pooled()))
