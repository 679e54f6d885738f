"""A host's score on its grid of 64 levels, and levels in 6 bits each."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats
from vfl.data.rows import Kind, Rows
from vfl.stack.model import Score
from vfl.stack.terms import LEVEL_BITS, LEVELS
from vfl.trees.card import values_of_ranges
from vfl.trees.model import GuestSplit, GuestTrees, Tree, mean_of
from vfl.trees.prediction import TreeScorer

Levels = NDArray[np.uint8]


def _margins(part: GuestTrees, rows: Rows) -> Floats:
    return TreeScorer(part, None, {}).score(rows, {}, explain=False).margins[:, 0]


def steps_of(score: Score, part: GuestTrees, rows: Rows) -> Floats:
    """The levels that one of its parts adds."""
    return np.rint(_margins(part, rows) / score.step)


def to_levels(score: Score, steps: Floats) -> Levels:
    return np.asarray(np.clip(score.centre + steps, 0, LEVELS - 1), np.uint8)


def levels_of(scores: list[Score], rows: Rows) -> Levels:
    """Of the shape (rows, scores)."""
    levels = np.empty((len(rows), len(scores)), np.uint8)
    for at, score in enumerate(scores):
        parts = (steps_of(score, part, rows) for part in score.parts)
        levels[:, at] = to_levels(score, sum(parts, np.zeros(len(rows))))
    return levels


def _centred(trees: list[Tree]) -> GuestTrees:
    return GuestTrees(base_margins=[-sum(map(mean_of, trees))], trees=trees)


def _on_grid(parts: list[GuestTrees], values: list[Floats]) -> Score:
    """The finest grid on which any sum of one of each part's `values` has a level."""
    ends = np.array([[min(each.min(), 0), max(each.max(), 0)] for each in values])
    step = max(float(np.ptp(ends, axis=1).sum()) / (LEVELS - 1), 1.0)
    while np.ptp(rounded := np.rint(ends / step).sum(axis=0)) >= LEVELS:
        step *= 1.02
    return Score(parts=parts, step=step, centre=-int(rounded[0]))


def whole_score(trees: list[Tree], sums: Floats) -> tuple[Score, Levels]:
    """`sums` are those of the training rows' leaves. It also returns the levels of those rows."""
    # The leaves are whole numbers. With a whole base too, no sum depends on its order.
    base = float(np.rint(-sums.mean()))
    score = _on_grid([GuestTrees(base_margins=[base], trees=trees)], [sums + base])
    return score, to_levels(score, np.rint((sums + base) / score.step))


def score_by_column(stumps: list[Tree], kinds: dict[str, Kind]) -> Score:
    by_column = defaultdict[str, list[Tree]](list)
    for stump in stumps:
        assert isinstance(stump, GuestSplit)
        by_column[stump.rule.column].append(stump)
    parts, values = [_centred(own) for own in by_column.values()], []
    for column, part in zip(by_column, parts, strict=True):
        some, _ = values_of_ranges([split.rule for split in part.own_splits()], kinds[column])
        values.append(_margins(part, Rows.at_hand({column: some}, len(some))))
    return _on_grid(parts, values)


def to_bits(levels: Levels) -> Bits:
    """Of the shape (rows, 6 · scores)."""
    bits = np.unpackbits(levels.ravel()).reshape(*levels.shape, 8)[..., -LEVEL_BITS:]
    return bits.reshape(len(levels), LEVEL_BITS * levels.shape[1]).view(bool)


def from_bits(bits: Bits) -> Levels:
    scores = bits.shape[1] // LEVEL_BITS
    values = 2 ** np.arange(LEVEL_BITS, dtype=np.uint8)[::-1]
    return np.asarray(bits.reshape(len(bits), scores, LEVEL_BITS).view(np.uint8) @ values)
