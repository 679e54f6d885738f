"""The guest's margins from round to round, their losses, and when to stop.

It knows no tree. Whatever adds to the margins, at whichever party, is passed to `add`.
"""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Split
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


@dataclass
class MarginState(State):
    now: RoundMargins
    # That of the best round, if training may stop early.
    best: RoundMargins | None = None
    train_losses: History[float] = field(default_factory=History)
    validation_losses: History[float] = field(default_factory=History)

    @classmethod
    def constant(cls, base: list[float], split: Split, parties: int) -> "MarginState":
        parts = np.zeros((parties, len(split.validation), len(base)))
        return cls(RoundMargins(np.tile(base, (len(split), 1)), parts))


class Margins:
    """It changes `state` in place. It stops after `patience` rounds without a lower loss."""

    def __init__(
        self,
        split: Split,
        objective: Objective,
        parties: list[str],
        patience: int | None,
        state: MarginState,
    ) -> None:
        self._objective, self._parties, self._patience = objective, parties, patience
        self._labels, self._validation_labels = split.train.labels, split.validation.labels
        self._offsets = np.concatenate([split.train.offsets, split.validation.offsets])
        self.state = state

    def _with_offsets(self, of_round: RoundMargins) -> list[Floats]:
        """Those of the training rows, and those of the validation rows."""
        return np.split(of_round.margins + self._offsets, [len(self._labels)])

    def gradients(self) -> tuple[Floats, Floats]:
        """g and h of the training rows."""
        train, _ = self._with_offsets(self.state.now)
        return self._objective.gradients(train, self._labels)

    def add(self, output: int, values: Floats, parts: Mapping[str, Floats]) -> None:
        """`values` are for all rows, and `parts` divide those of the validation rows by party."""
        now = self.state.now
        now.margins[:, output] += values
        for party, part in parts.items():
            if now.parts is not None:
                now.parts[self._parties.index(party), :, output] += part

    def end_round(self) -> bool:
        """Records the round's losses, and tells whether to stop early."""
        state, (train, validation) = self.state, self._with_offsets(self.state.now)
        state.train_losses.append(self._objective.loss(train, self._labels))
        if len(validation):
            state.validation_losses.append(
                self._objective.loss(validation, self._validation_labels)
            )
        if self._patience is None:
            return False
        since_best = len(state.validation_losses) - self._best_round()
        if since_best == 0:
            state.best = deepcopy(state.now)
        return since_best >= self._patience

    def _best_round(self) -> int:
        """Counted from 1."""
        return int(np.argmin(self.state.validation_losses)) + 1

    @property
    def rounds_kept(self) -> int:
        return len(self.state.train_losses) if self.state.best is None else self._best_round()

    def outcome(
        self, model: Model, importance: dict[str, float], gain_by_party: dict[str, float]
    ) -> GuestOutcome:
        """The parties are credited by their gain only if the validation rows cannot tell."""
        state, objective = self.state, self._objective
        kept = state.best or state.now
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
                objective, self._validation_labels, before, parts
            )
            details.importance_by_party_on = "validation"
        scores = objective.scores(train), objective.scores(validation)
        return GuestOutcome(model, importance, *scores, validation, details=details)
