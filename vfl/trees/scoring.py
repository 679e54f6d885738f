"""Prediction with trees. For a batch of rows, a host tells at once each row's side of all its
splits.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.party.context import Party
from vfl.party.rows import Floats, Rows
from vfl.party.target import Target
from vfl.trees import objectives
from vfl.trees.rules import Rule

# A leaf, or a split with "left" and "right": the guest's has a "rule", a host's "party" and
# "split".
Tree: TypeAlias = dict[str, Any]
_BITS_PER_BATCH = 1 << 26


def splits_of(tree: Tree) -> Iterator[Tree]:
    if "leaf" not in tree:
        yield tree
        yield from splits_of(tree["left"])
        yield from splits_of(tree["right"])


def add_leaves(
    tree: Tree, rows: Rows, margins: Floats, sides: Mapping[tuple[str, int], NDArray[np.bool_]]
) -> None:
    """`sides` tells by host and split which of all the rows go left."""
    waiting = [(tree, np.arange(len(rows)))]
    while waiting:
        node, here = waiting.pop()
        if "leaf" in node:
            margins[here] += node["leaf"]
        elif len(here):
            left = (
                Rule(**node["rule"]).goes_left(rows, here)
                if "rule" in node
                else sides[node["party"], node["split"]][here]
            )
            waiting += [(node["left"], here[left]), (node["right"], here[~left])]


def _batches(rows: Rows, size: int) -> Iterator[tuple[slice, Rows]]:
    for start in range(0, len(rows), size):
        yield slice(start, start + size), rows.take(np.arange(start, min(start + size, len(rows))))


def score(party: Party, model: dict[str, Any], rows: Rows, target: Target) -> Floats:
    owners = [split.get("party") for tree in model["trees"] for split in splits_of(tree)]
    size = max(1, _BITS_PER_BATCH // max(1, len(owners)))
    for host in party.hosts:
        host.send("batch size", size)
    margins = np.tile(model["base_margins"], (len(rows), 1))
    for place, batch in _batches(rows, size):
        sides = {
            (host.name, split): bits
            for host in party.hosts
            for split, bits in enumerate(
                host.receive_bits("sides", owners.count(host.name), len(batch))
            )
        }
        for number, tree in enumerate(model["trees"]):
            add_leaves(tree, batch, margins[place, number % margins.shape[1]], sides)
    return objectives.scores(target, margins)


def assist(party: Party, model: dict[str, Any], rows: Rows) -> None:
    rules = [Rule(**rule) for rule in model["splits"]]
    for _, batch in _batches(rows, party.guest.receive("batch size")):
        party.guest.send_bits("sides", np.array([rule.goes_left(batch) for rule in rules], bool))
