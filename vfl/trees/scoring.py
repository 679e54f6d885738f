"""Prediction with trees. For a batch of rows, a host tells at once each row's side of all its
splits.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.engine.seam import Held
from vfl.party.context import Party
from vfl.party.rows import Columns, Floats, Rows
from vfl.party.target import Target
from vfl.trees import objectives
from vfl.trees.rules import Rule
from vfl.trees.table import Bits

# A leaf, or a split with "left" and "right": the guest's has a "rule", a host's "party" and
# "split".
Tree: TypeAlias = dict[str, Any]
_BITS_PER_BATCH = 1 << 26


def splits_of(tree: Tree) -> Iterator[Tree]:
    if "leaf" not in tree:
        yield tree
        yield from splits_of(tree["left"])
        yield from splits_of(tree["right"])


def _add_leaves(tree: Tree, margins: Floats, sides: Mapping[int, Bits]) -> None:
    """`sides` tells by the identity of a split which of all the rows go left."""
    waiting = [(tree, np.arange(len(margins)))]
    while waiting:
        node, here = waiting.pop()
        if "leaf" in node:
            margins[here] += node["leaf"]
        elif len(here):
            left = sides[id(node)][here]
            waiting += [(node["left"], here[left]), (node["right"], here[~left])]


def _apply(columns: Columns, rules: list[Rule], rows: slice) -> NDArray[np.uint8]:
    return np.stack([np.packbits(rule.goes_left(columns[rule.column][rows])) for rule in rules])


def _own_sides(rows: Rows, rules: list[Rule], size: int) -> Iterator[tuple[slice, Bits]]:
    """For each batch, a line for each rule."""
    numbers = defaultdict(list)
    for number, rule in enumerate(rules):
        numbers[rule.column].append(number)
    bundles: list[tuple[Held[Columns], list[int]]] = [
        (rows.submit(dict, names), [number for name in names for number in numbers[name]])
        for names in rows.bundles(list(numbers))
    ]
    for start in range(0, len(rows), size):
        batch = slice(start, min(start + size, len(rows)))
        sides = np.empty((len(rules), batch.stop - start), bool)
        results = rows.engine.stream(
            rows.engine.submit(_apply, columns, [rules[at] for at in own], batch)
            for columns, own in bundles
        )
        for (_, own), packed in zip(bundles, results, strict=True):
            sides[own] = np.unpackbits(packed, axis=1, count=sides.shape[1])
        yield batch, sides


def score(party: Party, model: dict[str, Any], rows: Rows, target: Target) -> Floats:
    splits = [split for tree in model["trees"] for split in splits_of(tree)]
    own = [split for split in splits if "rule" in split]
    size = max(1, _BITS_PER_BATCH // max(1, len(splits)))
    for host in party.hosts:
        host.send("batch size", size)
    margins = np.tile(model["base_margins"], (len(rows), 1))
    for batch, lines in _own_sides(rows, [Rule(**split["rule"]) for split in own], size):
        sides = dict(zip(map(id, own), lines, strict=True))
        for host in party.hosts:
            theirs = [split for split in splits if split.get("party") == host.name]
            told = host.receive_bits("sides", len(theirs), lines.shape[1])
            sides |= {id(split): told[split["split"]] for split in theirs}
        for number, tree in enumerate(model["trees"]):
            _add_leaves(tree, margins[batch, number % margins.shape[1]], sides)
    return objectives.scores(target, margins)


def assist(party: Party, model: dict[str, Any], rows: Rows) -> None:
    rules = [Rule(**rule) for rule in model["splits"]]
    for _, sides in _own_sides(rows, rules, party.guest.receive("batch size")):
        party.guest.send_bits("sides", sides)
