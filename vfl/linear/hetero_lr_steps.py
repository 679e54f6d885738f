"""The steps that HeteroLR takes alike with a coordinator and without.

With labels y = ±1 and the parties' summed scores z = Σ Xw, the Taylor residual is d = z/4 − y/2.
A linear regression has d = (z − y)/4 for the standardised targets y, which is exact. Hosts send
their scores encrypted, and each party opens its gradient G = Xᵀ[[d]] blindly. The two scripts
differ in whose key that is under.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Floats, Integers
from vfl.data.rows import Split
from vfl.exposure import linear as exposure
from vfl.linear import safeguards
from vfl.linear.batches import Batch, require_batches_fit
from vfl.linear.convergence import Directive
from vfl.linear.features import RESIDUAL_BOUND, SCALE, gradient_bound
from vfl.linear.learner import GuestLearner, GuestState, HostLearner, HostState
from vfl.linear.losses import Quadratic, quadratic_loss
from vfl.linear.matrix import BatchMatrix
from vfl.linear.messages import DIRECTIVE, receive_l1, send_l1
from vfl.linear.params import LinearParams
from vfl.objectives import Objective
from vfl.role import keys, sums
from vfl.role.contents import Ciphertexts, Json
from vfl.role.context import Party, Site
from vfl.role.encrypted import EncryptedRows, receive_encrypted, send_encrypted
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.protocol import GuestOutcome, Outcome
from vfl.role.round_keys import RoundKey
from vfl.role.rounds import Rounds

SCORE_BOUND = 64 * SCALE


class Scales(NamedTuple):
    penalty: NonNegativeFloat
    # The residuals are integers over this.
    unit: Annotated[int, Field(ge=Quadratic.PLAIN_UNIT, le=Quadratic.WEIGHTED_UNIT)]


SCALES = Message[Scales](
    "scales",
    TO_HOST,
    Json(Scales),
    "`l2` over the rows' weight, and the residuals' scale.",
    reveals="Whether rows have weights, and their root mean square.",
)
SCORES = Message("scores", TO_GUEST, Ciphertexts(), "Its score for each row.", reveals=None)
PRODUCT = Message[float](
    "product",
    TO_GUEST,
    Json(float),
    "w·G, for the loss.",
    reveals="The loss in each step, and from each host one number: its weights times its gradient.",
)


@dataclass(frozen=True)
class _FixedPoint:
    """The numbers ([[hidden]] + known) / unit.

    Dividing only changes the unit, and plain terms gather in `known`. So a formula costs one
    encrypted addition for each row, when its `integers` are asked for.
    """

    hidden: EncryptedRows
    unit: int
    known: Integers | int = 0

    def __truediv__(self, divisor: int) -> "_FixedPoint":
        return replace(self, unit=self.unit * divisor)

    def __add__(self, plain: Floats) -> "_FixedPoint":
        return replace(self, known=self.known + np.rint(plain * self.unit).astype(np.int64))

    def __sub__(self, plain: Floats) -> "_FixedPoint":
        return self + -plain

    def integers(self) -> EncryptedRows:
        """The numbers times `unit`."""
        return self.hidden + np.broadcast_to(self.known, len(self.hidden))


def opening_bound(site: Site, rows: int, unit: int) -> int:
    """On all that is opened. It refuses a job whose key has no room for that."""
    residual = (1 + len(site.job.hosts)) * SCORE_BOUND + 2 * SCALE
    weight = 1 if unit == Quadratic.PLAIN_UNIT else Quadratic.WEIGHT_SCALE + 1
    bound = gradient_bound(rows, residual * weight)
    keys.require_room(site.job.backend, bound, "use fewer rows or the protocol vflwc")
    require_batches_fit(site, rows)
    return bound


class GuestSteps:
    def __init__(self, party: Party, split: Split, objective: Objective, rounds: Rounds) -> None:
        """It sends the hosts their penalties and the residuals' unit."""
        self._party, self._split, earlier = party, split, rounds.start.earlier
        self.loss = loss = quadratic_loss(
            objective, split.train, party.params(LinearParams), earlier
        )
        self.opening_bound = opening_bound(party, len(split.train), loss.unit)
        self.residual_bound = RESIDUAL_BOUND if loss.factors is None else None
        for host in party.hosts:
            host.send(SCALES, Scales(loss.l2, loss.unit))
        send_l1(party, loss.l1)
        restored = rounds.restore(GuestState)
        self.learner = GuestLearner(party, split, loss, len(party.hosts), earlier, restored)
        # It opens its gradient, and yᵀd for the loss.
        self.openings = self.learner.width + 1

    def scores(self, x: BatchMatrix) -> Floats:
        return self.learner.scores(x, SCORE_BOUND) / SCALE

    def receive_residuals(self, key: RoundKey, batch: Batch, own_z: Floats) -> EncryptedRows:
        """[[d]], from the hosts' encrypted scores and its own."""
        theirs = receive_encrypted(self._party.hosts, SCORES, key, len(own_z))
        z = _FixedPoint(theirs, SCALE) + own_z
        d = (z / 4 - self.loss.pulls[batch]).integers()
        return d if self.loss.factors is None else d * self.loss.factors[batch]

    def products(self, batch: Batch, x: BatchMatrix, d: EncryptedRows) -> EncryptedArray:
        """Xᵀ[[d]], and then yᵀ[[d]]."""
        return fastahe.concatenate([x.encrypted_product(d), d.dot(self.loss.targets[batch])])

    def direct_and_step(self, batch: Batch, x: BatchMatrix, opened: NDArray[Any]) -> Directive:
        """Takes the opened `products`. It works out the loss, and sends the hosts the directive."""
        hosts, loss, learner = self._party.hosts, self.loss, self.learner
        gradient, y_dot_d = opened[:-1] / loss.unit / SCALE, float(opened[-1] / loss.unit)
        w_dot_g = sum(host.receive(PRODUCT) for host in hosts) + learner.weights @ gradient
        batch_loss = loss.loss(batch, w_dot_g, y_dot_d)
        directive = learner.monitor.directive(batch_loss, loss.curvature(batch))
        for host in hosts:
            host.send(DIRECTIVE, directive)
        learner.step(gradient / x.rows, directive)
        return directive

    def receive_final_scores(self) -> GuestOutcome:
        party, split = self._party, self._split
        party.enter("score")
        summed = sums.relay_keys_and_receive_sum(party, len(split))
        measured = exposure.of_labels(self.loss.objective, split, party.job.hosts, summed)
        return replace(self.learner.outcome(summed), exposure=measured)


