"""`cv`: what the folds' models say about the final one."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vfl.data.holdout import cut_into_folds
from vfl.data.rows import Fold, Rows
from vfl.errors import InputError
from vfl.objectives import Metrics, Objective
from vfl.report.scores import score_table
from vfl.results import CrossValidation
from vfl.role.context import Party, Site
from vfl.role.protocol import GuestOutcome
from vfl.run.messages import LASTING_PARTS
from vfl.run.score_files import ScoreFiles
from vfl.run.unseen import Unseen
from vfl.run.verdicts import Judged
from vfl_datasets.errors import quote


def folds_of(site: Site, rows: Rows) -> list[Fold]:
    return cut_into_folds(rows, site.job.cv, site.job.seed) if site.job.cv else []


def agree_on_folds(party: Party, rows: Rows) -> list[Fold]:
    """The guest says which parts of an id name the customer."""
    if party.is_guest:
        for host in party.hosts:
            host.send(LASTING_PARTS, list(rows.lasting_parts))
        return folds_of(party, rows)
    parts = party.guest.receive(LASTING_PARTS)
    places = range(len(party.job.parties[party.name].id))
    party.guest.require(parts == [at for at in places if at in parts], LASTING_PARTS)
    return folds_of(party, replace(rows, lasting_parts=tuple(parts)))


def require_rows_of_each_class(folds: list[Fold], objective: Objective) -> None:
    if not folds or not objective.classes:
        return
    customers = folds[0].rows.headcount
    counts = customers.by_group(folds[0].rows.labels.astype(np.intp), len(objective.classes))
    # Under --from, a class may have no row at all.
    counts = np.where(counts > 0, counts, len(folds))
    if counts.min() < len(folds):
        raise InputError(
            f"`cv` asks for {len(folds)} folds, but only {counts.min()} training {customers.noun} "
            f"have the label {quote(objective.classes[counts.argmin()])}. Lower `cv`, or bring "
            "more of them."
        )


class FoldScores:
    """At the guest: each training row's score by the model that did not see it."""

    def __init__(self, site: Site, folds: list[Fold], objective: Objective) -> None:
        self._site, self._folds, self._objective = site, folds, objective
        self._margins = np.empty((len(folds[0].rows) if folds else 0, objective.outputs))
        self._counts = np.zeros(len(self._margins), bool)
        self._metrics: list[Metrics] = []
        self._lacks_new_customers = False

    def add(self, fold: Fold, unseen: Unseen, joint: GuestOutcome, alone: GuestOutcome) -> None:
        objective, is_held = self._objective, fold.numbers == fold.number
        self._margins[is_held], labels = joint.validation_margins, fold.rows.labels[is_held]
        self._counts[is_held] = unseen.weights > 0
        self._lacks_new_customers |= unseen.are_too_few
        metrics = objective.metrics(labels, joint.validation, unseen.weights)
        ours = metrics[objective.headline]
        own = objective.metrics(labels, alone.validation, unseen.weights)[objective.headline]
        gain = None
        if ours is not None and own is not None:
            gain = ours - own if objective.higher_is_better else own - ours
        self._metrics.append(metrics | {"guest_only": own, "partners_gain": gain})

    def judged(self) -> Judged | None:
        """The rows that count in the folds' figures, if there are folds."""
        if not self._folds:
            return None
        kept = np.flatnonzero(self._counts)
        return Judged(self._folds[0].rows.take(kept), self._objective.scores(self._margins[kept]))

    def write(self, path: Path) -> CrossValidation | None:
        if not self._folds:
            return None
        rows, numbers = self._folds[0].rows, self._folds[0].numbers
        everyone = np.ones(len(rows), bool)
        columns = score_table(self._objective, self._margins, self._site.job.scorecard)
        columns["fold"] = numbers + 1
        ScoreFiles.of(rows).write_scores(path, everyone, everyone, columns)

        known = {
            name: [value for each in self._metrics if (value := each[name]) is not None]
            for name in self._metrics[0]
        }
        # Under --from, the rows may lack a class, which no other `cv` would mend.
        has_all_classes = len(np.unique(rows.labels)) >= len(self._objective.classes)
        if self._lacks_new_customers:
            self._site.log.flag(
                "The model of --from trained on nearly all customers of a fold, and too few are "
                "left to give it figures. Cross-validate without --from."
            )
        elif has_all_classes and any(len(each) < len(self._folds) for each in known.values()):
            self._site.log.flag(
                "A fold lacks a class, so it has no AUC, and the mean leaves it out. Lower `cv`."
            )
        mean, std = (
            {name: float(figure(values)) if values else None for name, values in known.items()}
            for figure in (np.mean, np.std)
        )
        return CrossValidation(folds=self._metrics, mean=mean, std=std)
