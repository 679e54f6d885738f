"""Prediction with trees, a batch of rows at a time.

With shown partitions, a host tells each row's side of all its splits. With hidden ones it tells,
for each tree, only the exit by which the row leaves its top.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from vfl.data.rows import Bits, Floats, Positions, Rows, as_bits
from vfl.data.sides import sides_in_batches
from vfl.role.contents import Json, Numbers, PackedBits
from vfl.role.context import Party
from vfl.role.exposure import COLUMN_ROWS, watched
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.peer import Peer
from vfl.role.protocol import Prediction
from vfl.trees import exposure, tops
from vfl.trees.model import Branch, GuestTrees, HostSplits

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

# By the identity of a split, which rows of a batch go left there if they reach it.
_Sides = dict[int, Bits]


def guest(party: Party, model: GuestTrees, rows: Rows) -> Floats:
    size = max(1, _BITS_PER_BATCH // max(1, model.count_splits()))
    for host in party.hosts:
        host.send(BATCH_SIZE, size)
    return _receive_and_walk(party, model, rows, size, _receive_sides)


def host(party: Party, model: HostSplits, rows: Rows) -> Floats:
    told = _Told(rows)
    for sides in sides_in_batches(rows, model.splits, party.guest.receive(BATCH_SIZE)):
        party.guest.send(SIDES, sides)
        told.note(sides)
    return told.matrix()


def hidden_guest(party: Party, model: GuestTrees, rows: Rows) -> Floats:
    return _receive_and_walk(party, model, rows, _ROWS_WHEN_HIDDEN, _receive_exits)


def hidden_host(party: Party, model: HostSplits, rows: Rows) -> Floats:
    told, own_tops = _Told(rows), model.tops()
    for sides in sides_in_batches(rows, model.splits, _ROWS_WHEN_HIDDEN):
        exits = np.zeros((len(own_tops), sides.shape[1]), np.uint16)
        # Whether a row reaches each split and goes left, and whether it goes right.
        ways = np.zeros((len(sides), 2, sides.shape[1]), bool)
        for top, own in zip(own_tops, exits, strict=True):
            _walk_top(top, sides, own, ways)
        party.guest.send(EXITS, exits)
        told.note(ways.reshape(2 * len(sides), sides.shape[1]))
    return told.matrix()


def _walk_top(top: dict[int, int], sides: Bits, exits: NDArray[np.uint16], ways: Bits) -> None:
    """Fills in the last two. A row's exit is the first on the right of its last turn that way."""
    firsts = tops.exits_of(top).first_on_the_right
    reached = {tops.ROOT_PATH: np.ones(len(exits), bool)}
    for path, number in sorted(top.items()):
        left, right = tops.children_of(path)
        ways[number] = reached[path] & sides[number], reached[path] & ~sides[number]
        reached[left], reached[right] = ways[number]
        exits[reached[right]] = firsts[path]


def _receive_sides(host: Peer, model: GuestTrees, rows: int) -> _Sides:
    splits = model.host_splits(host.name)
    return dict(zip(map(id, splits), host.receive(SIDES, len(splits), rows), strict=True))


def _receive_exits(host: Peer, model: GuestTrees, rows: int) -> _Sides:
    its_tops, sides = model.tops(host.name), {}
    for top, taken in zip(its_tops, host.receive(EXITS, len(its_tops), rows), strict=True):
        exits = tops.exits_of(top)
        host.require(int(taken.max()) < exits.total, EXITS)
        for path, split in top.items():
            sides[id(split)] = taken < exits.first_on_the_right[path]
    return sides


def _receive_and_walk(
    party: Party,
    model: GuestTrees,
    rows: Rows,
    batch_size: int,
    receive: Callable[[Peer, GuestTrees, int], _Sides],
) -> Floats:
    own, batches = model.own_splits(), [np.empty((0, len(model.base_margins)))]
    for own_sides in sides_in_batches(rows, [split.rule for split in own], batch_size):
        count = own_sides.shape[1]
        sides = dict(zip(map(id, own), own_sides, strict=True))
        for host in party.hosts:
            sides |= receive(host, model, count)
        batches.append(model.margins(count, partial(_goes_left, sides)))
    return np.concatenate(batches)


def _goes_left(sides: _Sides, split: Branch, rows: Positions) -> Bits:
    return sides[id(split)][rows]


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
    (BATCH_SIZE, SIDES),
    exposure.COLUMNS_SHOWN,
    has_thresholds=True,
)
HIDDEN = Prediction(
    GuestTrees,
    HostSplits,
    hidden_guest,
    hidden_host,
    (EXITS,),
    exposure.COLUMNS_HIDDEN,
    has_thresholds=True,
)
