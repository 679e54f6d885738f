"""VFLwC: logistic regression without a coordinator (Yang, Ren, Zhou and Liu, 2019).

The guest holds the key. Hosts send their scores in the clear, the guest encrypts the residuals d,
and each host opens Xᵀ[[d]] blindly.
"""

import numpy as np

from vfl.logistic import scoring
from vfl.logistic.features import ONE
from vfl.logistic.learner import (
    Learner,
    check_features,
    gradient_bound,
    params_of,
)
from vfl.logistic.losses import Exact
from vfl.logistic.optimizers import Directive
from vfl.logistic.pilot import Pilot
from vfl.party import keys
from vfl.party.context import Party
from vfl.party.encrypted import EncryptedRows, send_encrypted
from vfl.party.outcome import Outcome, Split
from vfl.party.rows import Rows
from vfl.party.target import Target

_SCORE_BOUND = 4096 * ONE


def _bound(party: Party, rows: int) -> int:
    bound = gradient_bound(rows, Exact.unit + 1)
    keys.require_room(party.job, bound, "use fewer rows")
    return bound


def check(party: Party, rows: Rows) -> None:
    _bound(party, len(rows))
    check_features(party, rows)


def guest(party: Party, split: Split, target: Target) -> Outcome:
    _bound(party, len(split.train))
    secret = keys.generate_key(party)
    loss = Exact(split.train, params_of(party).l2)
    for host in party.hosts:
        host.send("penalty", loss.penalty)
    learner = Learner(party, split.train, loss.penalty, loss.first_intercept)
    pilot = Pilot(party, len(learner.batches), loss.weights.sum())
    columns = [keys.receive_quota(host) for host in party.hosts]
    keys.prepare(party, secret.public_key, encryptions=len(split.train))

    for batch, x in learner.steps(pilot.state):
        z = learner.scores(x, _SCORE_BOUND)
        for host in party.hosts:
            z += host.receive_numbers("scores", np.int32, len(z))
        d, curvature, batch_loss = loss.evaluate(z, batch)
        send_encrypted(party, party.hosts, "residuals", secret.public_key, d)
        directive = pilot.direct(batch_loss, curvature)
        learner.step(x.plain_product(d) / (ONE * Exact.unit * len(d)), directive)
        for host, due in zip(party.hosts, columns, strict=True):
            keys.answer_opening(secret, host, due)
    return scoring.conclude_guest(party, split, learner, loss, pilot)


def host(party: Party, split: Split) -> Outcome:
    bound, guest = _bound(party, len(split.train)), party.guest
    key = keys.receive_key(party, guest)
    learner = Learner(party, split.train, guest.receive("penalty"))
    columns = learner.matrix.lines
    guest.send("columns", columns)
    keys.prepare(
        party,
        key,
        decryptions=columns * len(learner.batches) * party.job.params.rounds,
        bound=bound,
    )

    for _, x in learner.steps():
        guest.send_numbers("scores", learner.scores(x, _SCORE_BOUND), np.int32)
        d = EncryptedRows.receive_sum(party, [guest], "residuals", key, x.rows)
        directive = Directive(*guest.receive("directive"))
        gradient = keys.open_blindly(party, x.encrypted_product(d), bound, guest)
        learner.step(gradient / (ONE * Exact.unit * len(d)), directive)
    if 0 < columns <= party.rounds_done:
        party.flag(
            f"{party.name} has {columns} columns and sent its scores in {party.rounds_done} "
            f"rounds, "
            "so the guest may have learnt all of them up to a linear map. hetero_lr avoids that."
        )
    return scoring.conclude_host(party, split, learner)
