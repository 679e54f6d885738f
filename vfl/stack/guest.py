"""The guest's role in StackBoost.

It first grows some trees alone. In each stage the hosts then take turns: the guest encrypts one
number for each row, steers the host's trees without seeing a row's way through them, and adds the
host's rounded score to its margins. Last it grows trees of its own on its columns and the scores.
"""

from dataclasses import replace

import numpy as np

from vfl.arrays import Floats, Positions
from vfl.data.rows import Split
from vfl.exposure.stack import scores_at_hosts
from vfl.objectives import Objective
from vfl.role import keys, periods
from vfl.role.context import Party
from vfl.role.peer import Peer
from vfl.role.protocol import GuestOutcome
from vfl.role.round_keys import OwnKey
from vfl.role.rounds import Rounds
from vfl.stack import card, messages
from vfl.stack.draws import Draws
from vfl.stack.gradients import Rounded, rough, round_at_random
from vfl.stack.judging import Judge
from vfl.stack.levels import Levels, from_bits
from vfl.stack.messages import Plan
from vfl.stack.model import Multiplier, StackedTrees, Term
from vfl.stack.multipliers import to_try
from vfl.stack.params import StackParams
from vfl.stack.samples import Customers
from vfl.stack.stacking import Stack, StackState, state_after
from vfl.stack.steering import Steering
from vfl.stack.terms import COLUMNS_BELOW, FINE, LEVEL_BITS, largest_sum, require_room
from vfl.trees.earlier import require_additive
from vfl.trees.splits import constraints_of


def guest(party: Party, split: Split, objective: Objective, rounds: Rounds) -> GuestOutcome:
    params, rows, part = party.params(StackParams), len(split.train), rounds.start.earlier
    require_room(party, rows)
    split = periods.agree(party, split)
    earlier = part.model_as(StackedTrees) if part else None
    require_additive(party, earlier is None or earlier.adds_up)
    key, before = OwnKey(party, party.hosts, messages.KEY, False), earlier.stages if earlier else 0
    key.send()
    for host in party.hosts:
        host.send(messages.PLAN, Plan(objective.outputs, before))
    stack = _take_up(party, split, objective, earlier, rounds.restore(StackState))
    turns = _Turns(party, split, objective, customers := Customers(party, split.train))
    hosts = [
        Steering(party, host, key, host.receive(messages.SIZE), customers) for host in party.hosts
    ]
    _prepare(party, key, hosts, rows, objective.outputs)
    rounds.exchange_start_signal()

    monotone = [each.host.name for each in hosts if each.size.is_monotone]
    for number in rounds:
        for steering in hosts:
            for output in range(objective.outputs):
                turns.take(stack, steering, before + number, output)
        stop = stack.end_stage(monotone, is_last=number + 1 == params.rounds)
        for host in party.hosts:
            host.send(messages.STOP, stop)
        rounds.end(stack.state, stop=stop)

    party.enter("score")
    model = stack.model()
    for host in party.hosts:
        host.send(messages.KEPT, len(model.terms_of(host.name)))
    points = card.request_card(party, model, split.train) if params.is_additive else None
    outcome, new = stack.outcome(), model.terms[len(earlier.terms) if earlier else 0 :]
    outcome.details.host_trees = {
        host: sum(term.trees for term in new if term.party == host) for host in party.job.hosts
    }
    told = zip(stack.state.terms, stack.state.levels, strict=True)
    # A host knows its score even if the line search has given it no weight.
    scores = [
        (term.party, (term.weight or 1e-9) * (own - float(term.centre))) for term, own in told
    ]
    exposure = scores_at_hosts(split, objective, party.job.hosts, scores)
    return replace(outcome, exposure=exposure, card=points)


