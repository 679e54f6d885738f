"""A host's role in StackBoost.

In each stage it gets one encrypted number for each row, and grows trees on its own columns. The
guest picks their splits from unnamed candidates and gives their leaves. Then the host tells each
row's score, rounded to 64 levels, and that is all that it ever says about a row.
"""

from dataclasses import dataclass

import numpy as np

from vfl.data.rows import Split
from vfl.exposure.evidence import Told
from vfl.exposure.stack import ScoresAtGuest
from vfl.model.state import History, State
from vfl.role import encrypted, keys, periods
from vfl.role.context import Party
from vfl.role.protocol import Outcome
from vfl.role.round_keys import PeersKey
from vfl.role.rounds import Rounds
from vfl.stack import card, messages
from vfl.stack.draws import Draws
from vfl.stack.growing import Growing, answer_probes
from vfl.stack.levels import Levels, levels_of, score_by_column, to_bits, whole_score
from vfl.stack.messages import Grid, Size
from vfl.stack.model import HostScores, Score
from vfl.stack.offers import Offers, plain_lanes
from vfl.stack.params import StackParams
from vfl.stack.samples import Customers
from vfl.stack.terms import PROBES, require_room
from vfl.trees.sampling import TreeColumns


@dataclass
class HostState(State):
    scores: History[Score]
    # The levels that it has told of the rows that an attack looks at.
    told: Levels


def host(party: Party, split: Split, rounds: Rounds) -> Outcome:
    require_room(party, len(split.train))
    split = periods.agree(party, split)
    guest, params, turns = party.guest, party.params(StackParams), _Turns(party, split)
    plan, state = guest.receive(messages.PLAN), rounds.restore(HostState)
    watch, part = ScoresAtGuest(split), rounds.start.earlier
    earlier = [] if part is None else part.model_as(HostScores).scores
    if state is None:
        levels = np.vstack([levels_of(earlier, rows) for rows in (split.train, split.validation)])
        if earlier:
            _admit_levels(party, split, earlier, levels)
            guest.send(messages.LEVELS_OF_ROWS, to_bits(levels))
        state = HostState(History(earlier), levels[watch.rows])
    guest.send(messages.SIZE, turns.size)
    rounds.exchange_start_signal()

    for number in rounds:
        stage = plan.earlier_stages + number
        for output in range(plan.outputs):
            turns.answer_probes(stage)
            if (grown := turns.grow(stage, stage * plan.outputs + output)) is not None:
                score, levels = grown
                _admit_levels(party, split, [score], levels[:, None])
                guest.send(messages.GRID, Grid(score.step, score.centre))
                guest.send(messages.LEVELS_OF_ROWS, to_bits(levels[:, None]))
                state.scores.append(score)
                state.told = np.column_stack([state.told, levels[watch.rows]])
        rounds.end(state, stop=guest.receive(messages.STOP))

    party.enter("score")
    kept = guest.receive(messages.KEPT)
    least = len(earlier) if params.stops_on_validation else len(state.scores)
    guest.require(least <= kept <= len(state.scores), messages.KEPT)
    model = HostScores(scores=state.scores[:kept])
    ranges = card.send_bands(party, model, split.train) if params.is_additive else None
    exposure = watch.exposure(party.name, state.told)
    outcome = Outcome(model, model.gain_shares(), exposure=exposure, card=ranges)
    trees = sum(len(part.trees) for score in model.scores[len(earlier) :] for part in score.parts)
    outcome.details.host_trees = {party.name: trees}
    return outcome


def _admit_levels(party: Party, split: Split, scores: list[Score], levels: Levels) -> None:
    party.terms.admit_telling(
        (split.train, split.validation),
        lambda rows: Told(levels[rows], [score.fingerprint() for score in scores]),
    )


class _Turns:
    """What stays the same in all of a host's turns."""

    def __init__(self, party: Party, split: Split) -> None:
        self._party, self._split, self._params = party, split, party.params(StackParams)
        self._columns, self._customers = TreeColumns(party, split), Customers(party, split.train)
        self._draws = Draws.of(split.train, is_guest=False)
        self._plain = plain_lanes(self._customers, self._draws)
        self._key = PeersKey.receive(party, party.guest, messages.KEY, is_renewed=False)
        keys.prepare(party, self._key.public)
        is_monotone = self._columns.directions(self._columns.all) is not None
        self.size = Size(len(self._columns.all), is_monotone)

    def _receive_vector(self, lanes: int) -> Offers:
        vector = self._party.guest.receive(messages.VECTOR)
        self._party.terms.admit_sums(self._split.train, lanes, vector.salt)
        return Offers(self._party, self._customers, self._draws, vector)

    def answer_probes(self, stage: int) -> None:
        party, sampled = self._party, self._customers.for_probes(stage)
        if sampled is not None and not self.size.is_monotone:
            offers, rows = self._receive_vector(PROBES), int(sampled.sum())
            probes = encrypted.receive_encrypted(
                [party.guest], messages.PROBES, self._key, rows, PROBES // 2, 2
            )
            answer_probes(party, self._columns, offers, probes.fetch(), self._plain, sampled)

    def grow(self, stage: int, turn: int) -> tuple[Score, Levels] | None:
        """With the levels of the training and validation rows. None if no tree has grown."""
        party, (train, validation) = self._party, (self._split.train, self._split.validation)
        offers = self._receive_vector(1)
        sampled = self._customers.for_splits(stage, offers.spread)
        g = encrypted.receive_encrypted([party.guest], messages.GRADIENTS, self._key, len(train))
        growing = Growing(party, self._columns, offers, g.shards, self._plain, sampled)
        if not (trees := growing.grow_trees(turn * self._params.trees_of_a_stage)):
            return None
        if self._params.is_additive:
            score = score_by_column(trees, train.kinds)
            levels = levels_of([score], train)[:, 0]
        else:
            score, levels = whole_score(trees, growing.scores.astype(np.float64))
        return score, np.append(levels, levels_of([score], validation))
