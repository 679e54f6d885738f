"""HeteroLR: logistic regression with a coordinator that holds the key (Hardy et al., 2017).

Hosts send their scores encrypted, the guest returns the residuals [[d]], and each party opens its
gradient blindly at the coordinator. `hetero_lr_steps` has the formulas of fixed steps, and
`hetero_lr_search` those of training until it has converged.
"""

from functools import partial

from pydantic import PositiveInt

from fastahe.plugin import Capability
from vfl.data.rows import Rows, Split
from vfl.exposure import linear as exposure
from vfl.linear import guest_only, hetero_lr_search, messages, safeguards, search
from vfl.linear.features import EXACT
from vfl.linear.hetero_lr_search import (
    GuestRounds,
    HostRounds,
    SearchingGuestSteps,
    SearchingHostSteps,
    scales_of,
)
from vfl.linear.hetero_lr_steps import (
    PRODUCT,
    SCALES,
    SCORES,
    SINGLED_OUT,
    FixedGuestSteps,
    FixedHostSteps,
    GuestSteps,
    HostSteps,
    Scales,
    opening_bound,
)
from vfl.linear.learner import GuestState, HostState, precision_of
from vfl.linear.losses import Loss, exact_loss, quadratic_loss
from vfl.linear.messages import DIRECTIVE, FEATURES, L1, OWN_GRADIENT, RESIDUALS, SCORE_BITS
from vfl.linear.params import HeteroLrParams, LinearParams
from vfl.linear.prediction import PREDICTION
from vfl.linear.side import GuestSide, HostSide
from vfl.model.parts import ModelPart
from vfl.model.state import State
from vfl.objectives import Objective
from vfl.role import keys, periods, sums
from vfl.role.contents import Json
from vfl.role.context import Party, Site
from vfl.role.encrypted import receive_encrypted
from vfl.role.messages import TO_COORDINATOR, TO_HOST, Message, Route
from vfl.role.opening import Openings
from vfl.role.protocol import GuestOutcome, InBrief, Outcome, Protocol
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
FEW_ROWS_IN_FILE = Message[bool](
    "few rows in file",
    TO_HOST,
    Json(bool),
    "Before alignment, whether a batch has under 8 customers for each of its columns even if all "
    "match.",
    reveals="Whether the guest's file, batches or folds have too few customers for its columns, "
    "however many match.",
)
FEW_ROWS_AT_GUEST = Message[bool](
    "few rows",
    TO_HOST,
    Json(bool),
    "Whether a batch has under 8 customers for each of its columns.",
    reveals="Whether the guest has so many columns that its gradients show the hosts' scores.",
)
STOP = Message[bool](
    "stop", TO_COORDINATOR, Json(bool), "Whether to stop.", reveals="The number of rounds."
)


# Those that it has with a coordinator and without.
STEP_MESSAGES = (
    SINGLED_OUT,
    PRODUCT,
    DIRECTIVE,
    *hetero_lr_search.MESSAGES,
    *search.MESSAGES,
    SCORE_BITS,
)


def _loss_and_scales(
    site: Site, split: Split, objective: Objective, earlier: ModelPart | None, is_fixed: bool
) -> tuple[Loss, Scales]:
    params = site.params(LinearParams)
    if is_fixed:
        loss = quadratic_loss(objective, split.train, params, earlier)
        return loss, Scales(loss.l2, is_weighted=loss.factors is not None, starts_hidden=True)
    exact = exact_loss(objective, split.train, params, earlier)
    return exact, scales_of(exact, earlier is not None)


def _tell_of_few_rows(party: Party, train: Rows) -> None:
    are_few = safeguards.shows_scores_whatever_matches(party, train)
    for host in party.hosts:
        host.send(FEW_ROWS_IN_FILE, are_few)


def _hear_of_few_rows(party: Party) -> None:
    if party.guest.receive(FEW_ROWS_IN_FILE):
        safeguards.require_consent_to_show_scores(party)


def set_up_guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestSteps:
    """It sends the hosts their penalties, and hears of their features."""
    split = periods.agree(party, split)
    earlier, state = rounds.start.earlier, rounds.restore_either(GuestState, GuestRounds)
    fixed = state if isinstance(state, GuestState) else None
    is_fixed = bool(fixed or party.params(LinearParams).keys_of_fixed_steps)
    loss, scales = _loss_and_scales(party, split, objective, earlier, is_fixed)
    for host in party.hosts:
        host.send(SCALES, scales)
    messages.send_l1(party, loss.l1)
    side = GuestSide(party, split, precision_of(fixed) if is_fixed else EXACT, earlier, loss)
    hosts_weights = messages.receive_features(party, side, rounds)
    if is_fixed:
        return FixedGuestSteps(party, side, fixed)
    assert not isinstance(state, GuestState)
    return SearchingGuestSteps(party, side, scales, hosts_weights, state)


