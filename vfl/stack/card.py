"""StackBoost with stumps as a table of points.

A host's score is then the sum of one band of each column, in whole levels. It tells the guest
those levels, and keeps the bands' ranges. The guest is never told which rows are in a host's band,
nor the host a label. So only the host can count such a band's rows, and no party its bad rate.
"""

from collections import defaultdict
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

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
from vfl.trees.card import (
    WANTED,
    Banding,
    bands_of,
    card_of,
    merge,
    numbered_ranges,
    send_wish_for_card,
    values_of_ranges,
)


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
) -> tuple[list[tuple[int, ...]], Banding]:
    """First come the levels that each band adds."""
    values, texts = values_of_ranges(rules, kind)
    rows = Rows.at_hand({column: values}, len(values))
    levels = np.zeros((len(values), len(model.scores)), np.int64)
    for at, score in enumerate(model.scores):
        for part in score.parts:
            if column in part.used_columns():
                levels[:, at] = steps_of(score, part, rows)
    return merge(values, texts, [*map(tuple, levels.tolist())])


def send_bands(party: Party, model: HostScores, train: Rows) -> list[Range] | None:
    if not party.guest.receive(WANTED):
        return None
    rules, aliases = defaultdict[str, list[Rule]](list), aliases_of(party, train.kinds)
    for split in (s for score in model.scores for part in score.parts for s in part.own_splits()):
        rules[split.rule.column].append(split.rule)
    told, bandings = [], {}
    for column, own in rules.items():
        levels, banding = _bands(model, column, own, train.kinds[column])
        # A column whose bands all round to zero has no points.
        if len(levels) > 1:
            told.append(Bands(aliases[column], [*map(list, levels)]))
            bandings[column] = banding
    party.guest.send(BANDS, told)
    return [
        each
        for column, of_rows in bands_of(train, bandings)
        for each in numbered_ranges(column, aliases[column], bandings[column], of_rows)
    ]


def request_card(party: Party, model: StackedTrees, train: Rows) -> Card | None:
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
    return card_of(party.name, model, train, bands)
