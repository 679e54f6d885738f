"""How a protocol schedules and packs the work on a tree. The tree is the same under any schedule."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from vfl.party import keys
from vfl.party.context import Party
from vfl.trees.candidates import ONE, params_of

if TYPE_CHECKING:
    from vfl.trees.growth import Growth


class Schedule(NamedTuple):
    grow: Callable[[Growth], None]
    # The pieces in which the gradients of so many rows travel.
    chunks: Callable[[int], list[slice]]
    compact: bool


def require_room(party: Party, rows: int) -> None:
    """The encryption layer bounds a running sum by all of its bins."""
    bins = min(params_of(party).max_bin, rows) + 1
    keys.require_room(party.job, rows * ONE * bins, "use fewer rows or a lower `params.max_bin`")
