"""Cells beside a table, such as a note or a sum that someone has typed there."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets.errors import quote
from vfl_datasets.table import Table, is_saved_index, is_unnamed

# Past a blank column, headings over so few cells are notes too.
_FEW_CELLS = 5
_NUMBER = re.compile(r"-?[\d.,]+")


def letters_of(column: int) -> str:
    """As a spreadsheet calls the column, which counts from 0."""
    letters = ""
    while column >= 0:
        letters = ascii_uppercase[column % 26] + letters
        column = column // 26 - 1
    return letters


def _filled_rows(table: Table, name: str) -> NDArray[np.intp]:
    return np.flatnonzero(pc.not_equal(pc.utf8_trim_whitespace(table.columns[name]), "").to_numpy())


def _is_note(table: Table, name: str) -> bool:
    """Whether the column has a few cells, or ends as early as a summary beside the table does."""
    filled = _filled_rows(table, name)
    return len(filled) <= min(_FEW_CELLS, len(table) // 10) or bool(filled[-1] < len(table) // 4)


def find_strays(
    table: Table, header: Sequence[str], places: Mapping[str, int], margin: int = 0
) -> dict[str, str]:
    """`places` has each column's position in `header`, which starts `margin` columns from A."""
    strays = {}
    positions = set(places.values())
    # Where the last block of columns starts, if a blank one parts it from the others.
    apart = max(
        (at for at in sorted(positions)[1:] if at - 1 not in positions), default=len(header)
    )
    if not all(_is_note(table, name) for name, at in places.items() if at >= apart):
        apart = len(header)
    numbers, last = [name for name in places if _NUMBER.fullmatch(name)], max(positions, default=0)
    for name, position in places.items():
        unnamed = is_unnamed(header[position]) and not is_saved_index(name)
        # A number past the last name is no name, unless the others are numbers too.
        is_lone_number = numbers == [name] and position == last
        if not (unnamed or position >= apart or is_lone_number):
            continue
        column, filled = table.columns[name], _filled_rows(table, name)
        if not unnamed and position < apart and len(filled):
            continue
        letters = letters_of(margin + position)
        if len(filled):
            row = table.row_number(int(filled[0]))
            cell = f", row {row}: the cell {letters}{row}"
            found = f"{cell} holds {quote(column[int(filled[0])])}"
        else:
            found = f": column {letters} holds only {quote(name)}"
        why = "under no column name" if unnamed else "apart from the table"
        cure = "give its column a name" if unnamed else "fill its column"
        strays[name] = (
            f"{table.source}{found}, {why}. Delete it, {cure}, or list {name!r} under `drop`."
        )
    return strays
