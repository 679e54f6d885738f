"""Row ids, which stay text."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import cells
from vfl_datasets.errors import DataError, quote
from vfl_datasets.table import Table

# Joins the parts of an id that spans columns.
SEPARATOR = "\x1f"


def display(identifier: str) -> str:
    return identifier.replace(SEPARATOR, "|")


def read_keys(table: Table, names: Sequence[str], warn: Callable[[str], None]) -> pa.Array:
    """Ids that may repeat, in the order of the file."""
    parts = [read_id_part(table, name, warn) for name in names]
    return pc.binary_join_element_wise(*parts, SEPARATOR)


def read_ids(
    table: Table, names: Sequence[str], warn: Callable[[str], None]
) -> tuple[pa.Array, NDArray[np.int64]]:
    """The ids in sorted order, and the row of each."""
    ids = read_keys(table, names, warn)
    order = pc.sort_indices(ids).to_numpy().astype(np.int64)
    ids = ids.take(order)
    repeats = np.flatnonzero(pc.equal(ids[1:], ids[:-1]).to_numpy(zero_copy_only=False))
    if len(repeats):
        at = int(repeats[0])
        first, second = (table.row_number(int(row)) for row in order[at : at + 2])
        more = f", and {len(repeats) - 1} more rows repeat an id" if len(repeats) > 1 else ""
        raise DataError(
            f"{table.source}: rows {first} and {second} have the same id "
            f"{quote(display(ids[at].as_py()))}{more}. Remove the repeats, or list more columns "
            "under `id`. A guest with several rows for one customer names that column under `join`."
        )
    return ids, order


def read_id_part(table: Table, name: str, warn: Callable[[str], None]) -> pa.Array:
    column = table.columns[name]
    part = cells.text(table, name)
    if pa.types.is_decimal(column.type) and column.type.scale:
        with suppress(pa.ArrowInvalid):
            whole = column.cast(pa.decimal256(76, column.type.scale)).cast(pa.decimal256(76, 0))
            part = cells.tidy(whole)
    if pa.types.is_floating(column.type):
        values = column.to_numpy()
        if np.all((values == np.rint(values)) & (np.abs(values) < 2**53)):
            part = pa.array(values.astype(np.int64)).cast(pa.string())
        part = pc.if_else(np.isnan(values), "", part)
        warn(
            f"{table.source} stores the id {name!r} as floats, which lose digits and leading zeros."
        )
    # How Excel is told to keep leading zeros.
    part = pc.replace_substring_regex(part, '^="(.*)"$', r"\1")
    empty = np.flatnonzero(pc.equal(part, "").to_numpy(zero_copy_only=False))
    if len(empty):
        more = f", as in {len(empty) - 1} more rows" if len(empty) > 1 else ""
        raise table.lacks(int(empty[0]), name, f"the id is empty{more}")
    if (row := pc.index(pc.match_substring(part, SEPARATOR), True).as_py()) >= 0:
        raise table.error(row, name, "the id holds a control character. Mend the cell.")
    changed = pc.match_substring_regex(part, r"^-?\d+[.,](00?|0{4,})$|^\d([.,]\d+)?[eE]\+\d+$")
    if (row := pc.index(changed, True).as_py()) >= 0:
        warn(
            f"{table.source}, row {table.row_number(row)}: the id {quote(part[row])} looks as if a "
            "spreadsheet changed it. Ids match only as the same text, so export them as text."
        )
    totals = pc.match_substring_regex(part, r"(?i)^(grand |sub-?)?totals?:?$")
    if (row := pc.index(totals, True).as_py()) >= 0:
        problem = f"the id is {quote(part[row])}. If this is a row of totals, remove it."
        warn(str(table.error(row, name, problem)))
    return part
