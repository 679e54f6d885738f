"""HeteroLR between the guest and one host, with no coordinator.

Each party has a key, and forms the residual d, the sum of both parts times the row's weight, under
the other's. It opens its gradient Xᵀ[[d]] blindly at the other, which never sees that [[d]].
The integers are those of `hetero_lr`, and so is the model.
"""

from dataclasses import replace

from vfl.data.rows import Split
from vfl.errors import InputError
from vfl.job.schema import Job
from vfl.linear import hetero_lr, safeguards
from vfl.linear.hetero_lr_steps import SCALES, SCORES
from vfl.linear.messages import FEATURES, L1, OWN_GRADIENT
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
    steps = hetero_lr.set_up_guest(party, split, objective, rounds)
    side, factors, bound = steps.side, steps.factors, steps.opening_bound
    own_key = OwnKey(party, [host], GUEST_KEY, _renews_guest_key(party, rows, factors is not None))
    own_key.send()
    host.send(AT_HOST.quota, steps.openings)
    host_key = PeersKey.receive(party, host, HOST_KEY, renewing_pays(party, rows))
    quota = AT_GUEST.receive_quota(host)
    steps.begin()
    keys.prepare(party, own_key.public, encryptions=rows)
    keys.prepare(party, host_key.public, decryptions=side.gradient_entries, bound=bound)
    if factors is not None:
        for batch, _ in side.batches:
            send_encrypted([host], WEIGHTS, own_key, factors[batch], None)
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(side.batches):
            own_part = steps.own_part(batch, x)
            weighted = own_part if factors is None else own_part * factors[batch]
            send_encrypted([host], GUEST_PART, own_key, weighted, steps.residual_bound)

            d = steps.receive_residuals(host_key, batch, own_part)
            products = host_key.complete(step, steps.products(batch, x, d))
            asked = AT_HOST.send_blinded(host, products, bound)
            AT_GUEST.answer_opening(host, own_key.secret, quota)
            opened = AT_HOST.receive_opened(host, asked, engine)
            if step + 1 == len(side.batches):
                host_key.receive_next()
            stop = steps.direct_and_step(batch, x, opened)
        own_key.send_next()
        rounds.end(steps.state(), stop=stop)

    return steps.receive_final_scores()


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    engine, guest, rows = party.engine, party.guest, len(split.train)
    steps = hetero_lr.set_up_host(party, split, rounds)
    side, bound = steps.side, steps.opening_bound
    own_key = OwnKey(party, [guest], HOST_KEY, renewing_pays(party, rows))
    own_key.send()
    guest.send(AT_GUEST.quota, side.width)
    is_renewed = _renews_guest_key(party, rows, steps.is_weighted)
    guest_key = PeersKey.receive(party, guest, GUEST_KEY, is_renewed)
    quota = AT_HOST.receive_quota(guest)
    if safeguards.shows_scores(side.batch_rows, quota):
        steps.expose_scores_of_each_round()
    steps.begin()
    keys.prepare(party, own_key.public, encryptions=rows)
    keys.prepare(party, guest_key.public, decryptions=side.gradient_entries, bound=bound)
    # [[s]] for each batch, if rows have weights.
    weights = [
        receive_encrypted([guest], WEIGHTS, guest_key, x.rows)
        for _, x in side.batches
        if steps.is_weighted
    ]
    rounds.exchange_start_signal()

    for _ in rounds:
        for step, (batch, x) in enumerate(side.batches):
            own_part = steps.send_part(own_key, batch, x)
            weighted = weights[step] * own_part if weights else own_part
            d = receive_encrypted([guest], GUEST_PART, guest_key, x.rows) + weighted
            products = guest_key.complete(step, side.encrypted_product(x, d))
            asked = AT_GUEST.send_blinded(guest, products, bound)
            AT_HOST.answer_opening(guest, own_key.secret, quota)
            if step + 1 == len(side.batches):
                # It is on its way while the round ends.
                own_key.send_next()
            stop = steps.report_and_step(x, AT_GUEST.receive_opened(guest, asked, engine))
        guest_key.receive_next()
        rounds.end(steps.end_round(), stop=stop)

    return steps.send_final_scores()


def _renews_guest_key(party: Party, rows: int, is_weighted: bool) -> bool:
    """Under each new key the row weights would have to travel again, which undoes the saving."""
    return not is_weighted and renewing_pays(party, rows)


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
        otherwise="true",
        most_hosts=1,
    ),
    guest=guest,
    host=host,
    coordinator=None,
    messages=(
        hetero_lr.FEW_ROWS_IN_FILE,
        SCALES,
        L1,
        FEATURES,
        GUEST_KEY,
        HOST_KEY,
        WEIGHTS,
        SCORES,
        GUEST_PART,
        *AT_GUEST.messages,
        *AT_HOST.messages,
        *hetero_lr.STEP_MESSAGES,
        sums.FINAL_SCORES,
    ),
)
