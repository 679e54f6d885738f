"""What the scores of a linear model give away."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Integers, Positions
from vfl.data.rows import Split
from vfl.exposure.columns import recoverable
from vfl.exposure.evidence import (
    COLUMN_ROWS,
    LABEL_ROWS,
    Figures,
    Measured,
    Transcript,
    watched_among,
    watched_in,
)
from vfl.exposure.findings import Risk, attack_on_columns
from vfl.exposure.labels import best_ranking
from vfl.model.state import State
from vfl.objectives import Objective

# Later rounds repeat these, since the weights have settled.
_MOST_ROUNDS = 300

LABELS_FROM_OWN_SCORES = Risk(
    attack="A host ranks the rows by its own part of the score.",
    cure="No key lowers this, since a host keeps its part of the model.",
    limits="A small `params.batch_size` shows a host more, which this figure leaves out.",
)
LABELS_FROM_SUMMED_SCORES = replace(
    LABELS_FROM_OWN_SCORES,
    limits="This is the figure of the final score, and with several hosts that of their sum. A "
    "host whose columns repeat the guest's can do much better with early scores that the guest "
    f"never sees. {LABELS_FROM_OWN_SCORES.limits}",
)
COLUMNS_FROM_FINAL_SCORES = Risk(
    attack=attack_on_columns("the host's part of the score"),
    cure="Only listing a column under `drop` keeps it out of that score.",
    limits="With several hosts the guest sees only their sum, and would get less than this.",
)
COLUMNS_FROM_HIDDEN_SCORES = replace(
    COLUMNS_FROM_FINAL_SCORES,
    attack=attack_on_columns("the host's final score and any rough scores of the last rounds"),
    cure=f"{COLUMNS_FROM_FINAL_SCORES.cure} With `params.epochs` under 30 there are no rough "
    "scores, but the probabilities of a classifier can then be far off for some groups.",
    limits=f"{COLUMNS_FROM_FINAL_SCORES.limits} The scores of all rounds count if a batch has "
    "under 8 rows for each of the guest's columns.",
)
COLUMNS_FROM_PREDICTION = replace(
    COLUMNS_FROM_FINAL_SCORES,
    attack=attack_on_columns(
        "the host's part of the score, and with reasons the part of each disclosed name"
    ),
    cure=f"{COLUMNS_FROM_FINAL_SCORES.cure} Reasons show less if many columns share a name in "
    "`disclose`, and nothing more without that key.",
)
COLUMNS_FROM_ALL_SCORES = Risk(
    attack=attack_on_columns("the scores that the host sent in each round"),
    cure="`protocol: stackboost` lowers this, since its host tells only a few rounded scores. For "
    "a linear model of two classes or an amount, so does `protocol: hetero_lr`, which with one "
    "host and `coordinator: false` needs no third party.",
    warns=True,
)


def _ranking(objective: Objective, split: Split, scores: NDArray[Any]) -> float | None:
    rows = watched_among(split.train, LABEL_ROWS)
    by_output = scores.reshape(objective.outputs, -1)
    return best_ranking(objective, split.train.take(rows), by_output[:, rows])


def of_labels(objective: Objective, split: Split, hosts: list[str], summed: Integers) -> Measured:
    """From the sum of the hosts' final scores."""
    return Measured(dict.fromkeys(hosts, _ranking(objective, split, summed)))


@dataclass
class Rankings(State):
    """By host, the best that its scores have ranked the labels so far."""

    best: Figures = field(default_factory=dict)
    # Without a record of every round, no figure can be given.
    is_whole: bool = True


class ReceivedScores:
    """At a guest that sees each host's scores in each round: the best that any of them ranked."""

    def __init__(
        self, objective: Objective, split: Split, hosts: list[str], restored: Rankings | None
    ) -> None:
        self._objective, self._split = objective, split
        self._scores = {host: np.zeros((objective.outputs, len(split.train))) for host in hosts}
        self.rankings = restored or Rankings()

    def note(self, host: str, batch: Positions | slice, scores: NDArray[Any]) -> None:
        self._scores[host][:, batch] = scores.reshape(self._objective.outputs, -1)

    def end_round(self, number: int, is_last: bool) -> None:
        """Scores change most at first, so it looks at rounds 1, 2, 4, 8 and so on, and the last."""
        if self.rankings.is_whole and (is_last or number.bit_count() == 1):
            best = self.rankings.best
            for host, scores in self._scores.items():
                figure = _ranking(self._objective, self._split, scores)
                best[host] = figure and max(figure, best.get(host) or 0)

    def exposure(self) -> Measured:
        return Measured(self.rankings.best or dict.fromkeys(self._scores))


class HostScores:
    """At a host: its scores in each round that the guest can see, and its final ones.

    They are all in the features' unit. Those of fixed steps are integers.
    """

    def __init__(self, split: Split, restored: Transcript | None, outputs: int, dtype: str) -> None:
        self._train, self._scores = split.train, np.zeros((outputs, len(split.train)), dtype)
        self._watched, _ = watched_in(split, COLUMN_ROWS)
        self.transcript = restored or Transcript()

    def note(self, batch: Positions | slice, scores: NDArray[Any]) -> None:
        self._scores[:, batch] = scores.reshape(len(self._scores), -1)

    def end_round(self) -> None:
        """For a round whose scores the guest has seen."""
        for scores in self._scores[: _MOST_ROUNDS - len(self.transcript.entries)]:
            self.transcript.add("scores", scores[self._watched])

    def exposure(self, host: str, final_scores: Floats, seen_in_rounds: bool) -> Measured:
        told = list(final_scores.reshape(len(self._scores), -1)[:, self._watched])
        if seen_in_rounds:
            if not self.transcript.is_whole:
                return Measured(dict.fromkeys(self._train.kinds))
            told += [scores for _, scores in self.transcript.vectors(self._scores.dtype)]
        matrix = np.stack(told, axis=1)
        figures = recoverable(self._train.take(self._watched), matrix)
        return Measured(figures, {host: matrix})
