"""Prediction with a linear model: the guest adds its part of each score to the hosts' sum.

For reasons, a host also tells the part of each name that it discloses. What is left of the hosts'
sum is their remainder.
"""

import numpy as np

from vfl.data import shards
from vfl.data.rows import Floats, Rows
from vfl.linear import exposure
from vfl.linear.features import SCALE, Integers
from vfl.linear.model import GuestWeights, HostWeights
from vfl.model.reasons import Players
from vfl.role import masked_sum
from vfl.role.contents import Numbers
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, Message
from vfl.role.peer import Peer
from vfl.role.protocol import Prediction, Scored

# A remainder below this is the rounding of floats, since weights lie on a coarser grid.
_NO_REMAINDER = 1e-9
_NUMBERS_IN_A_MESSAGE = 1 << 22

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
    own, summed = model.scores(rows), masked_sum.relay_keys_and_receive_sum(party, len(rows))
    margins = model.margins(own + summed)
    if players is None:
        return Scored(margins)
    told = {
        host.name: _receive_parts(host, len(players.names[host.name]), len(rows))
        for host in party.hosts
        if players.names[host.name]
    }
    return Scored(margins, contributions(model, rows, players, own, summed, told))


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
    """`own` are the guest's scores, `summed` the hosts', and `told` their parts."""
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
    if not named:
        return exposure.told_by(scores)
    parts = model.parts(rows, named, scores)
    for run in _runs(len(parts), len(rows)):
        party.guest.send(PARTS, parts[:, run])
    return exposure.told_by(scores, *parts)


def _runs(names: int, rows: int) -> list[slice]:
    return shards.cut(rows, max(1, _NUMBERS_IN_A_MESSAGE // names))


PREDICTION = Prediction(
    GuestWeights,
    HostWeights,
    guest,
    host,
    (*masked_sum.MESSAGES, PARTS),
    exposure.COLUMNS_FROM_PREDICTION,
    is_masked=True,
)
