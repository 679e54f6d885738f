"""Columns of categories."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl_datasets import cells
from vfl_datasets.table import Table, plain_text


@dataclass(frozen=True)
class Categories:
    # Positions in `names`, or −1 for a missing value.
    codes: NDArray[np.int32]
    # Sorted, so that codes do not depend on the order of the rows.
    names: list[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Categories:
        return Categories(self.codes[rows], self.names)

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.names))

    def recode(self, known: list[str], other: int, missing: int) -> NDArray[np.int32]:
        """Positions in `known`, with the given codes for other and for missing values."""
        positions = {plain_text(name): position for position, name in enumerate(known)}
        new_codes = [positions.get(name, other) for name in self.names]
        # The code of a missing value, −1, picks the last entry.
        lookup = np.array([*new_codes, missing], np.int32)
        return lookup[self.codes]


def canonical(name: str) -> str:
    """One spelling for what exports write in several: 1 and 1.0, True and TRUE."""
    if name.lower() in ("true", "false"):
        return name.lower()
    whole = re.fullmatch(r"\+?(-?\d+)(?:[.,](?!000$)0+)?", name)
    return whole[1] if whole else name


def words_for_missing(table: Table, name: str, found: Categories) -> list[str]:
    """The words that were taken for missing values, in a column that has empty cells too."""
    gaps = found.codes < 0
    if table.missing is not None or not gaps.any() or not cells.is_text(table.columns[name]):
        return []
    spellings = cells.tidy(table.columns[name].filter(gaps)).unique().to_pylist()
    return sorted(filter(None, spellings)) if "" in spellings else []


def read_categories(table: Table, name: str, *, none_is_a_name: bool = False) -> Categories:
    encoded = cells.text(table, name).dictionary_encode()
    distinct: pa.Array = encoded.dictionary
    spellings: list[str | None] = []
    listed = {canonical(spelling) for spelling in table.missing or ()}
    none_is_a_name &= table.missing is None
    for cell, missing in zip(distinct.to_pylist(), cells.is_missing(table, distinct), strict=True):
        is_name = not missing or (none_is_a_name and cell.lower() == "none")
        is_name &= canonical(cell) not in listed
        spellings.append(canonical(cell) if is_name else None)
    names = sorted({spelling for spelling in spellings if spelling is not None})
    positions: dict[str | None, int] = {name: position for position, name in enumerate(names)}
    lookup = np.array([positions.get(spelling, -1) for spelling in spellings], np.int32)
    return Categories(lookup[encoded.indices.to_numpy()], names)
