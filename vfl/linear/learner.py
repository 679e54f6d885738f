"""One party's columns, weights and batches. It sends nothing."""

from collections.abc import Iterator

import numpy as np

from vfl.data.rows import Floats, Rows, Split
from vfl.errors import RunError
from vfl.linear import safeguards
from vfl.linear.batches import Batch, make_batches
from vfl.linear.convergence import Directive, LossMonitor
from vfl.linear.features import SCALE, Feature, Integers, guest_features
from vfl.linear.losses import Loss
from vfl.linear.matrix import BatchMatrix, FeatureMatrix, score_rows
from vfl.linear.model import GuestWeights, HostWeights
from vfl.linear.optimizers import make_optimizer
from vfl.linear.params import LinearParams
from vfl.model.checkpoints import State
from vfl.role.context import Site
from vfl.role.outcome import GuestOutcome, Outcome


class Learner:
    def __init__(
        self,
        site: Site,
        split: Split,
        features: list[Feature],
        batches: list[Batch],
        *,
        penalty: float,
        intercept: float | None,
        parties: int,
        restored: State | None,
    ) -> None:
        self._site, self._split, self._features, self._batches = site, split, features, batches
        self._matrix = FeatureMatrix(split.train, features, batches, intercept is not None)
        # The number of its weights, and of steps in an epoch.
        self.width, self.steps = self._matrix.width, len(batches)
        weights, self._penalties = np.zeros(self.width), np.full(self.width, penalty)
        if intercept is not None:
            weights[-1], self._penalties[-1] = intercept, 0
        self._optimizer = make_optimizer(
            site.params(LinearParams), weights, self._matrix, penalty, parties, len(batches)
        )
        if restored is not None:
            self._optimizer.restore(restored)

    def state(self) -> State:
        return self._optimizer.state()

    @property
    def weights(self) -> Floats:
        """Those at which scores and gradients are taken."""
        return self._optimizer.point

    @property
    def gradient_entries(self) -> int:
        """In all steps of the run."""
        return self.width * self.steps * self._site.job.params.rounds

    def batches(self) -> Iterator[tuple[Batch, BatchMatrix]]:
        """The rows of each step of an epoch, and their features X."""
        return zip(self._batches, self._matrix.batches, strict=True)

    def scores(self, x: BatchMatrix, bound: int) -> Integers:
        """Xw. It is never clipped, since clipping makes correlated columns diverge."""
        scores = x.scores(self.weights)
        if np.abs(scores).max() > bound:
            raise RunError(
                f"A score of {self._site.name} has passed ±{bound // SCALE}, so training diverges. "
                "Raise `params.l2`, or lower `params.learning_rate`.",
                public=True,
            )
        return scores

    def step(self, gradient: Floats, directive: Directive) -> None:
        """`gradient` is that of the mean loss, without the penalty."""
        self._optimizer.step(gradient + self._penalties * self.weights, directive)

    def final_scores(self) -> Integers:
        """Of the training rows, and then of the validation rows."""
        weights = self._optimizer.weights
        train = np.empty(len(self._split.train), np.int64)
        for batch, x in self.batches():
            train[batch] = x.scores(weights)
        return np.concatenate([train, score_rows(self._split.validation, self._features, weights)])


class HostLearner(Learner):
    def __init__(self, site: Site, split: Split, penalty: float, restored: State | None) -> None:
        batches = make_batches(site, len(split.train))
        super().__init__(
            site,
            split,
            safeguards.host_features(site, split.train, batches),
            batches,
            penalty=penalty,
            intercept=None,
            parties=1 + len(site.job.hosts),
            restored=restored,
        )

    def outcome(self) -> Outcome:
        model = HostWeights(features=self._features, weights=self._optimizer.weights.tolist())
        return Outcome(model, model.importance())


class GuestLearner(Learner):
    """It also has the intercept, and watches the loss."""

    def __init__(
        self, site: Site, split: Split, loss: Loss, hosts: int, restored: State | None
    ) -> None:
        super().__init__(
            site,
            split,
            guest_features(split.train),
            make_batches(site, len(split.train)),
            penalty=loss.penalty,
            intercept=loss.first_intercept,
            parties=1 + hosts,
            restored=restored,
        )
        self._loss, tol = loss, site.params(LinearParams).tol
        self.monitor = LossMonitor(tol, self.steps, loss.weights.sum(), restored)

    def state(self) -> State:
        return super().state() | self.monitor.state()

    def outcome(self, hosts_scores: Integers | int) -> GuestOutcome:
        """Takes the sum of the hosts' `final_scores`."""
        train, validation = np.split(self.final_scores() + hosts_scores, [len(self._split.train)])
        slope, shift = self._loss.calibrate(train)
        weights, objective = self._optimizer.weights.tolist(), self._loss.objective
        model = GuestWeights(features=self._features, weights=weights, slope=slope, shift=shift)
        return GuestOutcome(
            model,
            model.importance(),
            objective.scores(model.margins(train)),
            objective.scores(model.margins(validation)),
            {"history": {"train": self.monitor.losses}},
        )


def check_features(site: Site, rows: Rows) -> None:
    if not site.is_guest:
        batches = make_batches(site, len(rows))
        columns = len(safeguards.host_features(site, rows, batches))
        if safeguards.has_few_rows(len(rows) // len(batches), columns):
            safeguards.warn_of_few_rows(site, site.name, len(rows) // len(batches))
