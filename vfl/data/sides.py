"""Applies rules to rows, at the engine."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits
from vfl.data.rows import Columns, Rows
from vfl.data.rules import Rule
from vfl.engine.base import Held


def _apply(columns: Columns, rules: list[Rule], rows: slice) -> NDArray[np.uint8]:
    return np.stack([np.packbits(rule.goes_left(columns[rule.column][rows])) for rule in rules])


def sides_in_batches(rows: Rows, rules: list[Rule], batch_size: int) -> Iterator[Bits]:
    """For one batch after another, which rows go left, in the shape (rules, rows)."""
    engine, numbers = rows.engine, defaultdict(list)
    for number, rule in enumerate(rules):
        numbers[rule.column].append(number)
    # Some columns, and the numbers of the rules on them.
    bundles: list[tuple[Held[Columns], list[int]]] = [
        (rows.submit(dict, names), [number for name in names for number in numbers[name]])
        for names in rows.bundles(list(numbers))
    ]
    for start in range(0, len(rows), batch_size):
        batch = slice(start, min(start + batch_size, len(rows)))
        sides = np.empty((len(rules), batch.stop - start), bool)
        tasks = (
            engine.submit(_apply, columns, [rules[at] for at in own], batch)
            for columns, own in bundles
        )
        for (_, own), packed in zip(bundles, engine.stream(tasks), strict=True):
            sides[own] = np.unpackbits(packed, axis=1, count=sides.shape[1])
        yield sides
