"""Trees of depth 1 as a table of points.

A column's splits cut it into bands, within which no split tells two rows apart. A host says which
of its splits share a column, and which of them send each band left. The guest adds up the leaves.
So the thresholds stay with the host, and the leaves with the guest.

The guest was told every training row's side of each stump, and so knows its bands. The host repeats
those, so that no checkpoint has to keep them, and the guest counts each band's rows and positives.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from vfl.arrays import Positions
from vfl.data import ranges
from vfl.data.rows import Column, Columns, Kind, Rows, gaps_in, is_category
from vfl.data.rules import Rule
from vfl.metrics import or_ones
from vfl.model.scorecard import Band, Card, Counted
from vfl.results import Range
from vfl.role.aliases import aliases_of
from vfl.role.contents import Json, Numbers
from vfl.role.context import Party
from vfl.role.disclosure import PublicName
from vfl.role.messages import TO_GUEST, TO_HOST, Message, Natural
from vfl.role.peer import Peer
from vfl.trees.model import Branch, GuestTrees, HostSplits, Leaf, mean_of
from vfl_datasets.categories import Categories

T = TypeVar("T")
_BAND = np.uint16
# Each row's band of one column, counted from 0.
BandsOfRows: TypeAlias = NDArray[np.uint16]


class Banding(NamedTuple):
    """One column's bands, as its owner knows them."""

    # What each band holds, in words.
    texts: list[str]
    # The `values_of_ranges`, and the band of each.
    values: Column
    of_ranges: NDArray[np.uint16]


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
BANDS_OF_ROWS = Message(
    "bands of rows",
    TO_GUEST,
    Numbers(_BAND),
    "For each of those columns, each training row's band, which follows from the sides that it has "
    "told.",
    reveals=None,
    is_optional=True,
)
MESSAGES = (WANTED, LAYOUTS, BANDS_OF_ROWS)


def values_of_ranges(rules: list[Rule], kind: Kind) -> tuple[Column, list[str]]:
    """A value from each range that the rules could tell apart, and those ranges in words."""
    if is_category(kind):
        # In the order of their first splits, which unlike the alphabet tells the guest nothing.
        names = list(dict.fromkeys(rule.category for rule in rules if rule.category is not None))
        codes = np.array([*range(len(names) + 1), -1], np.int32)
        return Categories(codes, [*names, ""]), [*names, ranges.OTHER, ranges.MISSING]
    edges = sorted({rule.threshold for rule in rules if rule.threshold is not None})
    return np.array([-np.inf, *edges, np.nan]), [*ranges.intervals(edges, kind), ranges.MISSING]


def _places_among(values: Column, column: Column) -> Positions:
    """For each row, the place of its range among the `values_of_ranges`."""
    if isinstance(values, Categories):
        assert isinstance(column, Categories)
        named = values.names[:-1]
        return np.asarray(column.recode(named, other=len(named), missing=len(named) + 1), np.int64)
    assert not isinstance(column, Categories)
    return np.where(np.isnan(column), len(values) - 1, values[1:-1].searchsorted(column, "right"))


def merge(values: Column, texts: list[str], effects: Sequence[T]) -> tuple[list[T], Banding]:
    """Ranges of one effect have the same points, and become one band. First come those effects."""
    merged = defaultdict[T, list[str]](list)
    for text, effect in zip(texts, effects, strict=True):
        merged[effect].append(text)
    numbers = {effect: number for number, effect in enumerate(merged)}
    of_ranges = np.array([numbers[effect] for effect in effects], _BAND)
    return list(merged), Banding([*map(ranges.joined, merged.values())], values, of_ranges)


def _find_bands(columns: Columns, bandings: Mapping[str, Banding]) -> dict[str, BandsOfRows]:
    return {
        name: bandings[name].of_ranges[_places_among(bandings[name].values, column)]
        for name, column in columns.items()
    }


def bands_of(rows: Rows, bandings: Mapping[str, Banding]) -> Iterator[tuple[str, BandsOfRows]]:
    """For one of these columns after another."""
    for found in rows.survey(_find_bands, bandings, only=bandings):
        yield from found.items()


