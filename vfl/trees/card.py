"""Trees of depth 1 as a table of points.

A column's splits cut it into bands, within which no split tells two rows apart. A host says which
of its splits share a column, and which of them send each band left. The guest adds up the leaves.
So the thresholds stay with the host, and the leaves with the guest.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from vfl.data import ranges
from vfl.data.rows import Column, Kind, gaps_in, is_category
from vfl.data.rules import Rule
from vfl.model.scorecard import Band, Card
from vfl.results import Range
from vfl.role.aliases import aliases_of
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.disclosure import PublicName
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.role.peer import Peer
from vfl.trees.model import Branch, GuestTrees, HostSplits, Leaf, mean_of
from vfl_datasets.categories import Categories


class Layout(NamedTuple):
    """One column's bands, without their ranges."""

    # A host's alias for it.
    name: PublicName
    splits: Annotated[list[Natural], Field(min_length=1)]
    # For each band, whether each of those splits sends it left. None is both ways.
    bands: Annotated[list[list[bool | None]], Field(min_length=2)]


WANTED = Message[bool](
    "card",
    TO_HOST,
    Json(bool),
    "With `max_depth: 1`, whether it wants a table of points.",
    reveals="Whether the guest makes a scorecard.",
    is_optional=True,
)
LAYOUTS = Message[list[Layout]](
    "bands",
    TO_GUEST,
    Json(list[Layout]),
    "For a table of points, its splits by column, and each band's side of them.",
    reveals="Which of a host's splits share a column, and in what order they cut it, with the "
    "column's alias, which is that of any screening and so shows how many columns a host has at "
    "least, and whether it had gaps in training. That gives each scored row's band, but not its "
    "range.",
    is_optional=True,
)
MESSAGES = (WANTED, LAYOUTS)


def values_of_ranges(rules: list[Rule], kind: Kind) -> tuple[Column, list[str]]:
    """A value from each range that the rules could tell apart, and those ranges in words."""
    if is_category(kind):
        # In the order of their first splits, which unlike the alphabet tells the guest nothing.
        names = list(dict.fromkeys(rule.category for rule in rules if rule.category is not None))
        codes = np.array([*range(len(names) + 1), -1], np.int32)
        return Categories(codes, [*names, ""]), [*names, ranges.OTHER, ranges.MISSING]
    edges = sorted({rule.threshold for rule in rules if rule.threshold is not None})
    return np.array([-np.inf, *edges, np.nan]), [*ranges.intervals(edges, kind), ranges.MISSING]


def _lay_out(rules: list[Rule], kinds: dict[str, Kind]) -> dict[str, tuple[Layout, list[str]]]:
    """By column in the order of their first splits, with the bands' ranges."""
    numbers, found = defaultdict[str, list[int]](list), {}
    for number, rule in enumerate(rules):
        numbers[rule.column].append(number)
    for column, splits in numbers.items():
        values, texts = values_of_ranges([rules[at] for at in splits], kinds[column])
        sides = np.stack([rules[at].goes_left(values) for at in splits], axis=1).astype(object)
        sides[np.outer(gaps_in(values), [rules[at].is_gap_neutral for at in splits])] = None
        # Ranges that go the same ways have the same points, and become one band.
        merged = defaultdict[tuple[bool | None, ...], list[str]](list)
        for text, pattern in zip(texts, sides.tolist(), strict=True):
            merged[tuple(pattern)].append(text)
        layout = Layout(column, splits, [list(pattern) for pattern in merged])
        found[column] = layout, [ranges.joined(each) for each in merged.values()]
    return found


def send_bands(party: Party, model: HostSplits, kinds: dict[str, Kind]) -> list[Range] | None:
    if not party.guest.receive(WANTED):
        return None
    columns = _lay_out(model.splits, kinds)
    aliases = aliases_of(party, kinds)
    layouts = [layout._replace(name=aliases[column]) for column, (layout, _) in columns.items()]
    party.guest.send(LAYOUTS, layouts)
    return numbered_ranges({column: texts for column, (_, texts) in columns.items()}, aliases)


def numbered_ranges(texts: Mapping[str, Iterable[str]], aliases: Mapping[str, str]) -> list[Range]:
    """A host's side of a table of points, from the ranges of each column's bands."""
    return [
        Range(column=column, public_name=aliases[column], band=number, range=text)
        for column, own in texts.items()
        for number, text in enumerate(own, 1)
    ]


def send_wish_for_card(party: Party) -> bool:
    """Tells the hosts whether the job wants a table of points, and returns that."""
    is_wanted = party.job.scorecard is not None
    for host in party.hosts:
        host.send(WANTED, is_wanted)
    return is_wanted


def request_card(party: Party, model: GuestTrees, kinds: dict[str, Kind]) -> Card | None:
    if not send_wish_for_card(party):
        return None
    bands = []
    for host in party.hosts:
        splits = model.host_splits(host.name)
        for layout in _receive_layouts(host, len(splits)):
            margins = enumerate(_margins(layout, splits), 1)
            bands += [Band(host.name, layout.name, number, margin) for number, margin in margins]
    return card_of(party.name, model, kinds, bands)


def card_of(guest: str, model: GuestTrees, kinds: dict[str, Kind], of_hosts: list[Band]) -> Card:
    own, bands = model.own_splits(), []
    for column, (layout, texts) in _lay_out([split.rule for split in own], kinds).items():
        pairs = zip(texts, _margins(layout, own), strict=True)
        bands += [Band(guest, column, text, margin) for text, margin in pairs]
    means = map(mean_of, model.trees)
    return Card(model.base_margins[0] + model.correction + sum(means), bands + of_hosts)


def _receive_layouts(host: Peer, splits: int) -> list[Layout]:
    layouts = host.receive(LAYOUTS)
    numbers = sorted(number for layout in layouts for number in layout.splits)
    is_square = all(len(band) == len(each.splits) for each in layouts for band in each.bands)
    host.require(len({layout.name for layout in layouts}) == len(layouts), LAYOUTS)
    host.require(numbers == list(range(splits)) and is_square, LAYOUTS)
    return layouts


def _leaves(stump: Branch) -> tuple[float, float]:
    assert isinstance(stump.left, Leaf)
    assert isinstance(stump.right, Leaf)
    return stump.left.leaf, stump.right.leaf


def _margins(layout: Layout, stumps: Sequence[Branch]) -> list[float]:
    """Of each band. They are centred, so they are the column's contributions too."""
    own = [stumps[number] for number in layout.splits]
    centred = [np.subtract(_leaves(stump), mean_of(stump)).tolist() for stump in own]
    return [
        sum(
            0.0 if side is None else pair[not side]
            for side, pair in zip(band, centred, strict=True)
        )
        for band in layout.bands
    ]
