"""One party's columns, weights and batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from vfl.errors import RunError
from vfl.job.params import LogisticParams
from vfl.logistic import safeguards
from vfl.logistic.features import ONE, Integers, guest_features
from vfl.logistic.matrix import BatchMatrix, FeatureMatrix, score_rows
from vfl.logistic.optimizers import Directive, make_optimizer
from vfl.logistic.safeguards import Batch
from vfl.party.context import Party
from vfl.party.outcome import Outcome
from vfl.party.rows import Floats, Rows

_BATCHES = 1


def params_of(party: Party) -> LogisticParams:
    assert isinstance(party.job.params, LogisticParams)
    return party.job.params


def make_batches(party: Party, rows: int) -> list[Batch]:
    """The same in every epoch, or a host would collect ever new equations for the labels.

    None is smaller than `batch_size`.
    """
    count = rows // (params_of(party).batch_size or rows)
    if count <= 1:
        return [slice(None)]
    return [
        np.sort(batch) for batch in np.array_split(party.random(_BATCHES).permutation(rows), count)
    ]


def gradient_bound(rows: int, residual: float) -> int:
    """Bounds Xᵀd by Cauchy–Schwarz, given a bound on the root mean square of d.

    That of a standardised feature is at most 1, plus its rounding.
    """
    return int(rows * (ONE + 1) * residual) + 1


def check_features(party: Party, rows: Rows) -> None:
    if party.name != party.job.guest:
        safeguards.host_features(party, rows, make_batches(party, len(rows)))


class Learner:
    def __init__(
        self, party: Party, rows: Rows, penalty: float, intercept: float | None = None
    ) -> None:
        """The guest passes the intercept's first value."""
        self._party, self._intercept = party, intercept is not None
        self.batches = make_batches(party, len(rows))
        if self._intercept:
            self.features = guest_features(rows)
        else:
            self.features = safeguards.host_features(party, rows, self.batches)
        self.matrix = FeatureMatrix(rows, self.features, self.batches, self._intercept)
        weights, self._penalties = np.zeros(self.matrix.lines), np.full(self.matrix.lines, penalty)
        if intercept is not None:
            weights[-1], self._penalties[-1] = intercept, 0
        parties = 1 + len(party.hosts if self._intercept else party.job.hosts)
        self.optimizer = make_optimizer(
            params_of(party), weights, self.matrix, penalty, parties, len(self.batches)
        )
        if party.restored is not None:
            self.optimizer.restore(party.restored)

    def steps(self, state: dict[str, Any] | None = None) -> Iterator[tuple[Batch, BatchMatrix]]:
        """Each batch of each epoch, until a directive says stop. `state` is checkpointed too."""
        for _ in self._party.rounds():
            yield from zip(self.batches, self.matrix.batches, strict=True)
            self._party.end_round(self.optimizer.state() | (state or {}), self._stopped)
            if self._stopped:
                return

    def scores(self, x: BatchMatrix, bound: int) -> Integers:
        """Never clipped, since clipping makes correlated columns diverge."""
        scores = x.scores(self.optimizer.point)
        if np.abs(scores).max() > bound:
            raise RunError(
                f"A score of {self._party.name} has passed ±{bound // ONE}, so training diverges. "
                "Raise `params.l2`, or lower `params.learning_rate`.",
                public=True,
            )
        return scores

    def step(self, gradient: Floats, directive: Directive) -> None:
        """`gradient` is that of the mean loss, without the penalty."""
        self.optimizer.step(gradient + self._penalties * self.optimizer.point, directive)
        self._stopped = directive.stop

    def final_scores(self, validation: Rows) -> Integers:
        """Of the training rows, and then of these."""
        weights = self.optimizer.weights
        train = np.empty(sum(x.rows for x in self.matrix.batches), np.int64)
        for batch, x in zip(self.batches, self.matrix.batches, strict=True):
            train[batch] = x.scores(weights)
        return np.concatenate([train, score_rows(validation, self.features, weights)])

    def outcome(self) -> Outcome:
        weights = self.optimizer.weights.tolist()
        model = {"features": [feature._asdict() for feature in self.features], "weights": weights}
        sizes: dict[str, float] = {}
        for feature, weight in zip(self.features, weights, strict=False):
            sizes[feature.column] = sizes.get(feature.column, 0) + abs(weight)
        return Outcome(model, sizes)
