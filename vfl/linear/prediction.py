"""Scoring with a linear model: the guest adds its part of each score to the hosts' sum.

For reasons, a host also tells the part of each name that it discloses. What is left of the hosts'
sum is their remainder.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.data.rows import Rows
from vfl.exposure.linear import COLUMNS_FROM_PREDICTION
from vfl.linear.model import GuestWeights, HostWeights
from vfl.model.reasons import Players
from vfl.role import sums
from vfl.role.answers import (
    Answering,
    AnswerSource,
    Finish,
    Named,
    Prediction,
    Scored,
    Scorer,
    name_parts,
)

# A remainder below this is the rounding of floats, since weights lie on a coarser grid.
_NO_REMAINDER = 4e-12


def answer(model: HostWeights, rows: Rows, named: Named) -> Answering:
    """It has the parts for every output, since a host must not learn the likeliest class."""
    scores, parts = model.scores(rows), None
    if named:
        pairs = zip(model.by_output(), np.split(scores, model.outputs), strict=True)
        parts = np.concatenate([single.parts(rows, named, own) for single, own in pairs])

    def names() -> list[str]:
        own = model.fingerprints()
        return own + name_parts(own, named, max(named.values(), default=-1) + 1)

    return sums.answer_with(scores, model.outputs, parts, names)


class LinearScorer(Scorer):
    def __init__(
        self, model: GuestWeights, players: Players | None, hosts: Mapping[str, Sequence[int]]
    ) -> None:
        self._model, self._players = model, players
        self.widths = {
            host: sums.width_of(model.outputs, len(players.names[host]) if players else 0)
            for host in hosts
        }

    def score(self, rows: Rows, answers: Mapping[str, AnswerSource], explain: bool) -> Scored:
        return self.begin(rows)(answers, explain)

    def begin(self, rows: Rows) -> Finish:
        return partial(self._finish, rows, self._model.scores(rows))

    def _finish(
        self, rows: Rows, own: Integers, answers: Mapping[str, AnswerSource], explain: bool
    ) -> Scored:
        model, players = self._model, self._players
        summed, told = sums.add_up(answers, model.outputs, len(rows))
        margins = model.margins(own + summed)
        if not explain:
            return Scored(margins)
        assert players is not None
        table, highest = np.empty((len(rows), len(players.titles))), margins.argmax(axis=1)
        for at, single in enumerate(model.by_output()):
            if (among := highest == at).any():
                mine, theirs = (np.split(each, model.outputs)[at] for each in (own, summed))
                parts = {host: np.split(each, model.outputs)[at] for host, each in told.items()}
                table[among] = _contributions(single, rows, players, mine, theirs, parts)[among]
        return Scored(margins, table)


def _contributions(
    model: GuestWeights,
    rows: Rows,
    players: Players,
    own: Integers,
    summed: Integers,
    told: dict[str, Floats],
) -> Floats:
    """For one output. `own` are the guest's scores, `summed` the hosts', `told` their parts."""
    table, remainder = np.zeros((len(players.titles), len(rows))), summed.astype(np.float64)
    parts = model.parts(rows, players.of_column, own - model.intercept)
    table[: len(parts)] = parts
    for host, its_parts in told.items():
        for position, part in zip(players.of_host[host], its_parts, strict=False):
            table[position] = part
            remainder -= part
    table[-1] = np.where(np.abs(remainder) < _NO_REMAINDER * model.unit, 0, remainder)
    table = table * (model.slope / model.unit) + 0.0
    table[0] = model.margins(np.array([model.intercept]))[0]
    return table.T


PREDICTION = Prediction(
    guest_model=GuestWeights,
    host_model=HostWeights,
    answer=answer,
    scorer=LinearScorer,
    answers=sums.ANSWERS,
    named_answers=sums.NAMED_ANSWERS,
    column_risk=COLUMNS_FROM_PREDICTION,
    is_masked=True,
)
