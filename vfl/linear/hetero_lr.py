"""HeteroLR: logistic regression with a coordinator that holds the key (Hardy et al., 2017).

With labels y = ±1 and the parties' summed scores z = Σ Xw, the Taylor residual is d = z/4 − y/2.
A linear regression has d = (z − y)/4 for the standardised targets y, which is exact.
Hosts send their scores encrypted, the guest returns [[d]], and each party opens its gradient
G = Xᵀ[[d]] blindly. During the rounds, no message holds anything about a single row in the clear.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeFloat, PositiveInt

import fastahe
from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.exposure import linear as exposure
from vfl.linear import guest_only, safeguards
from vfl.linear.batches import require_batches_fit
from vfl.linear.features import RESIDUAL_BOUND, SCALE, gradient_bound
from vfl.linear.fixed_point import FixedPoint
from vfl.linear.learner import GuestLearner, HostLearner, check_features
from vfl.linear.losses import Quadratic, quadratic_loss
from vfl.linear.messages import DIRECTIVE, L1, OWN_GRADIENT, RESIDUALS, receive_l1, send_l1
from vfl.linear.params import HeteroLrParams, LinearParams
from vfl.linear.prediction import PREDICTION
from vfl.objectives import Binary, Objective
from vfl.role import keys, masked_sum
from vfl.role.contents import Ciphertexts, Json
from vfl.role.context import Party, Site
from vfl.role.encrypted import receive_encrypted, send_encrypted
from vfl.role.messages import TO_COORDINATOR, TO_GUEST, TO_HOST, Message, Route
from vfl.role.opening import Openings
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.protocol import Protocol
from vfl.role.round_keys import MIN_ROWS_TO_RENEW, OwnKey, PeersKey, renewing_pays
from vfl.role.rounds import Rounds

SCORE_BOUND = 64 * SCALE


class Scales(NamedTuple):
    penalty: NonNegativeFloat
    # The residuals are integers over this.
    unit: Annotated[int, Field(ge=Quadratic.PLAIN_UNIT, le=Quadratic.WEIGHTED_UNIT)]


_TO_COORDINATOR = Route(("guest", "host"), ("coordinator",))
KEY = keys.key_message(_TO_COORDINATOR.back())
OPENINGS = Openings(_TO_COORDINATOR, reveals=OWN_GRADIENT)
SCALES = Message[Scales](
    "scales",
    TO_HOST,
    Json(Scales),
    "`l2` over the rows' weight, and the residuals' scale.",
    reveals="Whether rows have weights, and their root mean square.",
)
BATCHES = Message[int](
    "batches",
    TO_COORDINATOR,
    Json(PositiveInt),
    "The number of steps in an epoch.",
    reveals="The number of batches.",
)
RENEWAL = Message[bool](
    "renewal",
    TO_COORDINATOR,
    Json(bool),
    "Whether each round is to have a new key.",
    reveals=f"On `elgamal` and `bfv`, whether at least {MIN_ROWS_TO_RENEW:,} rows train.",
)
FEW_ROWS = Message[bool](
    "few rows",
    TO_GUEST,
    Json(bool),
    "Whether a batch has under 32 rows for each of its columns.",
    reveals="Whether a host has so many columns that its gradients say much about the labels.",
)
FEW_ROWS_AT_GUEST = Message[bool](
    "few rows",
    TO_HOST,
    Json(bool),
    "Whether a batch has under 8 rows for each of its columns.",
    reveals="Whether the guest has so many columns that its gradients show the hosts' scores.",
)
SCORES = Message("scores", TO_GUEST, Ciphertexts(), "Its score for each row.", reveals=None)
PRODUCT = Message[float](
    "product",
    TO_GUEST,
    Json(float),
    "w·G, for the loss.",
    reveals="The loss in each step, and from each host one number: its weights times its gradient.",
)
STOP = Message[bool](
    "stop", TO_COORDINATOR, Json(bool), "Whether to stop.", reveals="The number of rounds."
)


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    engine, hosts, coordinator = party.engine, party.hosts, party.coordinator
    loss = quadratic_loss(objective, split.train, party.params(LinearParams), rounds.start.earlier)
    bound = opening_bound(party, len(split.train), loss.unit)
    is_renewed = renewing_pays(party, len(split.train))
    coordinator.send(RENEWAL, is_renewed)
    for host in hosts:
        host.send(SCALES, Scales(loss.l2, loss.unit))
    send_l1(party, loss.l1)
    learner = GuestLearner(party, split, loss, len(hosts), rounds.start)
    key = PeersKey.receive(party, coordinator, KEY, is_renewed, party.log.flag)
    coordinator.send(BATCHES, learner.steps)
    # It opens its gradient, and yᵀd for the loss.
    coordinator.send(OPENINGS.quota, learner.width + 1)
    for host in hosts:
        host.send(FEW_ROWS_AT_GUEST, safeguards.shows_scores(learner.batch_rows, learner.width + 1))
        if host.receive(FEW_ROWS):
            safeguards.warn_of_few_rows(party, host.name, learner.batch_rows)
    keys.prepare(party, key.public, decryptions=learner.gradient_entries, bound=bound)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            y, own_z = loss.targets[batch], learner.scores(x, SCORE_BOUND) / SCALE
            z = FixedPoint(receive_encrypted(hosts, SCORES, key, x.rows), SCALE) + own_z
            d = (z / 4 - loss.pulls[batch]).integers()
            if loss.factors is not None:
                d = d * loss.factors[batch]
            d.send(hosts, RESIDUALS, key, residual_bound(loss))

            sums = key.complete(step, fastahe.concatenate([x.encrypted_product(d), d.dot(y)]))
            opened = OPENINGS.request_opening(coordinator, sums, bound, engine) / loss.unit
            gradient, y_dot_d = opened[:-1] / SCALE, float(opened[-1])
            w_dot_g = sum(host.receive(PRODUCT) for host in hosts) + learner.weights @ gradient
            batch_loss = loss.loss(batch, w_dot_g, y_dot_d)

            directive = learner.monitor.directive(batch_loss, loss.curvature(batch))
            for host in hosts:
                host.send(DIRECTIVE, directive)
            coordinator.send(STOP, directive.stop)
            learner.step(gradient / x.rows, directive)
        key.receive_next()
        key.prepare()
        rounds.end(learner.state(), stop=directive.stop)

    return receive_final_scores(party, split, objective, learner)


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest, coordinator = party.engine, party.guest, party.coordinator
    rows, (penalty, unit) = len(split.train), guest.receive(SCALES)
    bound = opening_bound(party, rows, unit)
    learner = HostLearner(party, split, rounds.start, penalty, receive_l1(party))
    key = PeersKey.receive(party, coordinator, KEY, renewing_pays(party, rows), party.log.flag)
    coordinator.send(OPENINGS.quota, learner.width)
    guest.send(FEW_ROWS, safeguards.has_few_rows(learner.batch_rows, learner.width))
    own_scores = watch_scores(party, split, rounds, learner, guest.receive(FEW_ROWS_AT_GUEST))
    keys.prepare(
        party, key.public, encryptions=rows, decryptions=learner.gradient_entries, bound=bound
    )
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            own_z = learner.scores(x, SCORE_BOUND)
            own_scores.note(batch, own_z)
            send_encrypted([guest], SCORES, key, own_z, SCORE_BOUND)
            d = receive_encrypted([guest], RESIDUALS, key, x.rows)
            sums = key.complete(step, x.encrypted_product(d))
            gradient = OPENINGS.request_opening(coordinator, sums, bound, engine) / (unit * SCALE)
            guest.send(PRODUCT, float(learner.weights @ gradient))
            directive = guest.receive(DIRECTIVE)
            learner.step(gradient / x.rows, directive)
        key.receive_next()
        rounds.end(learner.state() | own_scores.end_round(), stop=directive.stop)

    return send_final_scores(party, learner, own_scores)


def coordinator(party: Party, rounds: Rounds) -> None:
    guest = party.guest
    key = OwnKey(party, list(party.peers.values()), KEY, guest.receive(RENEWAL))
    guest.require(not key.is_renewed or renewing_pays(party, MIN_ROWS_TO_RENEW), RENEWAL)
    key.send()
    steps = guest.receive(BATCHES)
    quotas = {peer: OPENINGS.receive_quota(peer) for peer in (guest, *party.hosts)}
    rounds.exchange_start_signal()

    for _ in rounds:
        for step in range(steps):
            for peer, quota in quotas.items():
                OPENINGS.answer_opening(peer, key.secret, quota)
            if step + 1 == steps:
                # It is on its way while the others finish the round.
                key.send_next()
            stop = guest.receive(STOP)
        rounds.end({}, stop=stop)


def watch_scores(
    site: Site, split: Split, rounds: Rounds, learner: HostLearner, guest_may_solve: bool
) -> exposure.HostScores:
    if guest_may_solve:
        safeguards.warn_of_shown_scores(site, learner.batch_rows)
    return exposure.HostScores(split, rounds.restored, seen_in_rounds=guest_may_solve)


def send_final_scores(party: Party, learner: HostLearner, own: exposure.HostScores) -> Outcome:
    party.enter("score")
    scores = learner.final_scores()
    masked_sum.send_masked_scores(party, scores)
    return replace(learner.outcome(), exposure=own.exposure(party.name, scores))


def receive_final_scores(
    party: Party, split: Split, objective: Objective, learner: GuestLearner
) -> GuestOutcome:
    party.enter("score")
    summed = masked_sum.relay_keys_and_receive_sum(party, len(split))
    measured = exposure.of_labels(objective, split, party.job.hosts, summed)
    return replace(learner.outcome(summed), exposure=measured)


def residual_bound(loss: Quadratic) -> int | None:
    return RESIDUAL_BOUND if loss.factors is None else None


def opening_bound(site: Site, rows: int, unit: int) -> int:
    """On all that is opened. It refuses a job whose key has no room for that."""
    residual = (1 + len(site.job.hosts)) * SCORE_BOUND + 2 * SCALE
    weight = 1 if unit == Quadratic.PLAIN_UNIT else Quadratic.WEIGHT_SCALE + 1
    bound = gradient_bound(rows, residual * weight)
    keys.require_room(site.job.backend, bound, "use fewer rows or the protocol vflwc")
    require_batches_fit(site, rows)
    return bound


def check(site: Site, split: Split, objective: Objective | None) -> None:
    unit = Quadratic.PLAIN_UNIT
    if objective is not None:
        unit = quadratic_loss(objective, split.train, site.params(LinearParams)).unit
    opening_bound(site, len(split.train), unit)
    check_features(site, split)


PROTOCOL = Protocol(
    name="hetero_lr",
    params=HeteroLrParams,
    needs=(Capability.OPENING,),
    needs_for_weights=(Capability.PRODUCTS,),
    guest=guest,
    host=host,
    coordinator=coordinator,
    messages=(
        KEY,
        SCALES,
        L1,
        BATCHES,
        RENEWAL,
        FEW_ROWS,
        FEW_ROWS_AT_GUEST,
        SCORES,
        RESIDUALS,
        *OPENINGS.messages,
        PRODUCT,
        DIRECTIVE,
        STOP,
        *masked_sum.MESSAGES,
    ),
    prediction=PREDICTION,
    label_risk=exposure.LABELS_FROM_SUMMED_SCORES,
    column_risk=exposure.COLUMNS_FROM_HIDDEN_SCORES,
    check=check,
    guest_only=partial(guest_only.train, quadratic_loss),
    importance="weight",
    loss_names={Binary.name: "Taylor loss"},
)