def _count(train: Rows, of_rows: BandsOfRows, bands: int) -> list[Counted]:
    weights = or_ones(train.weights, len(train))
    rows, totals, bads = (
        np.bincount(of_rows, each, bands).tolist()
        for each in (None, weights, weights * train.labels)
    )
    return [
        Counted(count, bad / total if total else None)
        for count, total, bad in zip(rows, totals, bads, strict=True)
    ]


def _lay_out(
    rules: list[Rule], kinds: dict[str, Kind]
) -> tuple[dict[str, Layout], dict[str, Banding]]:
    """By column in the order of their first splits."""
    numbers, layouts, bandings = defaultdict[str, list[int]](list), {}, {}
    for number, rule in enumerate(rules):
        numbers[rule.column].append(number)
    for column, splits in numbers.items():
        own = [rules[at] for at in splits]
        values, texts = values_of_ranges(own, kinds[column])
        sides = np.stack([rule.goes_left(values) for rule in own], axis=1).astype(object)
        sides[np.outer(gaps_in(values), [rule.is_gap_neutral for rule in own])] = None
        patterns, bandings[column] = merge(values, texts, [*map(tuple, sides.tolist())])
        layouts[column] = Layout(column, splits, [*map(list, patterns)])
    return layouts, bandings


def send_bands(party: Party, model: HostSplits, train: Rows) -> list[Range] | None:
    if not party.guest.receive(WANTED):
        return None
    layouts, bandings = _lay_out(model.splits, train.kinds)
    aliases, found = aliases_of(party, train.kinds), []
    party.guest.send(LAYOUTS, [own._replace(name=aliases[name]) for name, own in layouts.items()])
    for column, of_rows in bands_of(train, bandings):
        party.guest.send(BANDS_OF_ROWS, of_rows)
        found += numbered_ranges(column, aliases[column], bandings[column], of_rows)
    return found


def numbered_ranges(column: str, alias: str, banding: Banding, of_rows: BandsOfRows) -> list[Range]:
    """A host's side of a table of points, for one column."""
    counts = np.bincount(of_rows, minlength=len(banding.texts)).tolist()
    return [
        Range(column=column, public_name=alias, band=number, range=text, rows=rows)
        for number, (text, rows) in enumerate(zip(banding.texts, counts, strict=True), 1)
    ]


def send_wish_for_card(party: Party) -> bool:
    """Tells the hosts whether the job wants a table of points, and returns that."""
    is_wanted = party.job.scorecard is not None
    for host in party.hosts:
        host.send(WANTED, is_wanted)
    return is_wanted


def request_card(party: Party, model: GuestTrees, train: Rows) -> Card | None:
    if not send_wish_for_card(party):
        return None
    bands = []
    for host in party.hosts:
        splits = model.host_splits(host.name)
        for layout in _receive_layouts(host, len(splits)):
            of_rows = host.receive(BANDS_OF_ROWS, len(train))
            host.require(int(of_rows.max()) < len(layout.bands), BANDS_OF_ROWS)
            counts = _count(train, of_rows, len(layout.bands))
            figures = enumerate(zip(_margins(layout, splits), counts, strict=True), 1)
            bands += [Band(host.name, layout.name, number, *each) for number, each in figures]
    return card_of(party.name, model, train, bands)


def card_of(guest: str, model: GuestTrees, train: Rows, of_hosts: list[Band]) -> Card:
    own, bands = model.own_splits(), []
    layouts, bandings = _lay_out([split.rule for split in own], train.kinds)
    for column, of_rows in bands_of(train, bandings):
        texts, margins = bandings[column].texts, _margins(layouts[column], own)
        figures = zip(texts, margins, _count(train, of_rows, len(texts)), strict=True)
        bands += [Band(guest, column, *each) for each in figures]
    base = model.base_margins[0] + model.correction + sum(map(mean_of, model.trees))
    [whole] = _count(train, np.zeros(len(train), _BAND), 1)
    return Card(base, bands + of_hosts, whole)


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
