"""How a protocol schedules and packs the work on a tree. That never changes the tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from vfl.party import keys
from vfl.party.context import Party
from vfl.party.rows import Rows
from vfl.trees.candidates import ONE

if TYPE_CHECKING:
    from vfl.trees.growth import Growth


class Schedule(NamedTuple):
    grow: Callable[[Growth], None]
    # The pieces in which the gradients of so many rows travel.
    chunks: Callable[[int], list[slice]]
    compact: bool


def check(party: Party, rows: Rows) -> None:
    keys.require_room(party.job, len(rows) * ONE, "use fewer rows")
