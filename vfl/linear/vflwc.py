"""VFLwC: a linear model without a coordinator (Yang, Ren, Zhou and Liu, 2019).

The guest holds the key. Hosts send their scores Xw in the clear, the guest encrypts the residuals
d = link(z) − y of the summed scores z, and each host opens its gradient Xᵀ[[d]] blindly. With
several classes, all that is done for each class, in the same step.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

import fastahe
from fastahe.plugin import Capability
from vfl.data.rows import Split
from vfl.exposure import linear as exposure
from vfl.linear import guest_only, safeguards
from vfl.linear.batches import require_batches_fit
from vfl.linear.features import RESIDUAL_BOUND, SCALE, gradient_bound
from vfl.linear.learner import GuestLearner, GuestState, HostLearner, HostState, check_features
from vfl.linear.losses import Exact, exact_loss
from vfl.linear.messages import DIRECTIVE, L1, OWN_GRADIENT, RESIDUALS, receive_l1, send_l1
from vfl.linear.params import LinearParams
from vfl.linear.prediction import PREDICTION
from vfl.model.state import State
from vfl.objectives import Multiclass, Objective
from vfl.role import keys, sums
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party, Site
from vfl.role.encrypted import receive_encrypted, send_encrypted
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.opening import Openings
from vfl.role.protocol import GuestOutcome, Outcome, Protocol
from vfl.role.round_keys import OwnKey, PeersKey, renewing_pays
from vfl.role.rounds import Rounds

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
    "With amounts or counts, any power of two that the residuals were divided by.",
    reveals="The size of the residuals against the targets' spread or mean, to a power of two.",
    is_optional=True,
)
SCORES = Message(
    "scores",
    TO_GUEST,
    Numbers(np.int32),
    "Its score for each row.",
    reveals="Each host's score for each row in each round. That is a new linear mix of the host's "
    "columns every round.",
)


@dataclass
class VflwcGuestState(State):
    learner: GuestState
    rankings: exposure.Rankings


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    hosts, earlier, restored = party.hosts, rounds.start.earlier, rounds.restore(VflwcGuestState)
    _opening_bound(party, len(split.train))
    key = OwnKey(party, hosts, KEY, renewing_pays(party, len(split.train)))
    key.send()
    loss = exact_loss(objective, split.train, party.params(LinearParams), earlier)
    for host in hosts:
        host.send(PENALTY, loss.l2)
        if objective.has_output_per_class:
            host.send(CLASSES, loss.outputs)
    send_l1(party, loss.l1)
    learner = GuestLearner(
        party, split, loss, len(hosts), earlier, restored.learner if restored else None
    )
    quotas = {host: OPENINGS.receive_quota(host) for host in hosts}
    for host, quota in quotas.items():
        if safeguards.has_few_rows(learner.batch_rows, quota // loss.outputs):
            safeguards.warn_of_few_rows(party, host.name, learner.batch_rows)
    safeguards.warn_of_rare_labels(party, objective, split)
    received = exposure.ReceivedScores(
        objective, split, party.job.hosts, restored.rankings if restored else None
    )
    keys.prepare(party, key.public, encryptions=loss.outputs * len(split.train))
    rounds.exchange_start_signal()

    for number in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            z = learner.scores(x, _SCORE_BOUND)
            for host in hosts:
                scores = host.receive(SCORES, len(z))
                received.note(host.name, batch, scores)
                z += scores
            found = loss.evaluate(z, batch)
            for d in np.split(found.residuals, loss.outputs):
                send_encrypted(hosts, RESIDUALS, key, d, RESIDUAL_BOUND)

            directive = learner.directive(z, found)
            for host in hosts:
                if found.scale > 1:
                    host.send(SCALED, found.scale)
                host.send(DIRECTIVE, directive)
            learner.step_on(x, found, directive)
            if step + 1 == learner.steps:
                key.prepare_next()
            for host, quota in quotas.items():
                OPENINGS.answer_opening(host, key.secret, quota)
        key.send_next()
        is_last = directive.stop or number + 1 == party.job.params.rounds
        received.end_round(number + 1, is_last)
        rounds.end(VflwcGuestState(learner.state(), received.rankings), stop=directive.stop)

    party.enter("score")
    summed = sums.relay_keys_and_receive_sum(party, loss.outputs * len(split))
    return replace(learner.outcome(summed), exposure=received.exposure())


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest, objective = party.engine, party.guest, party.job.params.objective_type
    bound = _opening_bound(party, len(split.train))
    key = PeersKey.receive(party, guest, KEY, renewing_pays(party, len(split.train)))
    l2 = guest.receive(PENALTY)
    outputs = guest.receive(CLASSES) if objective.has_output_per_class else 1
    earlier, restored = rounds.start.earlier, rounds.restore(HostState)
    learner = HostLearner(party, split, earlier, restored, l2, receive_l1(party), outputs)
    guest.send(OPENINGS.quota, outputs * learner.width)
    sent = exposure.HostScores(
        split, restored.sent if restored else None, seen_in_rounds=True, outputs=outputs
    )
    keys.prepare(party, key.public, decryptions=learner.gradient_entries, bound=bound)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            scores = learner.scores(x, _SCORE_BOUND)
            guest.send(SCORES, scores)
            sent.note(batch, scores)
            if step == 0:
                key.prepare()
            by_output = [
                x.encrypted_product(receive_encrypted([guest], RESIDUALS, key, x.rows))
                for _ in range(outputs)
            ]
            scale = guest.receive(SCALED) if guest.sends_next(SCALED) else 1
            directive = guest.receive(DIRECTIVE)
            products = key.complete(step, fastahe.concatenate(by_output))
            gradient = OPENINGS.request_opening(guest, products, bound, engine) * scale
            learner.step(gradient / (SCALE * Exact.unit * x.rows), directive)
        key.receive_next()
        sent.end_round()
        rounds.end(HostState(learner.weight_state(), sent.transcript), stop=directive.stop)

    if 0 < learner.width <= rounds.done * max(1, outputs - 1):
        cure = (
            "hetero_lr avoids that." if objective.has_quadratic_form else "Fewer epochs show less."
        )
        party.log.flag(
            f"{party.name} has {learner.width} columns and sent its scores in {rounds.done} "
            f"rounds, so the guest may have learnt all of them up to a linear map. {cure}"
        )
    party.enter("score")
    final_scores = learner.final_scores()
    sums.send_final_scores(party, final_scores)
    return replace(learner.outcome(), exposure=sent.exposure(party.name, final_scores))


def _opening_bound(site: Site, rows: int) -> int:
    """On a gradient. It refuses a job whose key has no room for that."""
    bound = gradient_bound(rows, Exact.unit + 1)
    keys.require_room(site.job.backend, bound, "use fewer rows")
    require_batches_fit(site, rows)
    return bound


def check(site: Site, split: Split, objective: Objective | None) -> None:
    _opening_bound(site, len(split.train))
    check_features(site, split)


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
        SCORES,
        RESIDUALS,
        SCALED,
        DIRECTIVE,
        *OPENINGS.messages,
        *sums.MESSAGES,
    ),
    prediction=PREDICTION,
    label_risk=exposure.LABELS_FROM_OWN_SCORES,
    column_risk=exposure.COLUMNS_FROM_ALL_SCORES,
    check=check,
    guest_only=partial(guest_only.train, exact_loss),
    importance="weight",
)
