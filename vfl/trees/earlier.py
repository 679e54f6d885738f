"""Going on from an earlier model: its trees score the new rows, and further trees follow them."""

from typing import NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats
from vfl.data.rows import Split
from vfl.data.sides import sides_in_batches
from vfl.errors import InputError
from vfl.exposure.trees import MOST_SETS, SetsAtHosts, SidesAtGuest
from vfl.model.parts import ModelPart
from vfl.role.contents import Json, PackedBits
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.role.rounds import Start
from vfl.trees import tops
from vfl.trees.answers import REMAINDER
from vfl.trees.forest import Forest
from vfl.trees.model import GuestTrees, HostSplits, splits_of

_ROWS_AT_ONCE = 8192
# The first so many splits count for the exposure, which leaves room for the new ones.
_NOTED = MOST_SETS // 8

ROUNDS = Message[int](
    "earlier rounds",
    TO_HOST,
    Json(Natural),
    "With `--from`, the rounds that the earlier model has kept.",
    reveals=None,
    is_optional=True,
)
SIDES = Message(
    "earlier sides",
    TO_GUEST,
    PackedBits(),
    "With `--from`, which rows go left at each of its splits in the earlier model.",
    reveals="What `vfl predict` with the earlier model would tell about the training and the "
    "validation rows.",
    is_optional=True,
)
MESSAGES = (ROUNDS, SIDES)


class Earlier(NamedTuple):
    model: GuestTrees
    # Of the training rows, and then of the validation rows.
    margins: Floats


def _trees(part: ModelPart) -> GuestTrees:
    assert isinstance(part.model, GuestTrees)
    return part.model


def rounds_of(part: ModelPart | None) -> int:
    """Of the guest's part."""
    return 0 if part is None else len(_trees(part).trees) // len(_trees(part).base_margins)


def score_as_guest(party: Party, split: Split, start: Start, seen: SetsAtHosts) -> Earlier | None:
    if start.earlier is None:
        return None
    model = _trees(start.earlier)
    has_depth = any(len(list(splits_of(tree))) > 1 for tree in model.trees)
    if has_depth and party.job.params.is_additive:
        raise InputError(
            "`params.max_depth: 1` gives a table of points, and the earlier model's deeper trees "
            "have no place in one. Keep its depth, or train anew.",
            public=True,
        )
    for host in party.hosts:
        host.send(ROUNDS, rounds_of(start.earlier))
    if start.state is not None:
        return Earlier(model, start.state["margins"])
    forest, margins = Forest(model, party.job.hosts), []
    lefts: dict[str, list[Bits]] = {host: [] for host in party.job.hosts}
    for rows in (split.train, split.validation):
        for own in sides_in_batches(rows, [each.rule for each in forest.own], _ROWS_AT_ONCE):
            sides = [own]
            for host in party.hosts:
                sides.append(host.receive(SIDES, len(forest.of_host[host.name]), own.shape[1]))
                lefts[host.name].append(sides[-1][:_NOTED].copy())
            margins.append(forest.margins(np.concatenate(sides)))
    for name, parts in lefts.items():
        for left in np.concatenate(parts, axis=1):
            seen.note_chosen(name, np.flatnonzero(left))
    return Earlier(model, np.concatenate(margins))


def score_as_host(party: Party, split: Split, start: Start, told: SidesAtGuest) -> int:
    """Returns the earlier model's rounds."""
    if start.earlier is None:
        return 0
    before, model = party.guest.receive(ROUNDS), start.earlier.model
    assert isinstance(model, HostSplits)
    if start.state is not None:
        return before
    # With shown partitions it has no tops, and so tells every side.
    own_tops, one_player, noted = model.tops(), [REMAINDER] * len(model.splits), []
    for rows in (split.train, split.validation):
        for sides in sides_in_batches(rows, model.splits, _ROWS_AT_ONCE):
            turns = tops.turns_taken(own_tops, sides, one_player)
            party.guest.send(SIDES, turns[:, 0])
            noted.append(turns[:_NOTED].copy())
    for left, right in np.concatenate(noted, axis=2):
        told.note(np.flatnonzero(left | right), left)
    return before
