"""How a protocol schedules and packs the work on a tree. That never changes the tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from vfl.party import keys, shards
from vfl.party.context import Party
from vfl.party.rows import Rows
from vfl.trees.candidates import ONE, Sample

if TYPE_CHECKING:
    from vfl.trees.growth import Growth


class Schedule(NamedTuple):
    grow: Callable[[Growth], None]
    # The most rows of a message, for the gradients of so many rows.
    chunk_rows: Callable[[int], int]
    compact: bool

    def chunks(self, sample: Sample) -> list[list[slice]]:
        """For each shard, the parts of the sample in which its gradients travel."""
        most = self.chunk_rows(len(sample))
        return [
            [
                slice(run.start + part.start, run.start + part.stop)
                for part in shards.cut(run.stop - run.start, most)
            ]
            for run in sample.runs
        ]


def check(party: Party, rows: Rows) -> None:
    keys.require_room(party.job, len(rows) * ONE, "use fewer rows")