class HostSteps:
    def __init__(self, party: Party, split: Split, rounds: Rounds) -> None:
        """It receives its penalties and the residuals' unit."""
        self._party, restored = party, rounds.restore(HostState)
        penalty, self.unit = party.guest.receive(SCALES)
        self.opening_bound = opening_bound(party, len(split.train), self.unit)
        earlier, l1 = rounds.start.earlier, receive_l1(party)
        self.learner = HostLearner(party, split, earlier, restored, penalty, l1)
        self._scores = exposure.HostScores(
            split, restored.sent if restored else None, seen_in_rounds=False
        )

    def expose_scores_of_each_round(self) -> None:
        """For a guest with so many columns that it may solve its gradient for them."""
        safeguards.warn_of_shown_scores(self._party, self.learner.batch_rows)
        self._scores.seen_in_rounds = True

    def send_scores(self, key: RoundKey, batch: Batch, x: BatchMatrix) -> Integers:
        own_z = self.learner.scores(x, SCORE_BOUND)
        self._scores.note(batch, own_z)
        send_encrypted([self._party.guest], SCORES, key, own_z, SCORE_BOUND)
        return own_z

    def report_and_step(self, x: BatchMatrix, opened: NDArray[Any]) -> Directive:
        """Takes the opened Xᵀd. It sends its part of the loss, and steps as it is directed."""
        guest, gradient = self._party.guest, opened / (self.unit * SCALE)
        guest.send(PRODUCT, float(self.learner.weights @ gradient))
        directive = guest.receive(DIRECTIVE)
        self.learner.step(gradient / x.rows, directive)
        return directive

    def end_round(self) -> HostState:
        self._scores.end_round()
        return HostState(self.learner.weight_state(), self._scores.transcript)

    def send_final_scores(self) -> Outcome:
        party = self._party
        party.enter("score")
        scores = self.learner.final_scores()
        sums.send_final_scores(party, scores)
        return replace(self.learner.outcome(), exposure=self._scores.exposure(party.name, scores))
