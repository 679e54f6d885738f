"""`cv`: what the folds' models say about the final one, and what they have given away."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl.data.holdout import cut_into_folds
from vfl.data.rows import Fold, Rows
from vfl.errors import InputError
from vfl.objectives import Metrics, Objective
from vfl.report.scores import score_table, write_scores
from vfl.role.column_attack import recoverable, worse_of
from vfl.role.context import Site
from vfl.role.exposure import COLUMN_ROWS, LABEL_ROWS, Figures, watched
from vfl.role.label_attacks import best_ranking, rankings_from_row_sets
from vfl.role.outcome import GuestOutcome, Outcome
from vfl_datasets.errors import quote

# Of all models together, for each row.
_MOST_EVIDENCE = 2048


def folds_of(site: Site, rows: Rows) -> list[Fold]:
    return cut_into_folds(rows, site.job.cv, site.job.seed) if site.job.cv else []


def require_rows_of_each_class(folds: list[Fold], objective: Objective) -> None:
    if not folds or not objective.classes:
        return
    counts = np.bincount(folds[0].rows.labels.astype(np.intp), minlength=len(objective.classes))
    if counts.min() < len(folds):
        raise InputError(
            f"`cv` asks for {len(folds)} folds, but only {counts.min()} training rows have the "
            f"label {quote(objective.classes[counts.argmin()])}. Lower `cv`, or bring more of them."
        )


class Evidence:
    """What a partner has seen of the rows of the first fold, in every model that they train."""

    def __init__(self, folds: list[Fold], most_rows: int) -> None:
        self._folds, self._figures = folds, list[Figures]()
        self._watched = watched(len(folds[0].rows), most_rows) if folds else np.arange(0)
        self._seen: dict[str, list[NDArray[Any]]] = {}

    def add(self, outcome: Outcome, fold: Fold | None) -> None:
        """Without a fold, it is the final model's."""
        self._figures.append(outcome.exposure)
        if not self._folds or (fold is not None and fold.number == 0):
            return
        numbers = self._folds[0].numbers[self._watched]
        trained = numbers if fold is None else numbers[numbers != fold.number]
        for party, told in outcome.evidence.items():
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
        for host, rows, sets in self.pooled():
            if sets.size:
                everything = [np.ones(sets.shape[1], bool)]
                rankings = rankings_from_row_sets(sets.T, everything, len(objective.classes))
                found[host] = best_ranking(objective, rows.labels, rankings)
        return self.worst(found)


class ColumnEvidence(Evidence):
    def __init__(self, folds: list[Fold]) -> None:
        super().__init__(folds, COLUMN_ROWS)

    def figures(self) -> Figures:
        return self.worst(*(recoverable(rows, told) for _, rows, told in self.pooled()))


class FoldScores:
    """At the guest: each training row's score by the model that did not see it."""

    def __init__(self, site: Site, folds: list[Fold], objective: Objective) -> None:
        self._site, self._folds, self._objective = site, folds, objective
        self._margins = np.empty((len(folds[0].rows) if folds else 0, objective.outputs))
        self._metrics: list[Metrics] = []

    def add(self, fold: Fold, joint: GuestOutcome, alone: GuestOutcome) -> None:
        objective, is_held = self._objective, fold.numbers == fold.number
        self._margins[is_held], labels = joint.validation_margins, fold.rows.labels[is_held]
        metrics = objective.metrics(labels, joint.validation)
        ours = metrics[objective.headline]
        own = objective.metrics(labels, alone.validation)[objective.headline]
        gain = None
        if ours is not None and own is not None:
            gain = ours - own if objective.higher_is_better else own - ours
        self._metrics.append(metrics | {"guest_only": own, "partners_gain": gain})

    def write(self, path: Path) -> dict[str, Any]:
        """Returns the report's entries."""
        if not self._folds:
            return {}
        rows, numbers = self._folds[0].rows, self._folds[0].numbers
        order, everyone = pc.sort_indices(rows.ids).to_numpy(), np.ones(len(rows), bool)
        columns = score_table(self._objective, self._margins[order], self._site.job.scorecard)
        columns["fold"] = numbers[order] + 1
        write_scores(path, rows.ids.take(order), everyone, everyone, columns)

        known = {
            name: [value for each in self._metrics if (value := each[name]) is not None]
            for name in self._metrics[0]
        }
        if any(len(values) < len(self._folds) for values in known.values()):
            self._site.log.flag(
                "A fold lacks a class, so it has no AUC, and the mean leaves it out. Lower `cv`."
            )
        mean, std = (
            {name: float(figure(values)) if values else None for name, values in known.items()}
            for figure in (np.mean, np.std)
        )
        return {"cv": {"folds": self._metrics, "mean": mean, "std": std}}
