"""One party's columns, weights and batches. It sends nothing."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from vfl.data.rows import Floats, Rows, Split
from vfl.errors import RunError
from vfl.linear import diagnosis, safeguards
from vfl.linear.batches import Batch, make_batches
from vfl.linear.convergence import Directive, LossMonitor
from vfl.linear.features import SCALE, Feature, Integers, guest_features
from vfl.linear.losses import Loss
from vfl.linear.matrix import BatchMatrix, FeatureMatrix, score_rows
from vfl.linear.model import GuestWeights, HostWeights
from vfl.linear.optimizers import make_optimizer
from vfl.linear.params import LinearParams
from vfl.model.checkpoints import State
from vfl.model.credit import shares_of
from vfl.model.reasons import name_together
from vfl.role.context import Site
from vfl.role.outcome import GuestOutcome, Outcome

# Revision 1 penalised categories on their standardised weights, left out columns of one number and
# gaps, and assumed the worst of row weights. A run that began in it is resumed in it.
_REVISION = 2


def _revision(restored: State | None) -> int:
    return _REVISION if restored is None else int(restored.get("revision", 1))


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
        row_weights: Floats | None = None,
    ) -> None:
        self._site, self._split, self._features, self._batches = site, split, features, batches
        self._matrix = FeatureMatrix(
            split.train, features, batches, intercept is not None, row_weights
        )
        # The number of its weights, and of steps in an epoch.
        self.width, self.steps = self._matrix.width, len(batches)
        # The rows of the smallest batch.
        self.batch_rows = len(split.train) // len(batches)
        self._revision, factors = _revision(restored), np.ones(self.width)
        if self._revision > 1:
            factors[: len(features)] = [each.penalty_factor for each in features]
        weights, self._penalties = np.zeros(self.width), penalty * factors
        if intercept is not None:
            weights[-1], self._penalties[-1] = intercept, 0
        self._optimizer = make_optimizer(
            site.params(LinearParams),
            weights,
            self._matrix,
            penalty,
            factors,
            parties,
            len(batches),
        )
        if restored is not None:
            self._optimizer.restore(restored)

    def state(self) -> State:
        return self._optimizer.state() | {"revision": self._revision}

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
                "Raise `params.l2`, lower `params.learning_rate`, or cap any heavy row weights.",
                public=True,
            )
        return scores

    def step(self, gradient: Floats, directive: Directive) -> None:
        """`gradient` is that of the mean loss, without the penalty."""
        self._optimizer.step(gradient + self._penalties * self.weights, directive)

    def final_scores(self) -> Integers:
        """Of the training rows, and then of the validation rows."""
        weights = self._optimizer.weights
        validation = score_rows(self._split.validation, self._features, weights)
        return np.concatenate([self._training_scores(weights), validation])

    def _coefficients(self, **more: float) -> dict[str, Any]:
        """As the report has them."""
        pairs = zip(self._features, self._optimizer.weights.tolist(), strict=False)
        own = [asdict(feature) | {"weight": weight} for feature, weight in pairs]
        return {"coefficients": {"columns": {self._site.name: own}, **more}}

    def _training_scores(self, weights: Floats) -> Integers:
        scores = np.empty(len(self._split.train), np.int64)
        for batch, x in self.batches():
            scores[batch] = x.scores(weights)
        return scores


class HostLearner(Learner):
    def __init__(self, site: Site, split: Split, penalty: float, restored: State | None) -> None:
        batches = make_batches(site, len(split.train))
        super().__init__(
            site,
            split,
            safeguards.host_features(site, split.train, batches, gaps=_revision(restored) > 1),
            batches,
            penalty=penalty,
            intercept=None,
            parties=1 + len(site.job.hosts),
            restored=restored,
        )

    def outcome(self) -> Outcome:
        model = HostWeights(features=self._features, weights=self._optimizer.weights.tolist())
        return Outcome(model, model.importance(), details=self._coefficients())


class GuestLearner(Learner):
    """It also has the intercept, and watches the loss."""

    def __init__(
        self, site: Site, split: Split, loss: Loss, hosts: int, restored: State | None
    ) -> None:
        if _revision(restored) == 1:
            loss.assume_the_worst_of_weights()
        super().__init__(
            site,
            split,
            guest_features(split.train, gaps=_revision(restored) > 1),
            make_batches(site, len(split.train)),
            penalty=loss.penalty,
            intercept=loss.first_intercept,
            parties=1 + hosts,
            restored=restored,
            row_weights=None if loss.mean_weight is None else loss.weights / loss.mean_weight,
        )
        self._loss, tol = loss, site.params(LinearParams).tol
        self._alone = hosts == 0
        self.monitor = LossMonitor(tol, self.steps, loss.weights.sum(), restored, loss.mean_weight)

    def state(self) -> State:
        return super().state() | self.monitor.state()

    def step(self, gradient: Floats, directive: Directive) -> None:
        """The guest's XᵀSX shows where the heavy rows are, though not in which mini-batch."""
        if self.steps == 1:
            directive = directive._replace(curvature=directive.curvature / self.monitor.caution)
        super().step(gradient, directive)

    def outcome(self, hosts_scores: Integers | int) -> GuestOutcome:
        """Takes the sum of the hosts' `final_scores`."""
        own = self.final_scores()
        train, validation = np.split(own + hosts_scores, [len(self._split.train)])
        self._diagnose(train)
        slope, shift = self._loss.calibrate(train)
        weights, objective = self._optimizer.weights.tolist(), self._loss.objective
        model = GuestWeights(features=self._features, weights=weights, slope=slope, shift=shift)
        return GuestOutcome(
            model,
            model.importance(),
            objective.scores(model.margins(train)),
            objective.scores(model.margins(validation)),
            model.margins(validation),
            details={
                "history": {"train": self.monitor.losses},
                **self._coefficients(intercept=weights[-1], slope=slope, shift=shift),
                **self._importance_by_party(model, own, hosts_scores),
            },
        )

    def _importance_by_party(
        self, model: GuestWeights, own: Integers, hosts_scores: Integers | int
    ) -> dict[str, Any]:
        """Several hosts count together, since only the sum of their scores is known."""
        job, train, validation = self._site.job, len(self._split.train), self._split.validation
        if isinstance(hosts_scores, int) or not len(validation):
            return {}
        scores = {job.guest: own, name_together(job.guest, job.hosts): hosts_scores}
        parts = {
            name: model.slope / SCALE * (each[train:, None] - each[:train].mean())
            for name, each in scores.items()
        }
        before = model.margins(own[train:] + hosts_scores[train:]) - sum(parts.values())
        shares = shares_of(self._loss.objective, validation.labels, before, parts)
        return {"importance_by_party": shares, "importance_by_party_on": "validation"}

    def _diagnose(self, z: Integers) -> None:
        """Warns if the summed scores of the training rows are far from the optimum."""
        loss, losses = self._loss, self.monitor.losses
        progress = diagnosis.measure(loss, losses, self.steps, z, self._own_gain(z))
        if not self._alone:
            diagnosis.flag_light_rows(self._site, loss)
            diagnosis.flag_heavy_rows(self._site, progress, loss)
        diagnosis.flag_shortfall(self._site, progress, alone=self._alone)

    def _own_gain(self, z: Integers) -> float:
        """What the best step down the guest's own gradient would take off the mean loss."""
        loss = self._loss
        d = loss.evaluate(z, slice(None)).residuals
        products = np.sum([x.plain_product(d[batch]) for batch, x in self.batches()], axis=0)
        gradient = (
            products / (SCALE * loss.unit) + len(z) * self._penalties * self._optimizer.weights
        )
        slope = float(np.linalg.norm(gradient))
        if slope == 0:
            return 0.0
        direction = gradient / slope
        moves = self._training_scores(direction) / SCALE
        curvature = np.sum(loss.weights * loss.second_derivatives(z) * moves**2)
        curvature += len(z) * (self._penalties @ direction**2)
        return float(slope**2 / (2 * max(curvature, 1e-12)) / loss.weights.sum())


def check_features(site: Site, rows: Rows) -> None:
    if not site.is_guest:
        batches = make_batches(site, len(rows))
        columns = len(safeguards.host_features(site, rows, batches))
        if safeguards.has_few_rows(len(rows) // len(batches), columns):
            safeguards.warn_of_few_rows(site, site.name, len(rows) // len(batches))
