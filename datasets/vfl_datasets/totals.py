"""Last rows of totals, which are no customers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vfl_datasets.scale import Floats
from vfl_datasets.table import Table, Typed, fold

_WORDS = re.compile(
    r"\W*((grand?|sub|overall|eind|end|genel|общий|celkový)[ _-]?)?"
    r"(total(s|es?|t|summa)?|totaal|totaux|sum|summe|summa|suma|somme|somma|soma|gesamt\w*|insgesamt"
    r"|ergebnis|razem|toplam|celkem|součet|összesen|végösszeg|yhteensä|i alt|ukupno|jumlah|σύνολο"
    r"|итого?|всего|разом|المجموع|合计|总计|合計|総計|總計|총?합계|총계"
    r"|average|mean|mittelwert|moyenne|promedio)($|[\s:(].*|\W+)"
)
# These count only below a row of totals.
_STATISTICS = re.compile(r"(count|anzahl|avg|median|min(imum)?|max(imum)?)\W*")
_MOST_ROWS = 6


def _start_of_totals(table: Table, ids: Sequence[str]) -> int | None:
    """The first row of totals at the end. Only more of them, and notes, may stand below it."""
    wanted = {fold(name) for name in ids}
    names = [name for name in table.columns if fold(name) in wanted] or list(table.columns)[:1]
    start = None
    for row in reversed(range(len(table))[-_MOST_ROWS - 1 :]):
        cells = {name: fold(column[row].as_py()) for name, column in table.columns.items()}
        filled = [cell for cell in cells.values() if cell]
        titles = [cells[name] for name in names if cells[name]] or filled
        is_note = len(filled) == 1 < len(cells) and " " in filled[0]
        if any(map(_WORDS.fullmatch, titles)):
            start = row
        elif start is not None or not (is_note or any(map(_STATISTICS.fullmatch, titles))):
            return start
    # So many ids of this kind are names.
    return None


def without_totals(table: Table, ids: Sequence[str]) -> Table:
    """Leaves out the last rows that say Total in place of an id. The table must be in memory."""
    rows = _start_of_totals(table, ids)
    if rows is None:
        return table
    below = " with the rows below it" if rows < len(table) - 1 else ""
    warning = (
        f"{table.source}, row {table.row_number(rows)} is a row of totals, and is left out{below}."
    )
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
