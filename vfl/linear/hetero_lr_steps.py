"""What HeteroLR does alike with a coordinator and without, and its fixed steps.

Each party has an integer for each row. The residual d is their sum, times the row's weight where
that is applied under encryption. Hosts send their parts encrypted, and each party opens its
gradient G = Xᵀ[[d]] blindly. The two scripts differ in whose key that is under.

With fixed steps, the labels y = ±1 and the parties' summed scores z = Σ Xw, the Taylor residual is
d = z/4 − y/2. A linear regression has d = (z − y)/4 for the standardised targets y, which is exact.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeFloat

import fastahe
from fastahe import EncryptedArray
from fastahe.plugin import Capability
from vfl.arrays import Integers
from vfl.exposure import linear as exposure
from vfl.linear import messages, safeguards
from vfl.linear.batches import Batch, require_batches_fit
from vfl.linear.features import RESIDUAL_BOUND, SCALE, gradient_bound
from vfl.linear.learner import LARGEST_SCORE, GuestLearner, GuestState, HostState, Learner
from vfl.linear.losses import Quadratic
from vfl.linear.matrix import BatchMatrix
from vfl.linear.messages import DIRECTIVE
from vfl.linear.side import USUAL_BOUND, GuestSide, HostSide
from vfl.model.state import State
from vfl.role import keys
from vfl.role.contents import Ciphertexts, Json
from vfl.role.context import Party, Site
from vfl.role.encrypted import EncryptedRows, receive_encrypted, send_encrypted
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.protocol import GuestOutcome, Outcome
from vfl.role.round_keys import RoundKey

# On the root mean square of a party's part.
PART_BOUND = 64 * SCALE


class Scales(NamedTuple):
    penalty: NonNegativeFloat
    # Whether the residuals are multiplied by row weights under encryption.
    is_weighted: bool
    # Whether the first rounds show the guest nothing of a host's scores.
    starts_hidden: bool


SCALES = Message[Scales](
    "scales",
    TO_HOST,
    Json(Scales),
    "`l2` over the rows' weight, and how the residuals are formed.",
    reveals="Whether rows have weights, their root mean square, and whether a few are very heavy.",
)
SINGLED_OUT = Message[bool](
    "singled out",
    TO_HOST,
    Json(bool),
    "From a guest that runs alone, whether its features single out 40 or more customers.",
    reveals="Whether the guest has many categories of a single customer, or the like.",
    is_optional=True,
)
SCORES = Message("scores", TO_GUEST, Ciphertexts(), "Its part of d for each row.", reveals=None)
PRODUCT = Message[float](
    "product",
    TO_GUEST,
    Json(float),
    "With fixed steps, w·G, for the loss.",
    reveals="The loss in each step, and from each host one number: its weights times its gradient.",
    is_optional=True,
)


def opening_bound(site: Site, rows: int, is_weighted: bool) -> int:
    """On all that is opened. It refuses a job whose key has no room for that."""
    residual = (1 + len(site.job.hosts)) * PART_BOUND + 2 * SCALE
    bound = gradient_bound(rows, residual * (Quadratic.WEIGHT_SCALE + 1 if is_weighted else 1))
    keys.require_room(site.job.backend, bound, "use fewer rows or the protocol vflwc")
    require_batches_fit(site, rows, USUAL_BOUND)
    if is_weighted:
        keys.fit_backend(site.job.backend, "The job", "weighting rows", [Capability.PRODUCTS])
    return bound


class GuestSteps(ABC):
    def __init__(
        self, party: Party, side: GuestSide, factors: Integers | None, targets: Integers
    ) -> None:
        """`factors` are the row weights. The root mean square of the `targets` y is `SCALE`."""
        self._party, self.side, self.factors, self._targets = party, side, factors, targets
        bound = opening_bound(party, len(targets), factors is not None)
        self.opening_bound = side.prepare_openings(bound)
        self.residual_bound = RESIDUAL_BOUND if factors is None else None
        # It opens its gradient, and yᵀd for the loss.
        self.openings = side.width + 1
        if party.recording is not None:
            are_many = safeguards.singles_out_many(side.matrix, side.split.train.headcount)
            for host in party.hosts:
                host.send(SINGLED_OUT, are_many)

    def begin(self) -> None:  # noqa: B027
        """The last of the setting up, once the keys have come."""

    @abstractmethod
    def own_part(self, batch: Batch, x: BatchMatrix) -> Integers: ...

    def receive_residuals(self, key: RoundKey, batch: Batch, own_part: Integers) -> EncryptedRows:
        """[[d]], from the hosts' encrypted parts and its own."""
        d = receive_encrypted(self._party.hosts, SCORES, key, len(own_part)) + own_part
        return d if self.factors is None else d * self.factors[batch]

    def products(self, batch: Batch, x: BatchMatrix, d: EncryptedRows) -> EncryptedArray:
        """Xᵀ[[d]], and then yᵀ[[d]]."""
        return fastahe.concatenate([self.side.encrypted_product(x, d), d.dot(self._targets[batch])])

    @abstractmethod
    def direct_and_step(self, batch: Batch, x: BatchMatrix, opened: Integers) -> bool:
        """Takes the opened `products`, and tells the hosts how to step. Returns whether to stop."""

    @abstractmethod
    def state(self) -> State: ...

    @property
    @abstractmethod
    def _losses(self) -> list[float]: ...

    @abstractmethod
    def _outcome(self, summed: Integers) -> GuestOutcome: ...

    def receive_final_scores(self) -> GuestOutcome:
        party, side = self._party, self.side
        summed = messages.receive_final_scores(party, side, self._losses)
        measured = exposure.of_labels(side.loss.objective, side.split, party.job.hosts, summed)
        return replace(self._outcome(summed), exposure=measured)


