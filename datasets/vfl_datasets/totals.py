"""A last row of totals, which is no customer."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vfl_datasets.scale import Floats
from vfl_datasets.table import Table, Typed, fold

_WORDS = re.compile(
    r"\W*(grand |sub-?|overall )?(totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma"
    r"|gesamt\w*|insgesamt|ergebnis|razem|toplam|celkem|average|mean|итого|всего|合计|总计|合計|総計"
    r"|합계|총계)($|[\s:(].*|\W+)"
)


def without_totals(table: Table, ids: Sequence[str]) -> Table:
    """Leaves out a last row that says Total in place of an id. The table must be in memory."""
    if len(table) < 2:
        return table

    def cell(name: str, row: int) -> str:
        return fold(table.columns[name][row].as_py())

    wanted = {fold(name) for name in ids}
    names = [name for name in table.columns if fold(name) in wanted] or list(table.columns)[:1]
    if not any(cell(name, -1) for name in names):
        names = list(table.columns)
    if not any(
        _WORDS.fullmatch(cell(name, -1)) and not _WORDS.fullmatch(cell(name, -2)) for name in names
    ):
        return table
    rows = len(table) - 1
    warning = f"{table.source}, row {table.row_number(rows)} is a row of totals, and is left out."
    return replace(
        table,
        columns={name: column[:rows] for name, column in table.columns.items()},
        rows=rows,
        typed={
            name: Typed(each.values[:rows], each.kinds[:rows]) for name, each in table.typed.items()
        },
        warnings=[*table.warnings, warning],
    )


def ends_in_its_sum(values: Floats) -> bool:
    """Whether the last value is the sum of the others, in a way that chance would not explain."""
    last, others = values[-1], values[:-1]
    if not np.isclose(last, np.nansum(others), rtol=1e-6, atol=0):
        return False
    return bool(np.sum(np.abs(others) > 0) >= 5 and abs(last) > np.nanmax(np.abs(others)))
