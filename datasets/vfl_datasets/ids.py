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
from vfl_datasets.totals import are_numbered

# Joins the parts of an id that spans columns.
SEPARATOR = "\x1f"
# A spreadsheet shows a number from here on with an exponent, and saves only the digits shown.
_ROUNDED_FROM = 1e11


def display(identifier: str) -> str:
    return identifier.replace(SEPARATOR, "|")


def parts_of(ids: pa.Array, places: Sequence[int]) -> pa.Array:
    """Of ids that span columns, what the columns at these places hold."""
    parts = pc.split_pattern(ids, SEPARATOR)
    return pc.binary_join_element_wise(*(pc.list_element(parts, at) for at in places), SEPARATOR)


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


def _whole_floats(table: Table, name: str) -> pa.Array:
    values = table.columns[name].to_numpy()
    gaps, exact_below = np.isnan(values), 2.0 ** (np.finfo(values.dtype).nmant + 1)
    if (wrong := ~gaps & ((values != np.rint(values)) | (np.abs(values) >= exact_below))).any():
        if table.has_ids_as_written:
            return pc.if_else(gaps, "", cells.text(table, name))
        row = int(wrong.argmax())
        problem = f"the id is the float {values[row]}, which may have lost digits."
        raise table.error(row, name, f"{problem} Export the ids as text or as integers.")
    return pc.if_else(gaps, "", pa.array(np.nan_to_num(values).astype(np.int64)).cast(pa.string()))


def _as_before_export(table: Table, name: str, part: pa.Array) -> pa.Array:
    """Whole numbers that went through floats: pandas writes 7.0, and R writes 1e+05."""
    part = pc.replace_substring_regex(part, r"^(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})$", r"\1")
    with_exponent = pc.match_substring_regex(part, r"^\d([.,]\d+)?[eE]\+\d+$")
    whole = []
    for row in np.flatnonzero(cells.mask(with_exponent)):
        number = float(part[row].as_py().replace(",", "."))
        if number >= _ROUNDED_FROM or not number.is_integer():
            problem = f"the id {quote(part[row])} has lost digits in a spreadsheet."
            raise table.error(int(row), name, f"{problem} Export the ids again, as text.")
        whole.append(str(int(number)))
    return pc.replace_with_mask(part, with_exponent, pa.array(whole)) if whole else part


def read_id_part(table: Table, name: str, warn: Callable[[str], None]) -> pa.Array:
    column = table.columns[name]
    is_float = pa.types.is_floating(column.type)
    part = _whole_floats(table, name) if is_float else cells.text(table, name)
    if pa.types.is_decimal(column.type) and column.type.scale:
        with suppress(pa.ArrowInvalid):
            whole = column.cast(pa.decimal256(76, column.type.scale)).cast(pa.decimal256(76, 0))
            part = cells.tidy(whole)
    # How Excel is told to keep leading zeros.
    part = pc.replace_substring_regex(part, '^="(.*)"$', r"\1")
    empty = np.flatnonzero(pc.equal(part, "").to_numpy(zero_copy_only=False))
    if len(empty):
        more = f", as in {len(empty) - 1} more rows" if len(empty) > 1 else ""
        raise table.lacks(int(empty[0]), name, f"the id is empty{more}")
    if (row := pc.index(pc.match_substring(part, SEPARATOR), True).as_py()) >= 0:
        raise table.error(row, name, "the id holds a control character. Mend the cell.")
    if table.has_ids_as_written:
        return part
    if pc.any(pc.match_substring_regex(part, r"[.,]0+$|[eE]\+")).as_py():
        part = _as_before_export(table, name, part)
    totals = pc.match_substring_regex(part, r"(?i)^(grand |sub-?)?totals?:?$")
    if (row := pc.index(totals, True).as_py()) >= 0:
        problem = f"the id is {quote(part[row])}"
        if are_numbered(part.filter(pc.invert(totals))):
            raise table.error(row, name, f"{problem}, so the row is no customer. Remove it.")
        warn(str(table.error(row, name, f"{problem}. If this is a row of totals, remove it.")))
    return part
