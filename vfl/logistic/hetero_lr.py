"""HeteroLR: logistic regression with a coordinator that holds the key (Hardy et al., 2017).

Hosts send encrypted scores, the guest returns the Taylor residuals [[d]], and each party opens
G = Xᵀ[[d]] blindly. During the rounds, nothing about a single row is in the clear.
"""

import fastahe
from vfl.logistic import scoring
from vfl.logistic.features import ONE
from vfl.logistic.learner import (
    Learner,
    check_features,
    gradient_bound,
    params_of,
)
from vfl.logistic.losses import Taylor
from vfl.logistic.optimizers import Directive
from vfl.logistic.pilot import Pilot
from vfl.party import keys
from vfl.party.context import Party
from vfl.party.encrypted import EncryptedRows, send_encrypted
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Rows
from vfl.party.target import Target

_SCORE_BOUND = 64 * ONE


def _bound(party: Party, rows: int, unit: int) -> int:
    residual = (1 + len(party.job.hosts)) * _SCORE_BOUND + 2 * ONE
    weight = Taylor.WEIGHT_ONE + 1 if unit > 4 * ONE else 1
    bound = gradient_bound(rows, residual * weight)
    keys.require_room(party.job, bound, "use fewer rows or the protocol vflwc")
    return bound


def check(party: Party, rows: Rows) -> None:
    _bound(party, len(rows), Taylor(rows, 0).unit if party.name == party.job.guest else 0)
    check_features(party, rows)


def guest(party: Party, split: Split, target: Target) -> Outcome:
    loss, coordinator = Taylor(split.train, params_of(party).l2), party.coordinator
    bound = _bound(party, len(split.train), loss.unit)
    for host in party.hosts:
        host.send("scales", [loss.penalty, loss.unit])
    learner = Learner(party, split.train, loss.penalty, loss.first_intercept)
    pilot = Pilot(party, len(learner.batches), loss.weights.sum())
    key = keys.receive_key(party, coordinator)
    coordinator.send("batches", len(learner.batches))
    coordinator.send("columns", columns := learner.matrix.lines + 1)
    keys.prepare(
        party,
        key,
        decryptions=columns * len(learner.batches) * party.job.params.rounds,
        bound=bound,
    )

    for batch, x in learner.steps(pilot.state):
        own = learner.scores(x, _SCORE_BOUND) + loss.offsets(batch)
        d = EncryptedRows.receive_sum(party, party.hosts, "scores", key, x.rows) + own
        if loss.factors is not None:
            d *= loss.factors[batch]
        d.send(party.hosts, "residuals")
        sums = fastahe.concatenate([x.encrypted_product(d), d.dot(loss.signs[batch])])
        opened = keys.open_blindly(party, sums, bound, coordinator) / loss.unit
        gradient, y_dot_d = opened[:-1] / ONE, float(opened[-1])
        products = (
            sum(host.receive("product") for host in party.hosts)
            + learner.optimizer.point @ gradient
        )
        directive = pilot.direct(loss.loss(batch, products, y_dot_d), loss.curvature(batch))
        coordinator.send("stop", directive.stop)
        learner.step(gradient / len(d), directive)
    return scoring.conclude_guest(party, split, learner, loss, pilot)


def host(party: Party, split: Split) -> Outcome:
    guest, coordinator = party.guest, party.coordinator
    penalty, unit = guest.receive("scales")
    bound, learner = _bound(party, len(split.train), unit), Learner(party, split.train, penalty)
    key = keys.receive_key(party, coordinator)
    coordinator.send("columns", columns := learner.matrix.lines)
    openings = columns * len(learner.batches) * party.job.params.rounds
    keys.prepare(party, key, encryptions=len(split.train), decryptions=openings, bound=bound)

    for _, x in learner.steps():
        send_encrypted(party, [guest], "scores", key, learner.scores(x, _SCORE_BOUND))
        d = EncryptedRows.receive_sum(party, [guest], "residuals", key, x.rows)
        gradient = keys.open_blindly(party, x.encrypted_product(d), bound, coordinator) / (
            unit * ONE
        )
        guest.send("product", float(learner.optimizer.point @ gradient))
        learner.step(gradient / len(d), Directive(*guest.receive("directive")))
    return scoring.conclude_host(party, split, learner)


def coordinator(party: Party) -> None:
    party.enter("setup")
    secret, guest = keys.generate_key(party), party.guest
    party.rounds_done, finished = guest.receive("resume")
    party.restored = {"finished": finished}
    batches = guest.receive("batches")
    columns = {peer: keys.receive_quota(peer) for peer in (guest, *party.hosts)}

    for _ in party.rounds():
        for _ in range(batches):
            for peer, due in columns.items():
                keys.answer_opening(secret, peer, due)
            stop = guest.receive("stop")
        party.end_round({}, stop)
        if stop:
            break
