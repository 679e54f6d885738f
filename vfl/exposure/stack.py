"""What the rounded scores of StackBoost give away."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.data.rows import Split
from vfl.exposure.columns import recoverable
from vfl.exposure.evidence import COLUMN_ROWS, LABEL_ROWS, Measured, watched_in
from vfl.exposure.findings import Risk, attack_on_columns
from vfl.exposure.labels import best_ranking, rankings_from_scores
from vfl.objectives import Objective

LABELS = Risk(
    attack="A host ranks the rows by each of its own scores, and by their sum.",
    cure="This comes from the host's own columns, and every protocol in which a host keeps its "
    "part of the model shows about that much.",
    limits="On training rows a score also remembers some labels, most of all on a small, wide "
    "table. A host that fits the rows to all its leaves gains another 0.01 to 0.02.",
)
COLUMNS = Risk(
    attack=attack_on_columns("the rows' rounded scores"),
    cure="`params.stages: 1` lowers this, and so does leaving out a column that a score rests on.",
    limits="The guest also sees counts and sums of unnamed candidates, which this leaves out.",
)


def scores_at_hosts(
    split: Split,
    objective: Objective,
    hosts: list[str],
    scores: Sequence[tuple[str, NDArray[Any]]],
) -> Measured:
    """At the guest. Each score has its host, and a number for each row, the training rows first."""
    watched, _ = watched_in(split, LABEL_ROWS)
    rows, figures, evidence = split.train.take(watched), {}, {}
    for host in hosts:
        own = np.array([each[watched] for party, each in scores if party == host], np.float64)
        evidence[host] = own.reshape(-1, len(watched)).T
        figures[host] = best_ranking(objective, rows, rankings_from_scores(evidence[host]))
    return Measured(figures, evidence, silent=frozenset(hosts) - {host for host, _ in scores})


class ScoresAtGuest:
    """At a host."""

    def __init__(self, split: Split) -> None:
        train, validation = watched_in(split, COLUMN_ROWS)
        self._train = split.train.take(train)
        # Those to keep the levels of, among the training rows and then the validation rows.
        self.rows = np.concatenate([train, len(split.train) + validation])

    def exposure(self, host: str, told: NDArray[Any]) -> Measured:
        """The guest hears the same about validation rows as about training rows."""
        train, validation = np.split(told, [len(self._train)])
        silent = frozenset([] if told.size else [host])
        return Measured(recoverable(self._train, train), {host: train}, {host: validation}, silent)
