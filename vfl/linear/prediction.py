"""Prediction with a linear model: the guest adds its part of each score to the hosts' sum.

For reasons, a host also tells the part of each name that it discloses. What is left of the hosts'
sum is their remainder. In serving, a host's answer for a row is its score and then those parts.
"""

from collections.abc import Mapping

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.data import shards
from vfl.data.rows import Columns, Rows
from vfl.exposure import linear as exposure
from vfl.linear.features import SCALE
from vfl.linear.model import GuestWeights, HostWeights
from vfl.model.reasons import Players
from vfl.role import masked_sum
from vfl.role.answers import SUMMAND, Answering, Answers, Layout, Scored, Scorer
from vfl.role.contents import Numbers
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, Message
from vfl.role.peer import Peer
from vfl.role.protocol import Prediction

# A remainder below this is the rounding of floats, since weights lie on a coarser grid.
_NO_REMAINDER = 1e-9
_NUMBERS_IN_A_MESSAGE = 1 << 22
_PART = np.dtype("<f8")

PARTS = Message(
    "parts",
    TO_GUEST,
    Numbers(np.float64),
    "With `disclose` and `--reasons`, each public name's part of each row's score.",
    reveals="Each disclosed name's part of each scored row's score. For a name of one column, that "
    "is the column itself, up to a scale and a shift. It can take these parts off the hosts' sum, "
    "so a host whose fellow hosts disclose everything has no mask left.",
    is_optional=True,
)


def guest(party: Party, model: GuestWeights, rows: Rows, players: Players | None) -> Scored:
    summed = masked_sum.relay_keys_and_receive_sum(party, model.outputs * len(rows))
    if players is None:
        return _score(model, rows, summed, None, {})
    told = {
        host.name: _receive_parts(host, model.outputs * len(players.names[host.name]), len(rows))
        for host in party.hosts
        if players.names[host.name]
    }
    return _score(model, rows, summed, players, told)


def _score(
    model: GuestWeights,
    rows: Rows,
    summed: Integers,
    players: Players | None,
    told: dict[str, Floats],
) -> Scored:
    """`summed` are the hosts' scores, and `told` their parts, for one output after another."""
    own = model.scores(rows)
    margins = model.margins(own + summed)
    if players is None:
        return Scored(margins)
    table, highest = np.empty((len(rows), len(players.titles))), margins.argmax(axis=1)
    for at, single in enumerate(model.by_output()):
        if (among := highest == at).any():
            mine, theirs = (np.split(each, model.outputs)[at] for each in (own, summed))
            parts = {host: np.split(each, model.outputs)[at] for host, each in told.items()}
            table[among] = contributions(single, rows, players, mine, theirs, parts)[among]
    return Scored(margins, table)


def _receive_parts(host: Peer, names: int, rows: int) -> Floats:
    parts = np.hstack(
        [host.receive(PARTS, names, run.stop - run.start) for run in _runs(names, rows)]
    )
    host.require(np.isfinite(parts).all(), PARTS)
    return parts


def contributions(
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
    table[-1] = np.where(np.abs(remainder) < _NO_REMAINDER, 0, remainder)
    table = table * (model.slope / SCALE) + 0.0
    table[0] = model.margins(np.array([model.intercept]))[0]
    return table.T


def host(party: Party, model: HostWeights, rows: Rows, named: dict[str, int]) -> Floats:
    scores = model.scores(rows)
    masked_sum.send_masked_scores(party, scores)
    by_output = np.split(scores, model.outputs)
    if not named:
        return exposure.told_by(by_output)
    parts = _parts(model, rows, named, scores)
    for run in _runs(len(parts), len(rows)):
        party.guest.send(PARTS, parts[:, run])
    return exposure.told_by([*by_output, *parts])


def _runs(names: int, rows: int) -> list[slice]:
    return shards.cut(rows, max(1, _NUMBERS_IN_A_MESSAGE // names))


def _parts(model: HostWeights, rows: Rows, named: dict[str, int], scores: Integers) -> Floats:
    """For every output, since a host must not learn which class is the likeliest."""
    pairs = zip(model.by_output(), np.split(scores, model.outputs), strict=True)
    return np.concatenate([single.parts(rows, named, own) for single, own in pairs])


def answer(model: HostWeights, rows: Rows, named: dict[str, int]) -> Answering:
    scores = model.scores(rows)
    columns = [scores.reshape(model.outputs, -1).T.astype(SUMMAND, order="C")]
    if named:
        columns.append(_parts(model, rows, named, scores).T.astype(_PART, order="C"))
    answers = np.hstack([each.view(np.uint8) for each in columns])
    return Answering(Layout(answers.shape[1], []), iter([answers]), model.outputs)


class LinearScorer(Scorer):
    def __init__(
        self, model: GuestWeights, players: Players, layouts: Mapping[str, Layout]
    ) -> None:
        self._model, self._players = model, players
        for host, layout in layouts.items():
            width = SUMMAND.itemsize + _PART.itemsize * len(players.names[host])
            if layout.width != model.outputs * width:
                raise ValueError(host)

    def score(
        self, columns: Columns, rows: int, answers: Mapping[str, Answers], explain: bool
    ) -> Scored:
        outputs = self._model.outputs
        summed = np.zeros(outputs * rows, np.int64)
        for answered in answers.values():
            summed += answered.view(SUMMAND)[:, :outputs].T.ravel()
        told = {host: answered.view(_PART)[:, outputs:].T for host, answered in answers.items()}
        players = self._players if explain else None
        return _score(self._model, Rows.at_hand(columns, rows), summed, players, told)


PREDICTION = Prediction(
    GuestWeights,
    HostWeights,
    guest,
    host,
    (*masked_sum.MESSAGES, PARTS),
    exposure.COLUMNS_FROM_PREDICTION,
    answer,
    LinearScorer,
    is_masked=True,
)
