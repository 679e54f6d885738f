"""Tells a workbook's sheet of data from those that describe it."""

from collections.abc import Mapping, Sequence

from vfl_datasets import header
from vfl_datasets.header import Row
from vfl_datasets.table import fold

# Each sheet is compared with each other one.
_MOST_SHEETS = 20


class _Sheet:
    def __init__(self, rows: Sequence[Row], expected: Sequence[str]) -> None:
        self._ids = set(map(fold, expected))
        at = header.header_row(rows, expected)
        self._names = set(map(fold, rows[at])) - {""}
        self._columns = [[fold(cell) for cell in column] for column in zip(*rows, strict=True)]
        # Then the row with the id may be an entry under another header.
        self._is_entry = any(header.filled(row) >= header.filled(rows[at]) for row in rows[:at])

    def describes(self, data: "_Sheet") -> bool:
        """Whether it mentions the other's columns, and is no second table of their kind."""
        if self._is_entry and not data._is_entry and self._names & data._names <= self._ids:
            return True
        for column in self._columns:
            listed = [cell for cell in column if cell in data._names]
            if len(set(listed)) == len(listed) >= max(2, len(data._names) / 2) and (
                self._ids <= set(listed)
            ):
                return True
        return False


def sheets_with_data(starts: Mapping[str, Sequence[Row]], expected: Sequence[str]) -> list[str]:
    """Those whose header has the expected names. `starts` has each sheet's first rows."""
    fitting = [
        name
        for name, rows in starts.items()
        if not expected or header.names_row(rows, expected) is not None
    ]
    if not 1 < len(fitting) <= _MOST_SHEETS:
        return fitting
    sheets = {name: _Sheet(starts[name], expected) for name in fitting}
    return [
        name
        for name, sheet in sheets.items()
        if not any(sheet.describes(other) for other in sheets.values() if other is not sheet)
    ] or fitting
