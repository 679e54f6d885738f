"""ids.csv: which of a host's customers a run has used, so that it can answer one who objects."""

import csv
from collections.abc import Iterator, Mapping
from itertools import count, islice, zip_longest
from pathlib import Path

from vfl.data.rows import Rows
from vfl.report.csv_files import as_written, write_csv
from vfl_datasets.ids import display


def _lines(uses: Mapping[str, Rows]) -> Iterator[list[str]]:
    for use, rows in uses.items():
        yield from ([display(each), use] for each in rows.ids.unique().to_pylist())


def _has(path: Path, lines: Iterator[list[str]]) -> bool:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        stored = (list(map(as_written, each)) for each in islice(csv.reader(file), 1, None))
        return all(old == new for old, new in zip_longest(stored, lines))


def write_used_ids(folder: Path, uses: Mapping[str, Rows]) -> None:
    """Where an earlier try in the folder has used others, it writes ids-2.csv, and so on."""
    for number in count(1):
        path = folder / ("ids.csv" if number == 1 else f"ids-{number}.csv")
        if not path.exists():
            write_csv(path, ["id", "use"], _lines(uses))
        elif not _has(path, _lines(uses)):
            continue
        return
