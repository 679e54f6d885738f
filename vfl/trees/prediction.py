"""Prediction with trees. For a batch of rows, a host tells each row's side of all its splits."""

from functools import partial

import numpy as np
from pydantic import PositiveInt

from vfl.data.rows import Bits, Floats, Positions, Rows
from vfl.data.sides import sides_in_batches
from vfl.role.contents import Json, PackedBits
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.role.protocol import Prediction
from vfl.trees.model import Branch, GuestTrees, HostSplits

_BITS_PER_BATCH = 1 << 26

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


def guest(party: Party, model: GuestTrees, rows: Rows) -> Floats:
    own, size = model.own_splits(), max(1, _BITS_PER_BATCH // max(1, model.count_splits()))
    for host in party.hosts:
        host.send(BATCH_SIZE, size)
    batches = [np.empty((0, len(model.base_margins)))]
    for own_sides in sides_in_batches(rows, [split.rule for split in own], size):
        count = own_sides.shape[1]
        sides = dict(zip(map(id, own), own_sides, strict=True))
        for host in party.hosts:
            theirs = model.host_splits(host.name)
            sides.update(zip(map(id, theirs), host.receive(SIDES, len(theirs), count), strict=True))
        batches.append(model.margins(count, partial(_goes_left, sides)))
    return np.concatenate(batches)


def _goes_left(sides: dict[int, Bits], split: Branch, rows: Positions) -> Bits:
    """`sides` is by the identity of a split."""
    return sides[id(split)][rows]


def host(party: Party, model: HostSplits, rows: Rows) -> None:
    for sides in sides_in_batches(rows, model.splits, party.guest.receive(BATCH_SIZE)):
        party.guest.send(SIDES, sides)


PREDICTION = Prediction(GuestTrees, HostSplits, guest, host, (BATCH_SIZE, SIDES))
