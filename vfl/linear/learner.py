"""One party's columns, weights and batches. It sends nothing.

With several classes, a vector has the part of the first class, then that of the second, and so on.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Integers
from vfl.data.rows import Split
from vfl.errors import InputError, RunError
from vfl.exposure.evidence import Transcript
from vfl.linear import diagnosis, safeguards
from vfl.linear.batches import Batch, make_batches
from vfl.linear.convergence import Directive, LossMonitor, MonitorState, Secants
from vfl.linear.features import SCALE, Feature, guest_features
from vfl.linear.losses import Loss, Step
from vfl.linear.matrix import BatchMatrix, FeatureMatrix, score_rows
from vfl.linear.model import GuestWeights, HostWeights
from vfl.linear.optimizers import OptimizerState, Penalties, make_optimizer
from vfl.linear.params import LinearParams
from vfl.model.credit import shares_of
from vfl.model.parts import ModelPart
from vfl.model.reasons import name_together
from vfl.model.state import State
from vfl.results import Coefficient, Coefficients, ModelDetails
from vfl.role.context import Site
from vfl.role.opening import MAX_OPENINGS
from vfl.role.protocol import GuestOutcome, Outcome


@dataclass
class WeightState(State):
    optimizer: OptimizerState
    # Whether the weights take in the features that only mark the gaps in a column of one number.
    has_gap_features: bool = True


@dataclass
class HostState(State):
    weights: WeightState
    sent: Transcript


@dataclass
class GuestState(State):
    weights: WeightState
    monitor: MonitorState
    secants: Secants


def _carried_over(earlier: HostWeights, features: list[Feature]) -> Floats:
    """Its weights for features that are standardised on other rows, by output."""
    places = {(each.column, each.category): at for at, each in enumerate(earlier.features)}
    weights = np.zeros((earlier.outputs, len(features)))
    for own, single in zip(weights, earlier.by_output(), strict=True):
        for at, feature in enumerate(features):
            if (was := places.get((feature.column, feature.category))) is not None:
                own[at] = single.weights[was] * (
                    feature.deviation / earlier.features[was].deviation
                )
    return weights


class Learner:
    def __init__(
        self,
        site: Site,
        split: Split,
        features: list[Feature],
        batches: list[Batch],
        earlier: ModelPart | None,
        restored: WeightState | None,
        *,
        l2: float,
        l1: float,
        outputs: int,
        intercepts: Floats | None,
        parties: int,
        row_weights: Floats | None = None,
    ) -> None:
        self._site, self._split, self._features, self._batches = site, split, features, batches
        self._matrix = FeatureMatrix(
            split.train, features, batches, intercepts is not None, row_weights
        )
        # The number of its weights for each output, and of steps in an epoch.
        self.width, self.steps, self.outputs = self._matrix.width, len(batches), outputs
        self.batch_rows = safeguards.rows_of_a_sum(split, len(batches))
        factors = np.ones(self.width)
        factors[: len(features)] = [each.penalty_factor for each in features]
        is_penalised = np.arange(self.width) < len(features)
        self._l2 = np.tile(l2 * factors * is_penalised, outputs)
        weights = np.zeros((outputs, self.width))
        if intercepts is not None:
            weights[:, -1] = intercepts
        if earlier is not None:
            model = earlier.model_as(HostWeights)
            weights[:, : len(features)] = _carried_over(model, features)
            if intercepts is not None:
                weights[:, -1] = [each.weights[-1] for each in model.by_output()]
        penalties = Penalties(l2, factors, l1 * np.sqrt(factors) * is_penalised)
        self._l1, params = np.tile(penalties.l1, outputs), site.params(LinearParams)
        self._optimizer = make_optimizer(params, weights.ravel(), self._matrix, penalties, parties)
        if restored is not None:
            is_kept = np.ones(self.width, bool)
            if not restored.has_gap_features:
                marks = [each.marks_gaps_in_numbers(split.train.kinds) for each in features]
                is_kept[np.flatnonzero(marks)] = False
            self._optimizer.restore(restored.optimizer.widened(np.tile(is_kept, outputs)))

    def weight_state(self) -> WeightState:
        return WeightState(self._optimizer.state())

    @property
    def weights(self) -> Floats:
        """Those at which scores and gradients are taken."""
        return self._optimizer.point

    @property
    def gradient_entries(self) -> int:
        """In all steps of the run."""
        return len(self.weights) * self.steps * self._site.job.params.rounds

    def batches(self) -> Iterator[tuple[Batch, BatchMatrix]]:
        """The rows of each step of an epoch, and their features X."""
        return zip(self._batches, self._matrix.batches, strict=True)

    def _by_output(self, vector: NDArray[Any]) -> NDArray[Any]:
        return vector.reshape(self.outputs, len(vector) // self.outputs)

    def scores(self, x: BatchMatrix, bound: int) -> Integers:
        """Xw. It is never clipped, since clipping makes correlated columns diverge."""
        scores = np.concatenate([x.scores(own) for own in self._by_output(self.weights)])
        if np.abs(scores).max() > bound:
            raise RunError(
                f"A score of {self._site.name} has passed ±{bound // SCALE}, so training diverges. "
                "Raise `params.l2`, lower `params.learning_rate`, or cap any heavy row weights.",
                public=True,
            )
        return scores

    def step(self, gradient: Floats, directive: Directive) -> None:
        """`gradient` is that of the mean loss, without the penalty."""
        self._optimizer.step(gradient + self._l2 * self.weights, directive)

    def final_scores(self) -> Integers:
        """For each output, those of the training rows and then of the validation rows."""
        parts = []
        for weights in self._by_output(self._optimizer.weights):
            parts.append(self._training_scores(weights))
            parts.append(score_rows(self._split.validation, self._features, weights))
        return np.concatenate(parts)

    def _coefficients(self) -> Coefficients:
        own = [
            Coefficient(**asdict(feature), weight=weight, output=at if self.outputs > 1 else None)
            for at, weights in enumerate(self._by_output(self._optimizer.weights).tolist())
            for feature, weight in zip(self._features, weights, strict=False)
        ]
        is_rescaled = self._site.params(LinearParams).is_rescaled
        return Coefficients(columns={self._site.name: own}, rescaled=is_rescaled)

    def _training_scores(self, weights: Floats) -> Integers:
        """For one output."""
        scores = np.empty(len(self._split.train), np.int64)
        for batch, x in self.batches():
            scores[batch] = x.scores(weights)
        return scores


class HostLearner(Learner):
    def __init__(
        self,
        site: Site,
        split: Split,
        earlier: ModelPart | None,
        restored: HostState | None,
        l2: float,
        l1: float,
        outputs: int = 1,
    ) -> None:
        batches = make_batches(site, len(split.train))
        features = safeguards.host_features(site, split, batches)
        if len(features) * outputs > MAX_OPENINGS:
            raise InputError(
                f"The features of {site.name} times the {outputs} classes are over {MAX_OPENINGS}. "
                "List some of its columns under `drop`.",
                public=True,
            )
        super().__init__(
            site,
            split,
            features,
            batches,
            earlier,
            restored.weights if restored else None,
            l2=l2,
            l1=l1,
            outputs=outputs,
            intercepts=None,
            parties=1 + len(site.job.hosts),
        )

    def outcome(self) -> Outcome:
        weights = self._optimizer.weights.tolist()
        model = HostWeights(features=self._features, weights=weights, outputs=self.outputs)
        details = ModelDetails(coefficients=self._coefficients())
        return Outcome(model, model.importance(), details=details)


class GuestLearner(Learner):
    """It also has the intercepts, and watches the loss."""

    def __init__(
        self,
        site: Site,
        split: Split,
        loss: Loss,
        hosts: int,
        earlier: ModelPart | None = None,
        restored: GuestState | None = None,
    ) -> None:
        super().__init__(
            site,
            split,
            guest_features(split.train),
            make_batches(site, len(split.train)),
            earlier,
            restored.weights if restored else None,
            l2=loss.l2,
            l1=loss.l1,
            outputs=loss.outputs,
            intercepts=loss.first_intercepts,
            parties=1 + hosts,
            row_weights=None if loss.mean_weight is None else loss.weights / loss.mean_weight,
        )
        self._loss, tol = loss, site.params(LinearParams).tol
        self._alone = hosts == 0
        total_weight = loss.weights.sum()
        self.monitor = LossMonitor(
            tol, self.steps, total_weight, restored.monitor if restored else None, loss.mean_weight
        )
        self._secants = restored.secants if restored else Secants()

    def state(self) -> GuestState:
        return GuestState(self.weight_state(), self.monitor.state(), self._secants)

    def directive(self, z: Integers, step: Step) -> Directive:
        """Where the guest has the summed scores in the clear."""
        curvature = step.curvature
        if self._loss.objective.is_unevenly_curved and self.steps == 1:
            d = step.residuals.astype(np.float64) * (step.scale / self._loss.unit)
            curvature = self._secants.curvature(curvature, z / SCALE, d)
        return self.monitor.directive(step.loss, curvature)

    def step(self, gradient: Floats, directive: Directive) -> None:
        """The guest's XᵀSX shows where the heavy rows are, though not in which mini-batch."""
        if self.steps == 1:
            directive = directive._replace(curvature=directive.curvature / self.monitor.caution)
        super().step(gradient, directive)

    def _plain_product(self, x: BatchMatrix, residuals: Integers) -> Floats:
        return np.concatenate([x.plain_product(own) for own in self._by_output(residuals)])

    def step_on(self, x: BatchMatrix, step: Step, directive: Directive) -> None:
        """Where the guest has the residuals in the clear."""
        product = self._plain_product(x, step.residuals) * step.scale
        self.step(product / (SCALE * self._loss.unit * x.rows), directive)

    def outcome(self, hosts_scores: Integers | int) -> GuestOutcome:
        """Takes the sum of the hosts' `final_scores`."""
        own, split, loss = self.final_scores(), self._split, self._loss
        by_output = np.split(self._by_output(own + hosts_scores), [len(split.train)], axis=1)
        train, validation = (each.ravel() for each in by_output)
        self._diagnose(train)
        slope, shift = loss.calibrate(train)
        weights = self._optimizer.weights.tolist()
        model = GuestWeights(
            features=self._features, weights=weights, outputs=self.outputs, slope=slope, shift=shift
        )
        coefficients = self._coefficients()
        coefficients.slope, coefficients.shift = slope, shift
        if self.outputs > 1:
            coefficients.intercepts = [each.weights[-1] for each in model.by_output()]
        else:
            coefficients.intercept = weights[-1]
        margins = model.margins(validation) + split.validation.offsets
        by_party = self._importance_by_party(slope, margins, own, hosts_scores)
        return GuestOutcome(
            model,
            model.importance(),
            loss.objective.scores(model.margins(train) + split.train.offsets),
            loss.objective.scores(margins),
            margins,
            details=ModelDetails(
                history={"train": list(map(loss.as_reported, self.monitor.losses))},
                coefficients=coefficients,
                importance_by_party=by_party,
                importance_by_party_on=None if by_party is None else "validation",
            ),
        )

    def _importance_by_party(
        self, slope: float, margins: Floats, own: Integers, hosts_scores: Integers | int
    ) -> dict[str, float] | None:
        """Several hosts count together, since only the sum of their scores is known."""
        job, train, validation = self._site.job, len(self._split.train), self._split.validation
        if isinstance(hosts_scores, int) or not len(validation):
            return None
        parts = {}
        for name, scores in ((job.guest, own), (name_together(job.guest, job.hosts), hosts_scores)):
            by_row = self._by_output(scores).T
            parts[name] = slope / SCALE * (by_row[train:] - by_row[:train].mean(axis=0))
        before = margins - sum(parts.values())
        return shares_of(self._loss.objective, validation.labels, before, parts)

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
        loss, weights, rows = self._loss, self._optimizer.weights, len(self._split.train)
        step = loss.evaluate(z, slice(None))
        d = self._by_output(step.residuals)
        parts = [self._plain_product(x, d[:, batch].ravel()) for batch, x in self.batches()]
        gradient = np.sum(parts, axis=0) * step.scale / (SCALE * loss.unit)
        gradient += rows * self._l2 * weights
        # What is left of it once `l1` has pulled.
        l1 = rows * self._l1
        gradient += np.where(weights, l1 * np.sign(weights), -np.clip(gradient, -l1, l1))
        slope = float(np.linalg.norm(gradient))
        if slope == 0:
            return 0.0
        direction = gradient / slope
        moves = np.array([self._training_scores(own) for own in self._by_output(direction)]) / SCALE
        curvature = np.sum(loss.weights * loss.second_derivatives(z) * moves**2)
        curvature += rows * (self._l2 @ direction**2)
        return float(slope**2 / (2 * max(curvature, 1e-12)) / loss.weights.sum())


def check_features(site: Site, split: Split) -> None:
    if not site.is_guest:
        batches = make_batches(site, len(split.train))
        columns = len(safeguards.host_features(site, split, batches))
        if safeguards.has_few_rows(rows := safeguards.rows_of_a_sum(split, len(batches)), columns):
            safeguards.warn_of_few_rows(site, site.name, rows)
