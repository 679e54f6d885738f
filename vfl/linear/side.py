"""One party's side of a linear model while it trains: its features, penalties and first weights.

Weights have the shape (outputs, width). Nothing here sends anything.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fastahe import EncryptedArray
from vfl.arrays import Floats, Integers
from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.linear import safeguards
from vfl.linear.batches import Batch, make_batches, require_batches_fit
from vfl.linear.features import BITS, SCALE, Feature, Precision, guest_features, narrowness
from vfl.linear.losses import Loss
from vfl.linear.matrix import BatchMatrix, FeatureMatrix, score_rows
from vfl.linear.model import GuestWeights, HostWeights
from vfl.linear.optimizers import Penalties
from vfl.linear.params import LinearParams
from vfl.model.credit import shares_of
from vfl.model.parts import ModelPart
from vfl.model.reasons import name_together
from vfl.results import Coefficient, Coefficients, ModelDetails
from vfl.role.context import Site
from vfl.role.encrypted import EncryptedRows
from vfl.role.opening import MAX_OPENINGS
from vfl.role.protocol import GuestOutcome, Outcome

# Up to here, the bound on a party's integer features does not depend on them.
USUAL_BOUND = 8 * SCALE
# A gradient resolves a column's usual spread to so many bits, or if the key lacks room, to none.
_SPREAD_BITS = 4
# Without any penalty, a category whose rows all have one label has no optimum to search for.
_LEAST_L2_OF_CATEGORIES = 1e-3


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


class Side:
    def __init__(
        self,
        site: Site,
        split: Split,
        matrix: FeatureMatrix,
        batches: list[Batch],
        precision: Precision,
        earlier: ModelPart | None,
        *,
        l2: float,
        l1: float,
        outputs: int,
        intercepts: Floats | None,
    ) -> None:
        self.site, self.split, self.matrix, self.precision = site, split, matrix, precision
        self.features = features = matrix.features
        # The rows of each step of an epoch, and their features X.
        self.batches = list(zip(batches, matrix.batches, strict=True))
        self.width, self.outputs = matrix.width, outputs
        self.batch_rows = safeguards.rows_of_a_sum(split, len(batches))
        self.counted = split.train.headcount.noun
        factors = np.ones(self.width)
        factors[: len(features)] = [each.penalty_factor(precision) for each in features]
        self.is_penalised = np.arange(self.width) < len(features)
        self.penalties = Penalties(l2, factors, l1 * np.sqrt(factors) * self.is_penalised)
        self.l2 = l2 * factors * self.is_penalised
        if site.job.params.objective_type.has_log_margins and not precision.rounds_features:
            least = _LEAST_L2_OF_CATEGORIES / len(split.train) * factors
            at = [at for at, each in enumerate(features) if each.category is not None]
            self.l2[at] = np.maximum(self.l2, least)[at]
        # The weights of a constant score, and those that training starts from.
        self.blank = np.zeros((outputs, self.width))
        if intercepts is not None:
            self.blank[:, -1] = intercepts
        self.start = self.blank.copy()
        if earlier is not None:
            model = earlier.model_as(HostWeights)
            self.start[:, : len(features)] = _carried_over(model, features)
            if intercepts is not None:
                self.start[:, -1] = [each.weights[-1] for each in model.by_output()]
        self.narrowness = narrowness(split.train, features)
        # What `Loss.feature_bits` asks of every feature.
        self.more_bits = 0
        self._boosts, self._largest = np.ones(self.width), USUAL_BOUND

    @property
    def gradient_entries(self) -> int:
        """In all steps of a usual run."""
        return self.blank.size * len(self.batches) * self.site.params(LinearParams).usual_epochs

    def prepare_openings(self, bound: int) -> int:
        """Takes the bound on a gradient of usual features, and returns that on this party's.

        Where a few far values set a column's deviation, its gradient gets more bits, up to those
        that could matter under the penalty.
        """
        sizes = self.matrix.sizes()
        if not self.precision.rounds_features:
            bits = np.log2(self.narrowness) + _SPREAD_BITS - BITS
            useful = 5 - BITS - math.log2(max(self.penalties.l2, 1e-300)) / 2
            bits = np.ceil(np.minimum(bits, useful)).clip(0)
            room = self.site.job.backend.max_bits - 1 - (bound - 1).bit_length()
            if (most := int(bits.max(initial=0))) > room + _SPREAD_BITS:
                raise InputError(
                    f"A few values of the column {self.features[int(bits.argmax())].column!r} lie "
                    f"so far out that its sums need {most - room} more bits. Raise "
                    "`backend.max_bits` by that, mend those values, or take the column's logarithm."
                )
            self._boosts[: len(bits)] = 2 ** np.minimum(bits + self.more_bits, room)
            if self._boosts.max(initial=1) == 1:
                # Integers of 16 bits multiply faster, and a sparse column loses nothing to them.
                is_sparse = np.append(self.narrowness, 1)[: self.width] < 4
                self._boosts /= 2 ** (is_sparse * np.ceil(np.log2(sizes / (2**15 - 1))).clip(0))
        largest = np.max(sizes * self._boosts, initial=USUAL_BOUND)
        self._largest = math.ceil(largest)
        require_batches_fit(self.site, len(self.split.train), self._largest)
        return bound * int(self._boosts.max(initial=1))

    def encrypted_product(self, x: BatchMatrix, residuals: EncryptedRows) -> EncryptedArray:
        return x.encrypted_product(residuals, self._boosts, self._largest)

    def opened_product(self, opened: NDArray[np.int64]) -> Floats:
        """Xᵀd by output, from the opened `encrypted_product`s."""
        return np.asarray(opened.reshape(self.outputs, self.width) / (SCALE * self._boosts))

    def training_scores(self, weights: Floats) -> Integers:
        """For one output, in the features' unit."""
        scores = np.empty(len(self.split.train), np.int64)
        for batch, x in self.batches:
            scores[batch] = x.scores(weights)
        return scores

    def precision_with(self, score_bits: int) -> Precision:
        """That of the model. Scores with more bits are of no use on rounded features."""
        if score_bits == BITS:
            return self.precision
        return Precision(score_bits, clip=self.precision.clip)

    def final_scores(self, weights: Floats, precision: Precision) -> Integers:
        """For each output, those of the training rows and then of the validation rows."""
        parts = []
        for own in weights:
            if precision.score_bits == BITS:
                parts.append(self.training_scores(own))
            else:
                parts.append(score_rows(self.split.train, self.features, own, precision))
            parts.append(score_rows(self.split.validation, self.features, own, precision))
        return np.concatenate(parts)

    def _coefficients(self, weights: Floats, is_rescaled: bool) -> Coefficients:
        own = [
            Coefficient(
                column=each.column,
                category=each.category,
                mean=each.mean,
                deviation=each.deviation,
                weight=weight,
                output=at if self.outputs > 1 else None,
            )
            for at, single in enumerate(weights.tolist())
            for each, weight in zip(self.features, single, strict=False)
        ]
        return Coefficients(columns={self.site.name: own}, rescaled=is_rescaled)


