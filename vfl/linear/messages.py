"""The messages that both linear protocols have, at the start and at the end of training."""

from dataclasses import replace
from typing import Annotated, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat

from vfl.arrays import Floats, Integers, Positions
from vfl.exposure.evidence import Told
from vfl.exposure.linear import HostScores
from vfl.linear import safeguards
from vfl.linear.batches import Batch
from vfl.linear.convergence import Directive
from vfl.linear.features import BITS, MOST_SCORE_BITS
from vfl.linear.losses import MOST_FEATURE_BITS
from vfl.linear.model import HostWeights
from vfl.linear.params import LinearParams
from vfl.linear.side import GuestSide, HostSide
from vfl.role import sums
from vfl.role.contents import Ciphertexts, Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.role.protocol import Outcome
from vfl.role.rounds import Rounds


class FeatureCount(NamedTuple):
    kept: Natural
    dropped: Natural


RESIDUALS = Message("residuals", TO_HOST, Ciphertexts(), "d for each row.", reveals=None)
DIRECTIVE = Message[Directive](
    "directive",
    TO_HOST,
    Json(Directive),
    "With fixed steps, the curvature for a step, and whether to restart or stop.",
    reveals="When the loss rises or settles, and its curvature to a power of two, which can hint "
    "at the rate of positives, at the spread of counts against their mean, and at the row weights.",
    is_optional=True,
)
L1 = Message[float](
    "l1",
    TO_HOST,
    Json(NonNegativeFloat),
    "With `params.l1`, that over the rows' weight and the targets' scale.",
    reveals="The scale of numeric targets, if the host knows or guesses the guest's `params.l1`. "
    "Its own job may have any other value above 0.",
    is_optional=True,
)
FEATURES = Message[FeatureCount](
    "features",
    TO_GUEST,
    Json(FeatureCount),
    "How many features it has kept, and how many it has dropped.",
    reveals="How many features each host trains on, and how many more would single out a few "
    "customers.",
)
FEATURE_BITS = Message[int](
    "feature bits",
    TO_HOST,
    Json(Annotated[int, Field(ge=0, le=MOST_FEATURE_BITS)]),
    "Without fixed steps, the further bits that its features need in a gradient.",
    reveals="To a power of four, how far the heavy rows outweigh the usual ones.",
    is_optional=True,
)
SCORE_BITS = Message[int](
    "score bits",
    TO_HOST,
    Json(Annotated[int, Field(ge=BITS, le=MOST_SCORE_BITS)]),
    "With amounts or counts, the fractional bits of the final scores.",
    reveals="To a power of two, how closely the model fits, or how far a few targets lie out.",
    is_optional=True,
)
OWN_GRADIENT = (
    "The gradient of its own columns in each step: how they correlate with the residuals. A column "
    "that singles out a row shows that row's residual. With whole counts, a column of categories "
    "shows their mean."
)
# For `InBrief`.
TO_A_HOST = (
    "how its own columns go with the model's errors in each step. Each label stays encrypted",
    "how training converges, which hints at the rate of each class and at the row weights",
)


def send_l1(party: Party, l1: float) -> None:
    for host in party.hosts if party.params(LinearParams).l1 else ():
        host.send(L1, l1)


def receive_l1(party: Party) -> float:
    return party.guest.receive(L1) if party.params(LinearParams).l1 else 0.0


def send_features(party: Party, side: HostSide) -> None:
    party.guest.send(FEATURES, FeatureCount(side.width, side.dropped))
    if not side.precision.rounds_features:
        side.more_bits = party.guest.receive(FEATURE_BITS)


def receive_features(party: Party, side: GuestSide, rounds: Rounds) -> int:
    """Applies the safeguards that depend on the hosts' features, and returns their number."""
    counts = {host.name: host.receive(FEATURES) for host in party.hosts}
    for host, (kept, dropped) in counts.items():
        if dropped:
            party.log.note(
                f"{host} has dropped {dropped} of its {kept + dropped} features, since they would "
                "single out a few customers and give their labels away."
            )
        if safeguards.has_few_rows(side.batch_rows, kept):
            safeguards.warn_of_few_rows(party, host, side.batch_rows, side.counted)
    # In a run that resumes, the hosts have had their first gradient.
    if not rounds.done:
        widest, batches = max(each.kept for each in counts.values()), [at for at, _ in side.batches]
        safeguards.check_rare_labels(party, side.loss.objective, side.split, batches, widest)
    for peer in () if side.precision.rounds_features else party.hosts:
        side.more_bits = side.loss.feature_bits()
        peer.send(FEATURE_BITS, side.more_bits)
    return sum(each.kept for each in counts.values())


def receive_final_scores(party: Party, side: GuestSide, losses: list[float]) -> Integers:
    """The sum of the hosts'."""
    party.enter("score")
    for host in () if side.loss.objective.classes else party.hosts:
        host.send(SCORE_BITS, side.score_bits(losses))
    return sums.relay_keys_and_receive_sum(party, side.outputs * len(side.split))


def admit_scores(
    party: Party, side: HostSide, batch: Batch, scores: NDArray[Any], is_rough: bool = False
) -> None:
    """Before a step whose scores the guest sees, or could solve its gradient for."""

    def telling(rows: Positions) -> Told:
        every = np.full((side.outputs, len(side.split.train)), np.nan)
        every[:, batch] = scores.reshape(side.outputs, -1)
        return Told(every.T[rows])

    party.terms.admit_telling([side.split.train], telling, is_rough)


def send_final_scores(
    party: Party,
    side: HostSide,
    weights: Floats,
    sent: HostScores,
    *,
    seen_in_rounds: bool,
    is_taylor: bool = False,
) -> Outcome:
    party.enter("score")
    objective = party.job.params.objective_type
    bits = BITS if objective.most_classes else party.guest.receive(SCORE_BITS)
    precision = side.precision_with(bits)
    scores = side.final_scores(weights, precision)
    outcome = side.outcome(weights, precision, is_taylor or not objective.has_log_margins)
    model, by_row = cast("HostWeights", outcome.model), scores.reshape(side.outputs, -1).T
    party.terms.admit_telling(
        (side.split.train, side.split.validation),
        lambda rows: Told(by_row[rows], model.fingerprints()),
    )
    sums.send_final_scores(party, scores)
    measured = sent.exposure(party.name, scores / 2 ** (bits - BITS), seen_in_rounds)
    return replace(outcome, exposure=measured)
