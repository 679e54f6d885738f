"""HeteroLR: logistic regression with a coordinator that holds the key (Hardy et al., 2017).

Hosts send their scores encrypted, the guest returns the residuals [[d]], and each party opens its
gradient blindly at the coordinator. During the rounds, no message holds anything about a single row
in the clear. `hetero_lr_steps` has the formulas.
"""

from functools import partial

from pydantic import PositiveInt

from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.exposure import linear as exposure
from vfl.linear import guest_only, safeguards
from vfl.linear.hetero_lr_steps import PRODUCT, SCALES, SCORES, GuestSteps, HostSteps, opening_bound
from vfl.linear.learner import check_features
from vfl.linear.losses import Quadratic, quadratic_loss
from vfl.linear.messages import DIRECTIVE, L1, OWN_GRADIENT, RESIDUALS
from vfl.linear.params import HeteroLrParams, LinearParams
from vfl.linear.prediction import PREDICTION
from vfl.model.state import State
from vfl.objectives import Objective
from vfl.role import keys, sums
from vfl.role.contents import Json
from vfl.role.context import Party, Site
from vfl.role.encrypted import receive_encrypted
from vfl.role.messages import TO_COORDINATOR, TO_GUEST, TO_HOST, Message, Route
from vfl.role.opening import Openings
from vfl.role.protocol import GuestOutcome, Outcome, Protocol
from vfl.role.round_keys import MIN_ROWS_TO_RENEW, OwnKey, PeersKey, renewing_pays
from vfl.role.rounds import Rounds

_TO_COORDINATOR = Route(("guest", "host"), ("coordinator",))
KEY = keys.key_message(_TO_COORDINATOR.back())
OPENINGS = Openings(_TO_COORDINATOR, reveals=OWN_GRADIENT)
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
STOP = Message[bool](
    "stop", TO_COORDINATOR, Json(bool), "Whether to stop.", reveals="The number of rounds."
)


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    engine, hosts, coordinator = party.engine, party.hosts, party.coordinator
    is_renewed = renewing_pays(party, len(split.train))
    coordinator.send(RENEWAL, is_renewed)
    steps = GuestSteps(party, split, objective, rounds)
    learner, bound = steps.learner, steps.opening_bound
    key = PeersKey.receive(party, coordinator, KEY, is_renewed, party.log.flag)
    coordinator.send(BATCHES, learner.steps)
    coordinator.send(OPENINGS.quota, steps.openings)
    for host in hosts:
        host.send(FEW_ROWS_AT_GUEST, safeguards.shows_scores(learner.batch_rows, steps.openings))
        if host.receive(FEW_ROWS):
            safeguards.warn_of_few_rows(party, host.name, learner.batch_rows)
    keys.prepare(party, key.public, decryptions=learner.gradient_entries, bound=bound)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            d = steps.receive_residuals(key, batch, steps.scores(x))
            d.send(hosts, RESIDUALS, key, steps.residual_bound)
            products = key.complete(step, steps.products(batch, x, d))
            opened = OPENINGS.request_opening(coordinator, products, bound, engine)
            directive = steps.direct_and_step(batch, x, opened)
            coordinator.send(STOP, directive.stop)
        key.receive_next()
        key.prepare()
        rounds.end(learner.state(), stop=directive.stop)

    return steps.receive_final_scores()


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest, coordinator = party.engine, party.guest, party.coordinator
    steps, rows = HostSteps(party, split, rounds), len(split.train)
    learner, bound = steps.learner, steps.opening_bound
    key = PeersKey.receive(party, coordinator, KEY, renewing_pays(party, rows), party.log.flag)
    coordinator.send(OPENINGS.quota, learner.width)
    guest.send(FEW_ROWS, safeguards.has_few_rows(learner.batch_rows, learner.width))
    if guest.receive(FEW_ROWS_AT_GUEST):
        steps.expose_scores_of_each_round()
    keys.prepare(
        party, key.public, encryptions=rows, decryptions=learner.gradient_entries, bound=bound
    )
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            steps.send_scores(key, batch, x)
            d = receive_encrypted([guest], RESIDUALS, key, x.rows)
            products = key.complete(step, x.encrypted_product(d))
            opened = OPENINGS.request_opening(coordinator, products, bound, engine)
            directive = steps.report_and_step(x, opened)
        key.receive_next()
        rounds.end(steps.end_round(), stop=directive.stop)

    return steps.send_final_scores()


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
        rounds.end(State(), stop=stop)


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
        *sums.MESSAGES,
    ),
    prediction=PREDICTION,
    label_risk=exposure.LABELS_FROM_SUMMED_SCORES,
    column_risk=exposure.COLUMNS_FROM_HIDDEN_SCORES,
    check=check,
    guest_only=partial(guest_only.train, quadratic_loss),
    importance="weight",
)