def _prepare(party: Party, key: OwnKey, hosts: list[Steering], rows: int, outputs: int) -> None:
    params = party.params(StackParams)
    nodes, most = 2**params.max_depth * params.n_estimators, COLUMNS_BELOW * params.max_bin
    sums = outputs * nodes * sum(min(each.size.candidates, most) for each in hosts)
    encryptions = rows * params.rounds * outputs * len(hosts)
    bound = largest_sum(rows) // 4
    keys.prepare(party, key.public, encryptions=encryptions, decryptions=sums, bound=bound)


def _receive_levels(host: Peer, rows: int, scores: int) -> Levels:
    """Of the shape (scores, rows)."""
    return from_bits(host.receive(messages.LEVELS_OF_ROWS, rows, LEVEL_BITS * scores)).T


def _take_up(
    party: Party,
    split: Split,
    objective: Objective,
    earlier: StackedTrees | None,
    state: StackState | None,
) -> Stack:
    """Anew with the first trees, from an earlier model and its hosts' scores, or as it was left."""
    if earlier is None and state is None:
        # The hosts are still setting up.
        stack = Stack(party, split, objective)
        stack.grow_first_trees(party.params(StackParams).first_trees)
        return stack
    if earlier is not None and state is None:
        levels = np.empty((len(earlier.terms), len(split)), np.uint8)
        for host in party.hosts:
            if own := [at for at, term in enumerate(earlier.terms) if term.party == host.name]:
                levels[own] = _receive_levels(host, len(split), len(own))
        state = state_after(earlier, split, objective, levels)
    return Stack(party, split, objective, earlier, state)


class _Turns:
    """What stays the same in all of the hosts' turns."""

    def __init__(
        self, party: Party, split: Split, objective: Objective, customers: Customers
    ) -> None:
        self._party, self._split, self._outputs = party, split, objective.outputs
        self._params, self._customers = party.params(StackParams), customers
        self._draws = Draws.of(split.train, is_guest=True).under_job(party.job)

    def _round(self, g: Floats, rows: Positions, draws: Draws) -> Rounded:
        return round_at_random(g, self._customers.of_rows[rows], self._customers.loans, draws)

    def take(self, stack: Stack, steering: Steering, stage: int, output: int) -> None:
        host, rows = steering.host, np.flatnonzero(self._customers.is_counted)
        draws = self._draws.under(stage, self._party.job.hosts.index(host.name), output)
        multiplier = self._probe(stack, steering, stage, draws.under("probes"))
        multipliers, (g, h) = stack.values_of(multiplier), stack.gradients(output)
        m = multipliers[rows]
        rounded = self._round(g[rows] * m, rows, draws.under("rounding"))
        steering.send_gradients(rounded, draws.under("salt"))

        curvature, of_leaves = rough(float(np.mean(h[rows] * m**2))), draws.under("leaves")
        judge = Judge(self._params, rounded, curvature, self._outputs, of_leaves)
        if not (trees := steering.steer_trees(judge)):
            return
        grid = steering.receive_grid()
        [levels] = _receive_levels(host, len(self._split), 1)
        term = Term(
            party=host.name,
            output=output,
            weight=grid.step / FINE * rounded.unit / curvature,
            centre=grid.centre,
            multiplier=multiplier,
            trees=trees,
            is_additive=self._params.is_additive,
            after=0,
            gain=0,
        )
        stack.add(term, multipliers, levels)

    def _probe(
        self, stack: Stack, steering: Steering, stage: int, draws: Draws
    ) -> Multiplier | None:
        """The one with the best root gain on a sample. The host is not told which."""
        sampled, train = self._customers.for_probes(stage), self._split.train
        if sampled is None or steering.size.is_monotone:
            return None
        rows, constraints = np.flatnonzero(sampled), constraints_of(self._party, train)
        constrained = {column for column, direction in constraints.items() if direction}
        tried, (g, _) = to_try(stack.model(), train.take(rows), constrained), stack.gradients(0)
        probes = [self._round(g[rows] * m, rows, draws.under(n)) for n, (_, m) in enumerate(tried)]
        return tried[int(steering.probe(probes, draws.under("salt")).argmax())][0]