class HostSteps(ABC):
    def __init__(self, party: Party, side: HostSide, is_weighted: bool) -> None:
        self._party, self.side, self.is_weighted = party, side, is_weighted
        bound = opening_bound(party, len(side.split.train), is_weighted)
        self.opening_bound, self._shows_scores = side.prepare_openings(bound), False
        if party.recording is not None and party.guest.receive(SINGLED_OUT):
            safeguards.require_consent_to_single_out(party)
            self._shows_scores = True

    def begin(self) -> None:  # noqa: B027
        """The last of the setting up, once the keys have come."""

    def expose_scores_of_each_round(self) -> None:
        """For a guest with so many columns that it may solve its gradient for them."""
        safeguards.admit_shown_scores(self._party, self.side.batch_rows, self.side.counted)
        self._shows_scores = True

    @abstractmethod
    def _own_part(self, batch: Batch, x: BatchMatrix) -> Integers: ...

    def send_part(self, key: RoundKey, batch: Batch, x: BatchMatrix) -> Integers:
        own_part = self._own_part(batch, x)
        send_encrypted([self._party.guest], SCORES, key, own_part, LARGEST_SCORE)
        return own_part

    @abstractmethod
    def report_and_step(self, x: BatchMatrix, opened: Integers) -> bool:
        """Takes the opened Xᵀd, and steps as the guest directs. Returns whether to stop."""

    @abstractmethod
    def end_round(self) -> State: ...

    @abstractmethod
    def send_final_scores(self) -> Outcome: ...


class FixedGuestSteps(GuestSteps):
    def __init__(self, party: Party, side: GuestSide, restored: GuestState | None) -> None:
        assert isinstance(side.loss, Quadratic)
        super().__init__(party, side, side.loss.factors, side.loss.targets)
        self._loss, self._learner = side.loss, GuestLearner(side, len(party.hosts), restored)

    def own_part(self, batch: Batch, x: BatchMatrix) -> Integers:
        pulls = np.rint(self._loss.pulls[batch] * Quadratic.PLAIN_UNIT).astype(np.int64)
        return np.asarray(self._learner.scores(x, PART_BOUND) - pulls)

    def direct_and_step(self, batch: Batch, x: BatchMatrix, opened: Integers) -> bool:
        hosts, loss, learner = self._party.hosts, self._loss, self._learner
        gradient, y_dot_d = opened[:-1] / loss.unit / SCALE, float(opened[-1] / loss.unit)
        w_dot_g = sum(host.receive(PRODUCT) for host in hosts) + learner.weights @ gradient
        batch_loss = loss.loss(batch, float(w_dot_g), y_dot_d)
        directive = learner.monitor.directive(batch_loss, loss.curvature(batch))
        for host in hosts:
            host.send(DIRECTIVE, directive)
        learner.step(gradient / x.rows, directive)
        return directive.stop

    def state(self) -> State:
        return self._learner.state()

    @property
    def _losses(self) -> list[float]:
        return self._learner.monitor.losses

    def _outcome(self, summed: Integers) -> GuestOutcome:
        return self._learner.outcome(summed)


class FixedHostSteps(HostSteps):
    def __init__(
        self, party: Party, side: HostSide, is_weighted: bool, restored: HostState | None
    ) -> None:
        super().__init__(party, side, is_weighted)
        self._unit = Quadratic.WEIGHTED_UNIT if is_weighted else Quadratic.PLAIN_UNIT
        parties = 1 + len(party.job.hosts)
        self._learner = Learner(side, restored.weights if restored else None, parties)
        self._sent = exposure.HostScores(side.split, restored.sent if restored else None, 1, "<i4")

    def _own_part(self, batch: Batch, x: BatchMatrix) -> Integers:
        scores = self._learner.scores(x, PART_BOUND)
        if self._shows_scores:
            messages.admit_scores(self._party, self.side, batch, scores)
        self._sent.note(batch, scores)
        return scores

    def report_and_step(self, x: BatchMatrix, opened: Integers) -> bool:
        guest, gradient = self._party.guest, opened / (self._unit * SCALE)
        guest.send(PRODUCT, float(self._learner.weights @ gradient))
        directive = guest.receive(DIRECTIVE)
        self._learner.step(gradient / x.rows, directive)
        return directive.stop

    def end_round(self) -> State:
        if self._shows_scores:
            self._sent.end_round()
        return HostState(self._learner.weight_state(), self._sent.transcript)

    def send_final_scores(self) -> Outcome:
        weights, is_seen = self._learner.final_weights, self._shows_scores
        return messages.send_final_scores(
            self._party, self.side, weights, self._sent, seen_in_rounds=is_seen, is_taylor=True
        )
