"""The guest's margins from round to round, their losses, and when to stop.

It knows no tree. Whatever adds to the margins, at whichever party, is passed to `add`.

With `scale_pos_weight`, the margins stay those of the true odds, and only the gradients are taken
at the weighted ones. The logarithm of that factor is all the difference for a model that does not
overfit. Trees do, so each round also fits the constant that gives the training rows' true rate.
"""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Rows, Split
from vfl.metrics import or_ones
from vfl.model.credit import shares_of
from vfl.model.parts import Model
from vfl.model.state import History, State
from vfl.objectives import Objective
from vfl.results import ModelDetails
from vfl.role.protocol import GuestOutcome


@dataclass
class RoundMargins(State):
    # Of the training rows and then of the validation rows, without their offsets.
    margins: Floats
    # Each party's part in the validation margins, unless that of some rounds is not known.
    parts: Floats | None
    # The constant that is still to be added.
    correction: float = 0.0


@dataclass
class MarginState(State):
    now: RoundMargins
    # That of the best round, if training may stop early.
    best: RoundMargins | None = None
    train_losses: History[float] = field(default_factory=History)
    validation_losses: History[float] = field(default_factory=History)
    # From `chances_of_absent_classes`.
    absent: Floats | None = None
    # A run keeps one measure, or early stopping would compare unlike losses.
    are_losses_weighted: bool = False

    @classmethod
    def new(cls, now: RoundMargins, absent: Floats | None = None) -> "MarginState":
        return cls(now, absent=absent, are_losses_weighted=True)

    @classmethod
    def constant(cls, base: list[float], split: Split, parties: int) -> "MarginState":
        parts = np.zeros((parties, len(split.validation), len(base)))
        return cls.new(RoundMargins(np.tile(base, (len(split), 1)), parts))


def chances_of_absent_classes(objective: Objective, rows: Rows, margins: Floats) -> Floats | None:
    """An earlier model's, for the classes that these rows lack, and 0 for the others.

    The rows say nothing of such a class. So these chances stand in for its labels, or further trees
    would learn that it never occurs.
    """
    if not objective.has_output_per_class:
        return None
    totals = np.bincount(rows.labels.astype(int), rows.weights, objective.outputs)
    return None if totals.all() else objective.link(margins) * (totals == 0)


class Margins:
    """It changes `state` in place. It stops after `patience` rounds without a lower loss."""

    def __init__(
        self,
        split: Split,
        objective: Objective,
        parties: list[str],
        patience: int | None,
        state: MarginState,
        positive_weight: float = 1.0,
        corrects: bool = False,
    ) -> None:
        """With `corrects`, each round has a correction."""
        self._shift, self._corrects = math.log(positive_weight), corrects
        self._weights, self._validation_weights = split.train.weights, split.validation.weights
        self._objective, self._parties, self._patience = objective, parties, patience
        self._labels, self._validation_labels = split.train.labels, split.validation.labels
        self._offsets = np.concatenate([split.train.offsets, split.validation.offsets])
        self.state = state

    def _with_offsets(self, of_round: RoundMargins) -> list[Floats]:
        """Those of the training rows, and those of the validation rows."""
        return np.split(of_round.margins + of_round.correction + self._offsets, [len(self._labels)])

    def gradients(self, step: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """g and h of the training rows, as they would be after this step."""
        margins, absent = self._uncorrected() + (self._shift + step), self.state.absent
        g, h = self._objective.gradients(margins, self._labels)
        if absent is not None:
            g -= absent
            g[np.arange(len(g)), self._labels.astype(int)] += absent.sum(axis=1)
        return g, h

    def _uncorrected(self) -> Floats:
        """Those of the training rows."""
        rows = len(self._labels)
        return self.state.now.margins[:rows] + self._offsets[:rows]

    def _fit_correction(self) -> float:
        weights = or_ones(self._weights, len(self._labels))
        return self._objective.best_shift(self._uncorrected(), self._labels, weights)

    def add(self, output: int, values: Floats, parts: Mapping[str, Floats]) -> None:
        """`values` are for all rows, and `parts` divide those of the validation rows by party."""
        now = self.state.now
        now.margins[:, output] += values
        for party, part in parts.items():
            if now.parts is not None:
                now.parts[self._parties.index(party), :, output] += part

    def end_round(self) -> bool:
        """Records the round's losses, and tells whether to stop early."""
        if self._corrects:
            self.state.now.correction = self._fit_correction()
        state, (train, validation) = self.state, self._with_offsets(self.state.now)
        state.train_losses.append(self._loss(train, self._labels, self._weights))
        if len(validation):
            loss = self._loss(validation, self._validation_labels, self._validation_weights)
            state.validation_losses.append(loss)
        if self._patience is None:
            return False
        since_best = len(state.validation_losses) - self._best_round()
        if since_best == 0:
            state.best = deepcopy(state.now)
        return since_best >= self._patience

    def go_back_to_best(self) -> None:
        state, rounds = self.state, self.rounds_kept
        state.now = deepcopy(self.kept)
        del state.train_losses[rounds:], state.validation_losses[rounds:]

    def _loss(self, margins: Floats, labels: Floats, weights: Floats | None) -> float:
        is_weighted = self.state.are_losses_weighted
        return self._objective.loss(margins, labels, weights if is_weighted else None)

    def _best_round(self) -> int:
        """Counted from 1."""
        return int(np.argmin(self.state.validation_losses)) + 1

    @property
    def kept(self) -> RoundMargins:
        return self.state.best or self.state.now

    @property
    def rounds_kept(self) -> int:
        return len(self.state.train_losses) if self.state.best is None else self._best_round()

    def outcome(
        self, model: Model, importance: dict[str, float], gain_by_party: dict[str, float]
    ) -> GuestOutcome:
        """The parties are credited by their gain only if the validation rows cannot tell."""
        state, objective, kept = self.state, self._objective, self.kept
        train, validation = self._with_offsets(kept)
        details = ModelDetails(
            history={"train": state.train_losses, "validation": state.validation_losses},
            rounds_kept=self.rounds_kept,
            importance_by_party=gain_by_party,
            importance_by_party_on="train",
        )
        if kept.parts is not None and len(validation):
            before = validation - kept.parts.sum(axis=0)
            parts = dict(zip(self._parties, kept.parts, strict=True))
            details.importance_by_party = shares_of(
                objective, self._validation_labels, before, parts, self._validation_weights
            )
            details.importance_by_party_on = "validation"
        scores = objective.scores(train), objective.scores(validation)
        return GuestOutcome(model, importance, *scores, validation, details=details)
