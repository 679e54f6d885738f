"""VFLwC: a linear model without a coordinator (Yang, Ren, Zhou and Liu, 2019).

The guest holds the key. Hosts send their scores Xw in the clear, the guest encrypts the residuals
d = link(z) − y of the summed scores z, and each host opens its gradient Xᵀ[[d]] blindly. With
several classes, all that is done for each class, in the same step. The parties `search` for
the optimum, unless the job prescribes fixed steps.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

import fastahe
from fastahe.plugin import Capability
from vfl.arrays import Floats, Integers
from vfl.data.rows import Split
from vfl.exposure import linear as exposure
from vfl.linear import guest_only, messages, safeguards, search
from vfl.linear.batches import require_batches_fit
from vfl.linear.features import EXACT, RESIDUAL_BOUND, SCALE, gradient_bound
from vfl.linear.learner import GuestLearner, GuestState, HostState, Learner, precision_of
from vfl.linear.losses import Exact, exact_loss
from vfl.linear.matrix import BatchMatrix
from vfl.linear.messages import DIRECTIVE, FEATURES, L1, OWN_GRADIENT, RESIDUALS, SCORE_BITS
from vfl.linear.params import LinearParams
from vfl.linear.prediction import PREDICTION
from vfl.linear.search import GuestSearch, GuestSearchState, HostSearch, HostSearchState
from vfl.linear.side import USUAL_BOUND, GuestSide, HostSide
from vfl.model.state import State
from vfl.objectives import Multiclass, Objective
from vfl.role import keys, periods, sums
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party, Site
from vfl.role.encrypted import receive_encrypted, send_encrypted
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.opening import Openings
from vfl.role.protocol import GuestOutcome, InBrief, Outcome, Protocol
from vfl.role.round_keys import OwnKey, PeersKey, renewing_pays
from vfl.role.rounds import Rounds

_FIRST_GRID = 1 / SCALE
_SCORE_BOUND = 4096 * SCALE

KEY = keys.key_message(TO_HOST)
OPENINGS = Openings(TO_GUEST, reveals=OWN_GRADIENT)
PENALTY = Message[float](
    "penalty",
    TO_HOST,
    Json(NonNegativeFloat),
    "`l2` over the rows' weight.",
    reveals="The root mean square of the row weights.",
)
CLASSES = Message[int](
    "classes",
    TO_HOST,
    Json(Annotated[int, Field(ge=2, le=Multiclass.most_classes)]),
    "With the objective `multiclass`, the number of classes.",
    reveals="The number of classes.",
    is_optional=True,
)
SCALED = Message[float](
    "scaled",
    TO_HOST,
    Json(PositiveFloat),
    "With fixed steps on amounts or counts, any power of two that the residuals were divided by.",
    reveals="The size of the residuals against the targets' spread or mean, to a power of two.",
    is_optional=True,
)
SCORES = Message(
    "scores",
    TO_GUEST,
    Numbers(np.int32),
    "With fixed steps, its score for each row.",
    reveals="Each host's score for each row in each round. That is a new linear mix of the host's "
    "columns every round.",
    is_optional=True,
)
GRID_SCORES = search.grid_scores("Without fixed steps, its score for each row.", SCORES.reveals)


@dataclass
class VflwcGuestState(State):
    learner: GuestState | GuestSearchState
    rankings: exposure.Rankings


@dataclass
class _Guest:
    """What the guest does in a step of either kind."""

    party: Party
    side: GuestSide
    key: OwnKey
    quotas: list[int]
    received: exposure.ReceivedScores

    def send_residuals(self, residuals: Integers) -> None:
        for d in residuals.reshape(self.side.outputs, -1):
            send_encrypted(self.party.hosts, RESIDUALS, self.key, d, RESIDUAL_BOUND)

    def answer_openings(self, ends_round: bool) -> None:
        if ends_round:
            self.key.prepare_next()
        for host, quota in zip(self.party.hosts, self.quotas, strict=True):
            OPENINGS.answer_opening(host, self.key.secret, quota)

    def end_round(self, rounds: Rounds, state: GuestState | GuestSearchState, stop: bool) -> None:
        self.key.send_next()
        number = rounds.done + 1
        self.received.end_round(number, is_last=stop or number == self.party.job.params.rounds)
        rounds.end(VflwcGuestState(state, self.received.rankings), stop=stop)


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    split = periods.agree(party, split)
    hosts, earlier, restored = party.hosts, rounds.start.earlier, rounds.restore(VflwcGuestState)
    params, state = party.params(LinearParams), restored.learner if restored else None
    _opening_bound(party, len(split.train))
    key = OwnKey(party, hosts, KEY, renewing_pays(party, len(split.train)))
    key.send()
    loss = exact_loss(objective, split.train, params, earlier)
    for host in hosts:
        host.send(PENALTY, loss.l2)
        if objective.has_output_per_class:
            host.send(CLASSES, loss.outputs)
    messages.send_l1(party, loss.l1)
    fixed = state if isinstance(state, GuestState) else None
    is_fixed = bool(fixed or params.keys_of_fixed_steps)
    side = GuestSide(party, split, precision_of(fixed) if is_fixed else EXACT, earlier, loss)
    hosts_weights = loss.outputs * messages.receive_features(party, side, rounds)
    quotas = [OPENINGS.receive_quota(host) for host in hosts]
    rankings = restored.rankings if restored else None
    received = exposure.ReceivedScores(objective, split, party.job.hosts, rankings)
    keys.prepare(party, key.public, encryptions=loss.outputs * len(split.train))

    own = _Guest(party, side, key, quotas, received)
    if is_fixed:
        outcome = _guest_fixed(own, GuestLearner(side, len(hosts), fixed), rounds)
    else:
        assert not isinstance(state, GuestState)
        searching = GuestSearch(party, side, _FIRST_GRID, hosts_weights, state)
        outcome = _guest_search(own, searching, rounds)
    return replace(outcome, exposure=received.exposure())


def _guest_search(own: _Guest, searching: GuestSearch, rounds: Rounds) -> GuestOutcome:
    party, side, state = own.party, own.side, searching.state
    rounds.exchange_start_signal()
    for _ in rounds:
        trial = np.zeros_like(state.shown)
        for host in party.hosts:
            scores = searching.scores_of(host.receive(GRID_SCORES, trial.size))
            own.received.note(host.name, slice(None), scores)
            trial += scores
        own.send_residuals(searching.direct(trial)[0])
        gradient = searching.pilot.own_gradient()
        own.answer_openings(ends_round=True)
        own.end_round(rounds, state, stop=searching.step(gradient))

    summed = messages.receive_final_scores(party, side, state.progress.losses)
    return side.outcome(state.walk.weights, state.progress.losses, summed)[0]


def _guest_fixed(own: _Guest, learner: GuestLearner, rounds: Rounds) -> GuestOutcome:
    party, side = own.party, own.side
    rounds.exchange_start_signal()
    for _ in rounds:
        for step, (batch, x) in enumerate(side.batches):
            z = learner.scores(x, _SCORE_BOUND)
            for host in party.hosts:
                scores = host.receive(SCORES, len(z))
                own.received.note(host.name, batch, scores)
                z += scores
            found = side.loss.evaluate(z, batch)
            own.send_residuals(found.residuals)

            directive = learner.directive(z, found)
            for host in party.hosts:
                if found.scale > 1:
                    host.send(SCALED, found.scale)
                host.send(DIRECTIVE, directive)
            learner.step_on(x, found, directive)
            own.answer_openings(ends_round=step + 1 == learner.steps)
        own.end_round(rounds, learner.state(), directive.stop)

    return learner.outcome(messages.receive_final_scores(party, side, learner.monitor.losses))


@dataclass
class _Host:
    """What a host does in a step of either kind."""

    party: Party
    side: HostSide
    key: PeersKey
    bound: int

    def receive_products(self, step: int, x: BatchMatrix) -> fastahe.EncryptedArray:
        """Xᵀ[[d]] for each output."""
        guest, side, key = self.party.guest, self.side, self.key
        by_output = [
            side.encrypted_product(x, receive_encrypted([guest], RESIDUALS, key, x.rows))
            for _ in range(side.outputs)
        ]
        return key.complete(step, fastahe.concatenate(by_output))

    def request_opening(self, products: fastahe.EncryptedArray) -> Integers:
        return OPENINGS.request_opening(self.party.guest, products, self.bound, self.party.engine)


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    split = periods.agree(party, split)
    guest, params = party.guest, party.params(LinearParams)
    bound, objective = _opening_bound(party, len(split.train)), params.objective_type
    key = PeersKey.receive(party, guest, KEY, renewing_pays(party, len(split.train)))
    l2 = guest.receive(PENALTY)
    outputs = guest.receive(CLASSES) if objective.has_output_per_class else 1
    state = rounds.restore_either(HostState, HostSearchState)
    fixed = state if isinstance(state, HostState) else None
    is_fixed = bool(fixed or params.keys_of_fixed_steps)
    precision, l1 = precision_of(fixed) if is_fixed else EXACT, messages.receive_l1(party)
    side = HostSide(party, split, precision, rounds.start.earlier, l2, l1, outputs)
    messages.send_features(party, side)
    guest.send(OPENINGS.quota, outputs * side.width)
    own = _Host(party, side, key, side.prepare_openings(bound))
    keys.prepare(party, key.public, decryptions=side.gradient_entries, bound=own.bound)

    if is_fixed:
        weights, sent = _host_fixed(own, fixed, rounds)
    else:
        assert not isinstance(state, HostState)
        weights, sent = _host_search(own, HostSearch(party, side, _FIRST_GRID, state), rounds)
    if 0 < side.width <= rounds.done * max(1, outputs - 1):
        linear = "hetero_lr" if objective.has_quadratic_form else "a low `params.epochs`"
        party.log.flag(
            f"{party.name} has {side.width} columns and sent its scores in {rounds.done} "
            f"rounds, so the guest may have learnt all of them up to a linear map. "
            f"`protocol: stackboost` shows less, and for a linear model so does {linear}."
        )
    return messages.send_final_scores(party, side, weights, sent, seen_in_rounds=True)


def _host_search(
    own: _Host, searching: HostSearch, rounds: Rounds
) -> tuple[Floats, exposure.HostScores]:
    rounds.exchange_start_signal()
    for _ in rounds:
        searching.send_scores(GRID_SCORES)
        own.key.prepare()
        searching.receive_stride()
        products = own.receive_products(0, own.side.matrix.whole)
        course = searching.step(own.request_opening(products))
        own.key.receive_next()
        searching.sent.end_round()
        rounds.end(searching.state, stop=course.verdict == "stop")
    return searching.state.walk.weights, searching.sent


def _host_fixed(
    own: _Host, restored: HostState | None, rounds: Rounds
) -> tuple[Floats, exposure.HostScores]:
    guest, side = own.party.guest, own.side
    learner = Learner(side, restored.weights if restored else None, 1 + len(own.party.job.hosts))
    sent = exposure.HostScores(side.split, restored.sent if restored else None, side.outputs, "<i4")
    rounds.exchange_start_signal()
    for _ in rounds:
        for step, (batch, x) in enumerate(side.batches):
            scores = learner.scores(x, _SCORE_BOUND)
            messages.admit_scores(own.party, side, batch, scores)
            guest.send(SCORES, scores)
            sent.note(batch, scores)
            if step == 0:
                own.key.prepare()
            products = own.receive_products(step, x)
            scale = guest.receive(SCALED) if guest.sends_next(SCALED) else 1
            directive = guest.receive(DIRECTIVE)
            product = side.opened_product(own.request_opening(products)).ravel()
            learner.step(product * scale / (Exact.unit * x.rows), directive)
        own.key.receive_next()
        sent.end_round()
        rounds.end(HostState(learner.weight_state(), sent.transcript), stop=directive.stop)
    return learner.final_weights, sent


def _opening_bound(site: Site, rows: int) -> int:
    """On a gradient. It refuses a job whose key has no room for that."""
    bound = gradient_bound(rows, Exact.unit + 1)
    keys.require_room(site.job.backend, bound, "use fewer rows")
    require_batches_fit(site, rows, USUAL_BOUND)
    return bound


def check(site: Site, split: Split, objective: Objective | None) -> None:
    _opening_bound(site, len(split.train))
    safeguards.check(site, split, objective)


PROTOCOL = Protocol(
    name="vflwc",
    params=LinearParams,
    needs=(Capability.OPENING,),
    guest=guest,
    host=host,
    messages=(
        KEY,
        PENALTY,
        CLASSES,
        L1,
        FEATURES,
        GRID_SCORES,
        SCORES,
        RESIDUALS,
        SCALED,
        DIRECTIVE,
        *OPENINGS.messages,
        *search.MESSAGES,
        SCORE_BITS,
        *sums.MESSAGES,
    ),
    in_brief=InBrief(
        to_the_guest=(
            "for each of them a new linear mix of the columns in every round. Together those show "
            "nearly all of the columns",
        ),
        to_a_host=messages.TO_A_HOST,
    ),
    prediction=PREDICTION,
    label_risk=exposure.LABELS_FROM_OWN_SCORES,
    column_risk=exposure.COLUMNS_FROM_ALL_SCORES,
    shows_columns=True,
    check=check,
    guest_only=partial(guest_only.train, exact_loss),
    importance="weight",
)
