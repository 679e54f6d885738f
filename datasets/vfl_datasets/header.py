"""Finds the header among the first rows, below any title."""

from collections import Counter
from collections.abc import Sequence

from vfl_datasets.errors import DataError
from vfl_datasets.table import FileForm, fold

Row = Sequence[str]
SAMPLE_ROWS = 200


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def names_row(rows: Sequence[Row], expected: Sequence[str]) -> int | None:
    """The first row that holds the expected column names, and more."""
    wanted = {fold(name) for name in expected}
    if not wanted:
        return None
    for index, row in enumerate(rows):
        if wanted <= {fold(cell) for cell in row} and filled(row) > 1:
            return index
    return None


def _usual(rows: Sequence[Row]) -> int:
    """The number of filled cells that most rows have, or 0 if all are blank."""
    counts = Counter(count for row in rows if (count := filled(row)))
    return counts.most_common(1)[0][0] if counts else 0


def header_row(rows: Sequence[Row], expected: Sequence[str]) -> int:
    """The row with the expected names, or else the first that is as full as the others."""
    if (index := names_row(rows, expected)) is not None:
        return index
    # An index column has no name, so the header may have one cell less than the rest.
    usual = _usual(rows)
    least = min(usual, max(2, usual - 1))
    return next(at for at, row in enumerate(rows) if filled(row) >= least)


def locate(
    source: str, rows: Sequence[Row], form: FileForm, expected: Sequence[str]
) -> tuple[list[str], int]:
    """The column names, and the index of the first row of data."""
    if not (usual := _usual(rows)):
        raise DataError(f"{source} is empty. Export it again.")
    if form.header is True:
        index = header_row(rows, expected)
        return list(rows[index]), index + 1

    # Without a header, only a lone cell can be told from a row of data.
    first = next(at for at, row in enumerate(rows) if filled(row) >= min(2, usual))
    width = len(rows[first])
    if form.header is False:
        return [str(position + 1) for position in range(width)], first
    if len(form.header) > width or filled(rows[first][len(form.header) :]):
        raise DataError(
            f"{source} has {width} columns, but `header` lists {len(form.header)} names. "
            "List one for each column."
        )
    names = list(form.header) + [""] * (width - len(form.header))
    has_own_header = names_row([rows[first]], form.header) is not None
    return names, first + 1 if has_own_header else first
