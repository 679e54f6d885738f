"""The small CSV files of a scorecard and of a screening."""

from collections.abc import Sequence
from pathlib import Path

from vfl.job.schema import Scorecard
from vfl.model.scorecard import Card, points_for, points_of
from vfl.report.csv_files import write_csv
from vfl.results import (
    Entry,
    ListedColumn,
    Listing,
    Points,
    Range,
    RatedBin,
    Ratings,
    TableOfPoints,
)
from vfl.screening.host import Listed

RATING_TITLES = ("party", "column", "missing", "iv", "gain", "correlation")


def _write_entries(path: Path, titles: Sequence[str], entries: Sequence[Entry]) -> None:
    write_csv(path, titles, ([getattr(each, title) for title in titles] for each in entries))


def write_card(folder: Path, card: Card, scale: Scorecard) -> TableOfPoints:
    """At the guest: the points of each band, its rows and their bad rate."""
    base = points_of(scale, card.base)
    bands = [
        Points(
            party=party,
            column=column,
            band=band,
            points=points_for(scale, margin),
            **counted._asdict(),
        )
        for party, column, band, margin, counted in card.bands
    ]
    rows = [
        (folder.name, "base", None, base, *card.counted),
        *(list(dict(each).values()) for each in bands),
    ]
    write_csv(folder / "scorecard.csv", list(Points.model_fields), rows)
    return TableOfPoints(scale=scale.model_dump(), base=base, bands=bands, **card.counted._asdict())


def write_ranges(folder: Path, ranges: list[Range]) -> TableOfPoints:
    """At a host: what each band holds."""
    _write_entries(folder / "scorecard.csv", list(Range.model_fields), ranges)
    return TableOfPoints(ranges=ranges)


def write_ratings(folder: Path, ratings: Ratings) -> None:
    """At the guest."""
    bins = (
        (each.party, each.column, *dict(own).values())
        for each in ratings.columns
        for own in each.bins
    )
    write_csv(folder / "bins.csv", ("party", "column", *RatedBin.model_fields), bins)
    _write_entries(folder / "screen.csv", RATING_TITLES, ratings.columns)


def write_listing(folder: Path, listed: list[Listed], rows: int) -> Listing:
    """At a host: which column is which, and what its numbered bins hold."""
    bins = (
        (own.column, name, number, *each)
        for name, own in listed
        for number, each in enumerate(zip(own.ranges, own.rows, strict=True), 1)
    )
    write_csv(folder / "bins.csv", ("column", "public_name", "bin", "range", "rows"), bins)
    columns = [
        ListedColumn(column=own.column, public_name=name, missing=own.missing / rows)
        for name, own in listed
    ]
    _write_entries(folder / "screen.csv", list(ListedColumn.model_fields), columns)
    return Listing(listed=columns)
