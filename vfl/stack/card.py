"""StackBoost with stumps as a table of points.

A host's score is then the sum of one band of each column, in whole levels. It tells the guest
those levels, and keeps the bands' ranges.
"""

from collections import defaultdict
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from vfl.data import ranges
from vfl.data.rows import Kind, Rows
from vfl.data.rules import Rule
from vfl.model.scorecard import Band, Card
from vfl.results import Range
from vfl.role.aliases import aliases_of
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.disclosure import PublicName
from vfl.role.messages import TO_GUEST, Message
from vfl.stack.levels import steps_of
from vfl.stack.model import HostScores, StackedTrees
from vfl.stack.terms import LEVELS
from vfl.trees.card import WANTED, card_of, numbered_ranges, send_wish_for_card, values_of_ranges


class Bands(NamedTuple):
    """One column's, without their ranges."""

    # A host's alias for it.
    name: PublicName
    # For each band, the levels that it adds to each of the host's scores.
    levels: Annotated[list[list[Annotated[int, Field(gt=-LEVELS, lt=LEVELS)]]], Field(min_length=2)]


BANDS = Message[list[Bands]](
    "bands",
    TO_GUEST,
    Json(list[Bands]),
    "For a table of points, the levels that each band of each of its columns adds to its score.",
    reveals="How many bands each column has and in what order, with the column's alias, which is "
    "that of any screening and so shows how many columns a host has at least. Where few sums of "
    "bands give a row's score, that narrows down its bands, but not their ranges.",
    is_optional=True,
)
MESSAGES = (WANTED, BANDS)


def _bands(
    model: HostScores, column: str, rules: list[Rule], kind: Kind
) -> dict[tuple[int, ...], str]:
    """Ranges that add the same levels have the same points, and become one band."""
    values, texts = values_of_ranges(rules, kind)
    rows = Rows.at_hand({column: values}, len(values))
    levels = np.zeros((len(values), len(model.scores)), np.int64)
    for at, score in enumerate(model.scores):
        for part in score.parts:
            if column in part.used_columns():
                levels[:, at] = steps_of(score, part, rows)
    merged = defaultdict[tuple[int, ...], list[str]](list)
    for text, own in zip(texts, levels.tolist(), strict=True):
        merged[tuple(own)].append(text)
    return {own: ranges.joined(each) for own, each in merged.items()}


def send_bands(party: Party, model: HostScores, kinds: dict[str, Kind]) -> list[Range] | None:
    if not party.guest.receive(WANTED):
        return None
    rules, aliases = defaultdict[str, list[Rule]](list), aliases_of(party, kinds)
    for split in (s for score in model.scores for part in score.parts for s in part.own_splits()):
        rules[split.rule.column].append(split.rule)
    found = {column: _bands(model, column, own, kinds[column]) for column, own in rules.items()}
    # A column whose bands all round to zero has no points.
    found = {column: bands for column, bands in found.items() if len(bands) > 1}
    party.guest.send(
        BANDS, [Bands(aliases[name], [*map(list, own)]) for name, own in found.items()]
    )
    return numbered_ranges({column: bands.values() for column, bands in found.items()}, aliases)


def request_card(party: Party, model: StackedTrees, kinds: dict[str, Kind]) -> Card | None:
    if not send_wish_for_card(party):
        return None
    bands = []
    for host in party.hosts:
        columns, weights = host.receive(BANDS), [t.weight for t in model.terms_of(host.name)]
        host.require(len({each.name for each in columns}) == len(columns), BANDS)
        for name, levels in columns:
            host.require(all(len(band) == len(weights) for band in levels), BANDS)
            margins = enumerate(np.sum(np.multiply(levels, weights), axis=1).tolist(), 1)
            bands += [Band(host.name, name, number, margin) for number, margin in margins]
    return card_of(party.name, model, kinds, bands)