def set_up_host(party: Party, split: Split, rounds: Rounds) -> HostSteps:
    """It receives its penalties, and tells of its features."""
    split, state = periods.agree(party, split), rounds.restore_either(HostState, HostRounds)
    fixed = state if isinstance(state, HostState) else None
    is_fixed = bool(fixed or party.params(LinearParams).keys_of_fixed_steps)
    scales, l1 = party.guest.receive(SCALES), messages.receive_l1(party)
    precision = precision_of(fixed) if is_fixed else EXACT
    side = HostSide(party, split, precision, rounds.start.earlier, scales.penalty, l1)
    messages.send_features(party, side)
    if is_fixed:
        return FixedHostSteps(party, side, scales.is_weighted, fixed)
    assert not isinstance(state, HostState)
    return SearchingHostSteps(party, side, scales, state)


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    engine, hosts, coordinator = party.engine, party.hosts, party.coordinator
    is_renewed = renewing_pays(party, len(split.train))
    coordinator.send(RENEWAL, is_renewed)
    steps = set_up_guest(party, split, objective, rounds)
    side, bound = steps.side, steps.opening_bound
    key = PeersKey.receive(party, coordinator, KEY, is_renewed)
    coordinator.send(BATCHES, len(side.batches))
    coordinator.send(OPENINGS.quota, steps.openings)
    for host in hosts:
        host.send(FEW_ROWS_AT_GUEST, safeguards.shows_scores(side.batch_rows, steps.openings))
    steps.begin()
    keys.prepare(party, key.public, decryptions=side.gradient_entries, bound=bound)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(side.batches):
            d = steps.receive_residuals(key, batch, steps.own_part(batch, x))
            d.send(hosts, RESIDUALS, key, steps.residual_bound)
            products = key.complete(step, steps.products(batch, x, d))
            opened = OPENINGS.request_opening(coordinator, products, bound, engine)
            stop = steps.direct_and_step(batch, x, opened)
            coordinator.send(STOP, stop)
        key.receive_next()
        key.prepare()
        rounds.end(steps.state(), stop=stop)

    return steps.receive_final_scores()


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest, coordinator = party.engine, party.guest, party.coordinator
    steps, rows = set_up_host(party, split, rounds), len(split.train)
    side, bound = steps.side, steps.opening_bound
    key = PeersKey.receive(party, coordinator, KEY, renewing_pays(party, rows))
    coordinator.send(OPENINGS.quota, side.width)
    if guest.receive(FEW_ROWS_AT_GUEST):
        steps.expose_scores_of_each_round()
    steps.begin()
    keys.prepare(
        party, key.public, encryptions=rows, decryptions=side.gradient_entries, bound=bound
    )
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(side.batches):
            steps.send_part(key, batch, x)
            d = receive_encrypted([guest], RESIDUALS, key, x.rows)
            products = key.complete(step, side.encrypted_product(x, d))
            opened = OPENINGS.request_opening(coordinator, products, bound, engine)
            stop = steps.report_and_step(x, opened)
        key.receive_next()
        rounds.end(steps.end_round(), stop=stop)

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
    is_weighted, is_fixed = False, bool(site.params(LinearParams).keys_of_fixed_steps)
    if objective is not None:
        is_weighted = _loss_and_scales(site, split, objective, None, is_fixed)[1].is_weighted
    opening_bound(site, len(split.train), is_weighted)
    safeguards.check(site, split, objective)


PROTOCOL = Protocol(
    name="hetero_lr",
    params=HeteroLrParams,
    needs=(Capability.OPENING,),
    needs_for_weights=(Capability.PRODUCTS,),
    guest=guest,
    host=host,
    coordinator=coordinator,
    messages=(
        FEW_ROWS_IN_FILE,
        KEY,
        SCALES,
        L1,
        BATCHES,
        RENEWAL,
        FEATURES,
        FEW_ROWS_AT_GUEST,
        SCORES,
        RESIDUALS,
        *OPENINGS.messages,
        *STEP_MESSAGES,
        STOP,
        *sums.MESSAGES,
    ),
    in_brief=InBrief(
        to_the_guest=(
            "for each of them the final score, which is a linear mix of the columns. Unless the "
            "steps are fixed, it may get a rough one in each of the last rounds too",
            "how its own columns go with the scores in each step, and dot products of the weights, "
            "which help to undo that mix",
        ),
        to_a_host=messages.TO_A_HOST,
    ),
    prediction=PREDICTION,
    label_risk=exposure.LABELS_FROM_SUMMED_SCORES,
    column_risk=exposure.COLUMNS_FROM_HIDDEN_SCORES,
    guest_before_alignment=_tell_of_few_rows,
    host_before_alignment=_hear_of_few_rows,
    check=check,
    guest_only=partial(guest_only.train, quadratic_loss),
    importance="weight",
)
