"""screen.csv and bins.csv. Each function returns the report's entries."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from vfl.report.csv_files import write_csv
from vfl.screening.guest import Screened
from vfl.screening.host import Listed
from vfl.screening.ratings import RatedBin

RATING_TITLES = ("party", "column", "missing", "iv", "gain", "correlation")


def write_ratings(folder: Path, found: Screened) -> dict[str, Any]:
    """At the guest."""
    bins = ((each.party, each.column, *own) for each in found.ratings for own in each.bins)
    write_csv(folder / "bins.csv", ("party", "column", *RatedBin._fields), bins)
    rows = ([getattr(each, title) for title in RATING_TITLES] for each in found.ratings)
    write_csv(folder / "screen.csv", RATING_TITLES, rows)
    columns = [
        asdict(each) | {"bins": [own._asdict() for own in each.bins]} for each in found.ratings
    ]
    return {"explained": found.explained, "columns": columns}


def write_listing(folder: Path, listed: list[Listed], rows: int) -> dict[str, Any]:
    """At a host: which column is which, and what its numbered bins hold."""
    bins = (
        (own.column, name, number, *each)
        for name, own in listed
        for number, each in enumerate(zip(own.ranges, own.rows, strict=True), 1)
    )
    write_csv(folder / "bins.csv", ("column", "public_name", "bin", "range", "rows"), bins)
    titles = ("column", "public_name", "missing")
    columns = [(own.column, name, own.missing / rows) for name, own in listed]
    write_csv(folder / "screen.csv", titles, columns)
    return {"listed": [dict(zip(titles, each, strict=True)) for each in columns]}
