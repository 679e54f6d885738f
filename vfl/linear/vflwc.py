"""VFLwC: logistic regression without a coordinator (Yang, Ren, Zhou and Liu, 2019).

The guest holds the key. Hosts send their scores Xw in the clear, the guest encrypts the residuals
d = σ(z) − y of the summed scores z, and each host opens its gradient Xᵀ[[d]] blindly.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import NonNegativeFloat

from fastahe.plugin import Capability
from vfl.data.rows import Rows, Split
from vfl.linear import exposure, guest_only, safeguards
from vfl.linear.features import SCALE, gradient_bound
from vfl.linear.learner import GuestLearner, HostLearner, check_features
from vfl.linear.losses import Exact
from vfl.linear.messages import DIRECTIVE, OWN_GRADIENT, RESIDUALS
from vfl.linear.params import LinearParams
from vfl.linear.prediction import PREDICTION
from vfl.model.objectives import Objective
from vfl.role import keys, masked_sum
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party, Site
from vfl.role.encrypted import receive_encrypted, send_encrypted
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.opening import Openings
from vfl.role.outcome import GuestOutcome, Outcome
from vfl.role.protocol import Protocol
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
SCORES = Message(
    "scores",
    TO_GUEST,
    Numbers(np.int32),
    "Its score for each row.",
    reveals="Each host's score for each row in each round. That is a new linear mix of the host's "
    "columns every round.",
)


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    hosts = party.hosts
    _opening_bound(party, len(split.train))
    key = OwnKey(party, hosts, KEY, renewing_pays(party, len(split.train)))
    key.send()
    loss = Exact(objective, split.train, party.params(LinearParams).l2)
    for host in hosts:
        host.send(PENALTY, loss.penalty)
    learner = GuestLearner(party, split, loss, len(hosts), rounds.restored)
    quotas = {host: OPENINGS.receive_quota(host) for host in hosts}
    for host, quota in quotas.items():
        if safeguards.has_few_rows(learner.batch_rows, quota):
            safeguards.warn_of_few_rows(party, host.name, learner.batch_rows)
    received = exposure.ReceivedScores(objective, split, party.job.hosts, rounds.restored)
    keys.prepare(party, key.public, encryptions=len(split.train))
    rounds.exchange_start_signal()

    for number in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            z = learner.scores(x, _SCORE_BOUND)
            for host in hosts:
                scores = host.receive(SCORES, x.rows)
                received.note(host.name, batch, scores)
                z += scores
            d, curvature, batch_loss = loss.evaluate(z, batch)
            send_encrypted(hosts, RESIDUALS, key, d)

            directive = learner.monitor.directive(batch_loss, curvature)
            for host in hosts:
                host.send(DIRECTIVE, directive)
            learner.step(x.plain_product(d) / (SCALE * Exact.unit * x.rows), directive)
            if step + 1 == learner.steps:
                key.prepare_next()
            for host, quota in quotas.items():
                OPENINGS.answer_opening(host, key.secret, quota)
        key.send_next()
        is_last = directive.stop or number + 1 == party.job.params.rounds
        rounds.end(learner.state() | received.end_round(number + 1, is_last), stop=directive.stop)

    party.enter("score")
    outcome = learner.outcome(masked_sum.relay_keys_and_receive_sum(party, len(split)))
    return replace(outcome, exposure=received.exposure())


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest = party.engine, party.guest
    bound = _opening_bound(party, len(split.train))
    key = PeersKey.receive(party, guest, KEY, renewing_pays(party, len(split.train)))
    learner = HostLearner(party, split, guest.receive(PENALTY), rounds.restored)
    guest.send(OPENINGS.quota, learner.width)
    sent = exposure.HostScores(split, rounds.restored, seen_in_rounds=True)
    keys.prepare(party, key.public, decryptions=learner.gradient_entries, bound=bound)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            scores = learner.scores(x, _SCORE_BOUND)
            guest.send(SCORES, scores)
            sent.note(batch, scores)
            if step == 0:
                key.prepare()
            d = receive_encrypted([guest], RESIDUALS, key, x.rows)
            directive = guest.receive(DIRECTIVE)
            sums = key.complete(step, x.encrypted_product(d))
            gradient = OPENINGS.request_opening(guest, sums, bound, engine)
            learner.step(gradient / (SCALE * Exact.unit * x.rows), directive)
        key.receive_next()
        rounds.end(learner.state() | sent.end_round(), stop=directive.stop)

    if 0 < learner.width <= rounds.done:
        party.log.flag(
            f"{party.name} has {learner.width} columns and sent its scores in {rounds.done} "
            "rounds, so the guest may have learnt all of them up to a linear map. hetero_lr avoids "
            "that."
        )
    party.enter("score")
    final_scores = learner.final_scores()
    masked_sum.send_masked_scores(party, final_scores)
    return replace(learner.outcome(), exposure=sent.exposure(final_scores))


def _opening_bound(site: Site, rows: int) -> int:
    """On a gradient. It refuses a job whose key has no room for that."""
    bound = gradient_bound(rows, Exact.unit + 1)
    keys.require_room(site.job.backend, bound, "use fewer rows")
    return bound


def check(site: Site, rows: Rows, objective: Objective | None) -> None:
    _opening_bound(site, len(rows))
    check_features(site, rows)


PROTOCOL = Protocol(
    name="vflwc",
    params=LinearParams,
    needs=(Capability.OPENING,),
    guest=guest,
    host=host,
    messages=(
        KEY,
        PENALTY,
        SCORES,
        RESIDUALS,
        DIRECTIVE,
        *OPENINGS.messages,
        *masked_sum.MESSAGES,
    ),
    prediction=PREDICTION,
    label_risk=exposure.LABELS_FROM_OWN_SCORES,
    column_risk=exposure.COLUMNS_FROM_ALL_SCORES,
    check=check,
    guest_only=partial(guest_only.train, Exact),
    importance="weight",
)
