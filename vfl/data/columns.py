"""A table's columns as numbers or categories, held by the engine."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from vfl.data.rows import Column, bundle
from vfl.engine.base import Engine, Held
from vfl_datasets import cells
from vfl_datasets.categories import Categories, read_categories
from vfl_datasets.errors import DataError
from vfl_datasets.parquet import ParquetColumns
from vfl_datasets.table import Table

MAX_CATEGORIES = 1000


class Reading(Enum):
    # For training: whatever most cells are, or categories whatever they are.
    GUESS = auto()
    LISTED_CATEGORY = auto()
    # As in training.
    NUMBER = auto()
    CATEGORY = auto()


def read_column(table: Table, name: str, reading: Reading) -> Column:
    if reading is Reading.NUMBER:
        return cells.numbers(table, name, "It was one in training, so mend the cell.")
    if reading is Reading.GUESS:
        stray = "Mend the cell, or list the column under `categorical`."
        if (numbers := cells.numbers_if_most(table, name, stray)) is not None:
            return numbers
    found = read_categories(table, name)
    if reading is not Reading.CATEGORY and len(found.names) > MAX_CATEGORIES:
        raise DataError(
            f"{table.source}, column {name!r} has {len(found.names)} different texts, and a "
            f"category may have {MAX_CATEGORIES}. Group them, or list the column under `drop`."
        )
    return found


class Summary(NamedTuple):
    # None for numbers.
    categories: int | None
    gaps: int


def _summarise(columns: list[Column]) -> list[Summary]:
    return [
        Summary(len(column.names), int((column.codes < 0).sum()))
        if isinstance(column, Categories)
        else Summary(None, int(np.isnan(column).sum()))
        for column in columns
    ]


def _hold(engine: Engine, table: Table, name: str, reading: Reading) -> Held[Any]:
    """Tasks read Parquet for themselves. Any other file can only be read whole, and so here."""
    if isinstance(table.columns, ParquetColumns):
        return engine.defer(read_column, table, name, reading)
    column = read_column(table, name, reading)
    table.release(name)
    if isinstance(column, Categories):
        return engine.defer(Categories, engine.keep(column.codes), column.names)
    return engine.keep(column)


def hold_columns(
    engine: Engine, table: Table, readings: dict[str, tuple[str, Reading]]
) -> tuple[dict[str, Held[Column]], dict[str, Summary]]:
    """`readings` has the file's spelling of each name. Every cell is checked now."""
    held = {name: _hold(engine, table, *how) for name, how in readings.items()}
    bundles = bundle(list(held.values()), len(table))
    found = engine.stream(engine.submit(_summarise, columns) for columns in bundles)
    return held, dict(zip(held, (each for part in found for each in part), strict=True))


def describe(summaries: dict[str, Summary]) -> str:
    """How each column was read. A long run of complete numeric columns is only counted."""
    groups: dict[str, list[str]] = {"Numbers": [], "Numbers with gaps": [], "Categories": []}
    for name, (categories, gaps) in summaries.items():
        if categories is not None:
            groups["Categories"].append(
                f"{name} ({categories}{f', {gaps:,} missing' if gaps else ''})"
            )
        elif gaps:
            groups["Numbers with gaps"].append(f"{name} ({gaps:,} missing)")
        else:
            groups["Numbers"].append(name)
    if len(complete := groups["Numbers"]) > 50:
        groups["Numbers"] = [*complete[:5], f"and {len(complete) - 5} more"]
    return "".join(f"\n  {title}: {', '.join(names)}" for title, names in groups.items() if names)
