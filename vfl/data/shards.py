"""Runs of rows: the unit of a party's tasks and of its encrypted messages, on every engine."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

from vfl.engine.base import Engine, Held

# The parties must agree on it, so it is part of the protocol's version.
ROWS = 1 << 16
Matrix = NDArray[Any]


def cut(count: int, most: int | None = None) -> list[slice]:
    """At least one run, and all of about one size."""
    runs = max(1, -(-count // (most or ROWS)))
    return [slice(*ends) for ends in pairwise(count * run // runs for run in range(runs + 1))]


def cut_run(run: slice, most: int | None) -> list[slice]:
    parts = cut(run.stop - run.start, most)
    return [slice(run.start + part.start, run.start + part.stop) for part in parts]


def _part(bundle: Matrix, rows: slice) -> Matrix:
    """A view would keep all the rest in memory."""
    return bundle[:, rows].copy()


def by_rows(
    engine: Engine,
    bundles: list[Held[Matrix]],
    runs: list[slice],
    join: Callable[[list[Matrix], int], Matrix],
) -> list[Held[Matrix]]:
    """From bundles, each some columns for all rows, to shards, each all columns for some rows."""
    made = [
        engine.submit(
            join, [engine.submit(_part, bundle, rows) for bundle in bundles], rows.stop - rows.start
        )
        for rows in runs
    ]
    # Waiting here keeps the set-up, and its errors, out of the first round.
    engine.total(engine.submit(len, shard) for shard in made)
    return made
