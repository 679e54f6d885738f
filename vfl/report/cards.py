"""scorecard.csv: the points of each band at the guest, and the bands' ranges at a host."""

from pathlib import Path
from typing import Any

from vfl.job.schema import Scorecard
from vfl.model.scorecard import Card, Range, Ranges, points_for, points_of
from vfl.report.csv_files import write_csv

_HEADER = ("party", "column", "band", "points")


def write_card(folder: Path, card: Card, scale: Scorecard) -> dict[str, Any]:
    """Returns the report's entries."""
    base = points_of(scale, card.base)
    rows = [(*band[:3], points_for(scale, band.margin)) for band in card.bands]
    write_csv(folder / "scorecard.csv", _HEADER, [(folder.name, "base", None, base), *rows])
    return {"base": base, "bands": [dict(zip(_HEADER, row, strict=True)) for row in rows]}


def write_ranges(folder: Path, ranges: Ranges) -> dict[str, Any]:
    """Returns the report's entries."""
    write_csv(folder / "scorecard.csv", Range._fields, ranges.bands)
    return {"ranges": [band._asdict() for band in ranges.bands]}
