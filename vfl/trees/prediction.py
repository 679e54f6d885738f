"""Prediction with trees, a batch of rows at a time.

With shown partitions, a host tells each row's side of all its splits. With hidden ones it tells,
for each tree, only the exit by which the row leaves its top.

Either is all that reasons need from a host that is one player. A host that discloses names also
tells the player of each split, and with hidden partitions the further sides that its players need.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import PositiveInt

from vfl.arrays import Bits, Floats, as_bits
from vfl.data.rows import Rows
from vfl.data.sides import sides_in_batches
from vfl.exposure import trees as exposure
from vfl.exposure.evidence import COLUMN_ROWS, watched
from vfl.model.reasons import Players
from vfl.role.answers import Scored
from vfl.role.contents import Json, Numbers, PackedBits
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.peer import Peer
from vfl.role.protocol import Prediction
from vfl.trees import tops
from vfl.trees.answers import REMAINDER, TreeScorer, answer, explainer_for, players_of_splits
from vfl.trees.forest import Forest
from vfl.trees.model import GuestTrees, HostSplits
from vfl.trees.shapley import Explainer

_BITS_PER_BATCH = 1 << 26
_ROWS_WHEN_HIDDEN = 8192

BATCH_SIZE = Message[int](
    "batch size",
    TO_HOST,
    Json(PositiveInt),
    "The rows that are scored at once.",
    reveals="The number of splits in the whole model.",
)
SIDES = Message(
    "sides",
    TO_GUEST,
    PackedBits(),
    "Which rows go left at each of its splits.",
    reveals="Each scored row's side of every host split, even of those that the row does not "
    "reach, but not the split's column or threshold.",
)
EXITS = Message(
    "exits",
    TO_GUEST,
    Numbers(np.uint16),
    "For each tree and row, the way out of the host's splits.",
    reveals="Each scored row's side of the host splits that it reaches, but not their columns or "
    "thresholds.",
)
PLAYERS = Message(
    "players",
    TO_GUEST,
    Numbers(np.int32),
    "With `disclose` and `--reasons`, the public name of each of its splits, if it has one.",
    reveals="Which of a host's splits belong to each disclosed name, but not their thresholds. "
    "With the rows' sides, that sorts the scored rows into bands of a disclosed column.",
    is_optional=True,
)
FURTHER_SIDES = Message(
    "further sides",
    TO_GUEST,
    PackedBits(),
    "With `disclose` and `--reasons`, in place of `exits`: the sides that the reasons depend on.",
    reveals="Each scored row's side of the host splits that it reaches, or would reach if only "
    "splits of other names had sent it elsewhere, but not their thresholds.",
    is_optional=True,
)


def guest(party: Party, model: GuestTrees, rows: Rows, players: Players | None) -> Scored:
    forest = Forest(model, party.job.hosts)
    size = max(1, _BITS_PER_BATCH // max(1, len(forest.splits)))
    for host in party.hosts:
        host.send(BATCH_SIZE, size)

    def receive(host: Peer, count: int) -> Bits:
        return host.receive(SIDES, len(forest.of_host[host.name]), count)

    return _receive_and_score(party, forest, rows, players, size, receive)


def host(party: Party, model: HostSplits, rows: Rows, named: dict[str, int]) -> Floats:
    told, size = _Told(rows), party.guest.receive(BATCH_SIZE)
    _send_players(party, model, named)
    for sides in sides_in_batches(rows, model.splits, size):
        party.guest.send(SIDES, sides)
        told.note(sides)
    return told.matrix()


def hidden_guest(party: Party, model: GuestTrees, rows: Rows, players: Players | None) -> Scored:
    forest = Forest(model, party.job.hosts)
    ways_out = {name: tops.WaysOut(model.tops(name)) for name in party.job.hosts}

    def receive(host: Peer, count: int) -> Bits:
        if players is not None and players.names[host.name]:
            return host.receive(FURTHER_SIDES, len(forest.of_host[host.name]), count)
        own = ways_out[host.name]
        exits = host.receive(EXITS, own.trees, count)
        host.require(own.are_possible(exits), EXITS)
        return own.sides(exits)

    return _receive_and_score(party, forest, rows, players, _ROWS_WHEN_HIDDEN, receive)


def hidden_host(party: Party, model: HostSplits, rows: Rows, named: dict[str, int]) -> Floats:
    told, own_tops = _Told(rows), model.tops()
    player_of, ways_out = _send_players(party, model, named), tops.WaysOut(own_tops)
    for sides in sides_in_batches(rows, model.splits, _ROWS_WHEN_HIDDEN):
        turns = tops.turns_taken(own_tops, sides, player_of)
        if named:
            party.guest.send(FURTHER_SIDES, turns[:, 0])
        else:
            party.guest.send(EXITS, ways_out.exits(turns))
        told.note(turns.reshape(2 * len(sides), sides.shape[1]))
    return told.matrix()


def _send_players(party: Party, model: HostSplits, named: dict[str, int]) -> list[int]:
    """Returns them too. Without names nothing is sent."""
    player_of = players_of_splits(model, named)
    if named:
        party.guest.send(PLAYERS, np.array(player_of))
    return player_of


def _receive_players(party: Party, forest: Forest, players: Players) -> Explainer:
    of_hosts = {}
    for host in party.hosts:
        splits, names = len(forest.of_host[host.name]), len(players.names[host.name])
        told = host.receive(PLAYERS, splits) if names else np.full(splits, REMAINDER)
        host.require(np.all((told >= REMAINDER) & (told < names)), PLAYERS)
        of_hosts[host.name] = told.tolist()
    return explainer_for(forest, players, of_hosts)


def _receive_and_score(
    party: Party,
    forest: Forest,
    rows: Rows,
    players: Players | None,
    batch_size: int,
    receive_sides: Callable[[Peer, int], Bits],
) -> Scored:
    explainer = None if players is None else _receive_players(party, forest, players)
    margins, contributions = [], []
    for own in sides_in_batches(rows, [split.rule for split in forest.own], batch_size):
        sides = np.concatenate([own, *(receive_sides(host, own.shape[1]) for host in party.hosts)])
        margins.append(forest.margins(sides))
        if explainer is not None:
            contributions.append(explainer.contributions(sides, margins[-1]))
    return Scored(np.concatenate(margins), np.concatenate(contributions) if explainer else None)


class _Told:
    """Gathers what a host tells about the watched rows, batch by batch."""

    def __init__(self, rows: Rows) -> None:
        self._is_watched = as_bits(watched(len(rows), COLUMN_ROWS), len(rows))
        self._done = 0
        self._parts: list[Bits] = []

    def note(self, sets: Bits) -> None:
        """Of the shape (sets, rows of the batch)."""
        batch = slice(self._done, self._done + sets.shape[1])
        self._parts.append(sets[: exposure.MOST_SETS, self._is_watched[batch]].T)
        self._done = batch.stop

    def matrix(self) -> Floats:
        return np.concatenate(self._parts or [np.empty((0, 0), bool)]).astype(np.float64)


SHOWN = Prediction(
    GuestTrees,
    HostSplits,
    guest,
    host,
    (BATCH_SIZE, PLAYERS, SIDES),
    exposure.COLUMNS_SHOWN,
    partial(answer, hidden=False),
    TreeScorer,
    has_thresholds=True,
)
HIDDEN = Prediction(
    GuestTrees,
    HostSplits,
    hidden_guest,
    hidden_host,
    (PLAYERS, EXITS, FURTHER_SIDES),
    exposure.COLUMNS_HIDDEN,
    partial(answer, hidden=True),
    TreeScorer,
    has_thresholds=True,
)
