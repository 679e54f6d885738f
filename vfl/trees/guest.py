"""The guest's role in both tree protocols.

For each tree it sends the hosts [[g]] and [[h]]. For each node, every host in it returns the sums
[[G]] and [[H]] to the left of its candidate splits, and the guest decrypts them and picks the best
gain. If that is a host's, the host tells which rows go left. The partitions say which hosts are in
a node. A protocol's schedule decides only when each step is taken, which never changes the tree.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from vfl.data.rows import Split
from vfl.exposure.evidence import Transcript
from vfl.exposure.trees import SetsAtHosts
from vfl.model.state import State
from vfl.objectives import Objective
from vfl.role import keys, periods
from vfl.role.context import Party
from vfl.role.digits import SCALE
from vfl.role.protocol import GuestOutcome
from vfl.role.round_keys import OwnKey, renewing_pays
from vfl.role.rounds import Rounds
from vfl.trees import card, earlier, messages
from vfl.trees.booster import Booster, BoosterState
from vfl.trees.exchange import HostCounts, TreeExchange
from vfl.trees.model import GuestTrees
from vfl.trees.packing import Packing
from vfl.trees.params import TreeParams
from vfl.trees.partitions import Partitions
from vfl.trees.sampling import sample_size
from vfl.trees.splits import require_room


@dataclass
class Guesses(State):
    """For a schedule that guesses at splits before the hosts' sums have come."""

    # The nodes in which the guest's split was the best, and those in which a host's was.
    won: int = 0
    lost: int = 0
    kept: int = 0
    rolled_back: int = 0


class Schedule(NamedTuple):
    # It returns once the tree is whole.
    grow: Callable[[TreeExchange, Guesses], None]
    packing: Packing
    guesses: bool


@dataclass
class GuestState(State):
    booster: BoosterState
    seen: Transcript
    guesses: Guesses


def guest(
    schedule: Schedule,
    partitions: Partitions,
    party: Party,
    split: Split,
    objective: Objective,
    rounds: Rounds,
) -> GuestOutcome:
    params, hosts, rows = party.params(TreeParams), party.hosts, len(split.train)
    require_room(party, rows)
    split = periods.agree(party, split)
    is_renewed = renewing_pays(party, sample_size(params, partitions, rows))
    key = OwnKey(party, hosts, messages.KEY, is_renewed)
    key.send()
    for host in hosts:
        host.send(messages.OUTPUTS, objective.outputs)
    state, booster, seen, before = _take_up(partitions, party, split, objective, rounds)
    so_far = booster.store.model()
    counts = {
        host: HostCounts(host.receive(messages.SIZE), len(so_far.host_splits(host.name)))
        for host in hosts
    }
    nodes = 2 ** (params.max_depth - 1) * objective.outputs * params.rounds
    sums = 2 * sum(each.candidates for each in counts.values()) * nodes
    keys.prepare(party, key.public, encryptions=rows, decryptions=sums, bound=rows * SCALE // 4)
    rounds.exchange_start_signal()

    for number in rounds:
        if before + number < params.guest_only_trees:
            booster.grow_round_alone()
            for host in hosts:
                host.receive(messages.IDLE)
        else:
            for tree in booster.new_trees(party.job.hosts):
                exchange = TreeExchange(party, key, schedule.packing, counts, tree, seen)
                exchange.send_gradients()
                tree.sum_root()
                key.prepare_next(SCALE)
                schedule.grow(exchange, state.guesses)
                exchange.send_end()
                key.send_next()
                booster.add(tree)
        stop = booster.margins.end_round()
        for host in hosts:
            host.send(messages.STOP, stop)
        rounds.end(state, stop=stop)

    party.enter("score")
    model = booster.model()
    _, shares = model.gain_shares(party.job.hosts)
    for host in hosts:
        host.send(messages.IMPORTANCE, [round(share, 6) for share in shares[host.name]])
    points = card.request_card(party, model, split.train) if params.is_additive else None
    outcome = booster.outcome(party.job.hosts)
    if schedule.guesses:
        kept, rolled_back = state.guesses.kept, state.guesses.rolled_back
        outcome.details.optimistic_splits = {"kept": kept, "rolled_back": rolled_back}
    return replace(outcome, exposure=seen.exposure(objective), card=points)


def _take_up(
    partitions: Partitions, party: Party, split: Split, objective: Objective, rounds: Rounds
) -> tuple[GuestState, Booster, SetsAtHosts, int]:
    """From a checkpoint, from an earlier model, or anew. Last come that model's rounds."""
    restored, part = rounds.restore(GuestState), rounds.start.earlier
    transcript, guesses = (
        (restored.seen, restored.guesses) if restored else (Transcript(), Guesses())
    )
    seen = SetsAtHosts(split, party.job.hosts, transcript)
    model = part.model_as(GuestTrees) if part else None
    boosted = restored.booster if restored else None
    if model is not None:
        earlier.send_rounds(party, model)
        boosted = boosted or earlier.score_with_hosts(party, split, objective, model, seen)
    booster = Booster(party, split, objective, partitions, model, boosted)
    return (
        GuestState(booster.state, transcript, guesses),
        booster,
        seen,
        model.rounds if model else 0,
    )