class HostSide(Side):
    def __init__(
        self,
        site: Site,
        split: Split,
        precision: Precision,
        earlier: ModelPart | None,
        l2: float,
        l1: float,
        outputs: int = 1,
    ) -> None:
        batches = make_batches(site, len(split.train))
        matrix, self.dropped = safeguards.host_matrix(site, split, batches, precision)
        if matrix.width * outputs > MAX_OPENINGS:
            raise InputError(
                f"The features of {site.name} times the {outputs} classes are over {MAX_OPENINGS}. "
                "List some of its columns under `drop`.",
                public=True,
            )
        super().__init__(
            site,
            split,
            matrix,
            batches,
            precision,
            earlier,
            l2=l2,
            l1=l1,
            outputs=outputs,
            intercepts=None,
        )

    def outcome(self, weights: Floats, precision: Precision, is_rescaled: bool) -> Outcome:
        model = HostWeights(
            features=self.features,
            weights=weights.ravel().tolist(),
            outputs=self.outputs,
            precision=precision,
        )
        details = ModelDetails(coefficients=self._coefficients(weights, is_rescaled))
        return Outcome(model, model.importance(), details=details)


class GuestSide(Side):
    """It also has the intercepts and the loss."""

    def __init__(
        self, site: Site, split: Split, precision: Precision, earlier: ModelPart | None, loss: Loss
    ) -> None:
        self.loss, batches = loss, make_batches(site, len(split.train))
        features = guest_features(split.train)
        super().__init__(
            site,
            split,
            FeatureMatrix(split.train, features, batches, precision, intercept=True),
            batches,
            precision,
            earlier,
            l2=loss.l2,
            l1=loss.l1,
            outputs=loss.outputs,
            intercepts=loss.first_intercepts,
        )

    def score_bits(self, losses: list[float]) -> int:
        """Those of the model that has come to these losses."""
        return BITS if self.loss.objective.classes else self.loss.score_bits(losses[-1])

    def outcome(
        self, weights: Floats, losses: list[float], hosts_scores: Integers | int
    ) -> tuple[GuestOutcome, Integers]:
        """Takes the sum of the hosts' `final_scores`.

        It also returns the summed scores of the training rows, in the features' unit.
        """
        split, loss, precision = self.split, self.loss, self.precision_with(self.score_bits(losses))
        own = self.final_scores(weights, precision)
        summed = (own + hosts_scores).reshape(self.outputs, -1)
        train, validation = (each.ravel() for each in np.split(summed, [len(split.train)], axis=1))
        z = np.rint(train / 2 ** (precision.score_bits - BITS)).astype(np.int64)
        slope, shift = loss.calibrate(z)
        model = GuestWeights(
            features=self.features,
            weights=weights.ravel().tolist(),
            outputs=self.outputs,
            precision=precision,
            slope=slope,
            shift=shift,
        )
        coefficients = self._coefficients(weights, loss.is_rescaled)
        coefficients.slope, coefficients.shift = slope, shift
        if self.outputs > 1:
            coefficients.intercepts = weights[:, -1].tolist()
        else:
            coefficients.intercept = model.weights[-1]
        margins = model.margins(validation) + split.validation.offsets
        by_party = self._importance_by_party(slope / model.unit, margins, own, hosts_scores)
        outcome = GuestOutcome(
            model,
            model.importance(),
            loss.objective.scores(model.margins(train) + split.train.offsets),
            loss.objective.scores(margins),
            margins,
            loss_name=loss.name,
            details=ModelDetails(
                history={"train": list(map(loss.as_reported, losses))},
                coefficients=coefficients,
                importance_by_party=by_party,
                importance_by_party_on=None if by_party is None else "validation",
            ),
        )
        return outcome, z

    def _importance_by_party(
        self, factor: float, margins: Floats, own: Integers, hosts_scores: Integers | int
    ) -> dict[str, float] | None:
        """Several hosts count together, since only the sum of their scores is known."""
        job, train, validation = self.site.job, len(self.split.train), self.split.validation
        if isinstance(hosts_scores, int) or not len(validation):
            return None
        parts = {}
        for name, scores in ((job.guest, own), (name_together(job.guest, job.hosts), hosts_scores)):
            by_row = scores.reshape(self.outputs, -1).T
            parts[name] = factor * (by_row[train:] - by_row[:train].mean(axis=0))
        before = margins - sum(parts.values())
        return shares_of(self.loss.objective, validation.labels, before, parts, validation.weights)
