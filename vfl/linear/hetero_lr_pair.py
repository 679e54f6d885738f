"""HeteroLR between the guest and one host, with no coordinator.

Each party has a key, and forms the residual d = s·(z/4 − y/2) under the other's, for the row
weights s. It opens its gradient Xᵀ[[d]] blindly at the other, which never sees that [[d]]. The
integers are those of `hetero_lr`, and so is the model.
"""

from dataclasses import replace

import numpy as np

from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.linear import hetero_lr, safeguards
from vfl.linear.hetero_lr_steps import PRODUCT, SCALES, SCORES, GuestSteps, HostSteps
from vfl.linear.losses import Quadratic
from vfl.linear.messages import DIRECTIVE, L1, OWN_GRADIENT
from vfl.objectives import Objective
from vfl.role import keys, sums
from vfl.role.contents import Ciphertexts
from vfl.role.context import Party
from vfl.role.encrypted import receive_encrypted, send_encrypted
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.opening import Openings
from vfl.role.protocol import GuestOutcome, Outcome, Variant
from vfl.role.round_keys import OwnKey, PeersKey, renewing_pays
from vfl.role.rounds import Rounds

GUEST_KEY, HOST_KEY = keys.key_message(TO_HOST), keys.key_message(TO_GUEST)
AT_GUEST, AT_HOST = Openings(TO_GUEST, OWN_GRADIENT), Openings(TO_HOST, OWN_GRADIENT)
WEIGHTS = Message(
    "weights", TO_HOST, Ciphertexts(), "Each row's weight, if they differ.", reveals=None
)
GUEST_PART = Message(
    "residuals", TO_HOST, Ciphertexts(), "The guest's part of d for each row.", reveals=None
)


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    engine, [host], rows = party.engine, party.hosts, len(split.train)
    steps = GuestSteps(party, split, objective, rounds)
    loss, learner, bound = steps.loss, steps.learner, steps.opening_bound
    own_key = OwnKey(party, [host], GUEST_KEY, _renews_guest_key(party, rows, loss.unit))
    own_key.send()
    host.send(AT_HOST.quota, steps.openings)
    host_key = PeersKey.receive(party, host, HOST_KEY, renewing_pays(party, rows))
    quota = AT_GUEST.receive_quota(host)
    if safeguards.has_few_rows(learner.batch_rows, quota):
        safeguards.warn_of_few_rows(party, host.name, learner.batch_rows)
    keys.prepare(party, own_key.public, encryptions=rows)
    keys.prepare(party, host_key.public, decryptions=learner.gradient_entries, bound=bound)
    if loss.factors is not None:
        for batch, _ in learner.batches():
            send_encrypted([host], WEIGHTS, own_key, loss.factors[batch], None)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            own_z = steps.scores(x)
            own_part = loss.weights[batch] * (own_z / 4 - loss.pulls[batch])
            in_units = np.rint(own_part * loss.unit).astype(np.int64)
            send_encrypted([host], GUEST_PART, own_key, in_units, steps.residual_bound)

            d = steps.receive_residuals(host_key, batch, own_z)
            products = host_key.complete(step, steps.products(batch, x, d))
            asked = AT_HOST.send_blinded(host, products, bound)
            AT_GUEST.answer_opening(host, own_key.secret, quota)
            opened = AT_HOST.receive_opened(host, asked, engine)
            if step + 1 == learner.steps:
                host_key.receive_next()
            directive = steps.direct_and_step(batch, x, opened)
        own_key.send_next()
        rounds.end(learner.state(), stop=directive.stop)

    return steps.receive_final_scores()


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest, rows = party.engine, party.guest, len(split.train)
    steps = HostSteps(party, split, rounds)
    unit, learner, bound = steps.unit, steps.learner, steps.opening_bound
    own_key = OwnKey(party, [guest], HOST_KEY, renewing_pays(party, rows))
    own_key.send()
    guest.send(AT_GUEST.quota, learner.width)
    guest_key = PeersKey.receive(party, guest, GUEST_KEY, _renews_guest_key(party, rows, unit))
    quota = AT_HOST.receive_quota(guest)
    if safeguards.shows_scores(learner.batch_rows, quota):
        steps.expose_scores_of_each_round()
    keys.prepare(party, own_key.public, encryptions=rows)
    keys.prepare(party, guest_key.public, decryptions=learner.gradient_entries, bound=bound)
    # [[s]] for each batch, if rows have weights.
    weights = [
        receive_encrypted([guest], WEIGHTS, guest_key, x.rows)
        for _, x in learner.batches()
        if unit != Quadratic.PLAIN_UNIT
    ]
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(learner.batches()):
            own_z = steps.send_scores(own_key, batch, x)
            # In the residuals' unit, these integers stand for s·z/4.
            own_part = weights[step] * own_z if weights else own_z
            d = receive_encrypted([guest], GUEST_PART, guest_key, x.rows) + own_part
            products = guest_key.complete(step, x.encrypted_product(d))
            asked = AT_GUEST.send_blinded(guest, products, bound)
            AT_HOST.answer_opening(guest, own_key.secret, quota)
            if step + 1 == learner.steps:
                # It is on its way while the round ends.
                own_key.send_next()
            directive = steps.report_and_step(x, AT_GUEST.receive_opened(guest, asked, engine))
        guest_key.receive_next()
        rounds.end(steps.end_round(), stop=directive.stop)

    return steps.send_final_scores()


def _renews_guest_key(party: Party, rows: int, unit: int) -> bool:
    """Under each new key the row weights would have to travel again, which undoes the saving."""
    return unit == Quadratic.PLAIN_UNIT and renewing_pays(party, rows)


def _is_chosen(job: Job) -> bool:
    hosts = len(job.hosts) if job.dataset is None else job.dataset.hosts
    if not job.coordinator and hosts > 1:
        raise InputError(
            f"`coordinator: false` works with one host only, and the job has {hosts}. One host's "
            "scores would have to pass the guest under the guest's key, and it could read them. "
            "Remove the key and add a party with `role: coordinator`, or train trees with "
            "`params.partitions: hidden`."
        )
    return not job.coordinator


PROTOCOL = replace(
    hetero_lr.PROTOCOL,
    variant=Variant(
        "no coordinator",
        _is_chosen,
        setting=("coordinator", "false"),
        benefit="one host needs no third party",
        most_hosts=1,
    ),
    guest=guest,
    host=host,
    coordinator=None,
    messages=(
        SCALES,
        L1,
        GUEST_KEY,
        HOST_KEY,
        WEIGHTS,
        SCORES,
        GUEST_PART,
        *AT_GUEST.messages,
        *AT_HOST.messages,
        PRODUCT,
        DIRECTIVE,
        sums.FINAL_SCORES,
    ),
)
