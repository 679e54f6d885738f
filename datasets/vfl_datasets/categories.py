"""Columns of categories."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vfl_datasets import cells
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import Table, plain_text

# Before a number, these make it an amount and no name.
_MEASURES = re.compile(
    r"(?i)(about|approx\w*|around|ca|circa|etwa|environ|over|under|above|below|up to"
    r"|(less|more) than|max|min|age|aged|score|amount|days?|weeks?|months?|years?)[ .:=]*0"
)
# Like 5 ft 11 in, 5'11" or 24/02, of which even so few are no list of choices.
_COMPOUND = re.compile(r"""(0 ?([a-z]{2,}|['"′″])[ .,]*){2,}|0 ?(ft|') ?0|0/0""")
_FEW_COMPOUNDS = 20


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

    def rows_by_name(self) -> dict[str, int]:
        return dict(zip(self.names, self.counts().tolist(), strict=True))

    def respelt(self, spelt: Mapping[str, str]) -> Categories:
        """Names that get the same spelling become one."""
        own = [spelt.get(name, name) for name in self.names]
        if own == self.names:
            return self
        names = sorted(set(own))
        positions = {name: position for position, name in enumerate(names)}
        return Categories(np.array([*map(positions.get, own), -1], np.int32)[self.codes], names)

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


def _shortest(name: str, is_number: bool) -> str:
    """Also 0 for 0E-10, and 1 for 1.000 in a column that is known to hold numbers."""
    pattern = r"-?\d+(\.\d+)?(E[+-]\d\d?)?" if is_number else r"-?(0|\d\.\d+)[eE][+-]\d\d?"
    if re.fullmatch(pattern, name) and not name.isdigit():
        name = f"{Decimal(name):f}"
        name = name.rstrip("0").rstrip(".") if "." in name else name
    return canonical(name)


def are_mostly_digits(found: Categories) -> bool:
    """Whether a column has many texts like A123, 5 ft 11 or about 1200, which may be amounts.

    A word with a number, like Branch 12 or store_4711, is a name.
    """
    count = len(found.names)
    shapes = [re.sub(r"\d+", "0", name) for name in found.names]
    if count <= cells.CHOICES:
        compounds = sum(_COMPOUND.fullmatch(shape) is not None for shape in shapes)
        return compounds > max(_FEW_COMPOUNDS, count / 2)
    has_few_shapes = 5 * len(set(shapes)) <= count

    def is_like_a_number(name: str, shape: str) -> bool:
        digits = sum(map(str.isdigit, name))
        if 2 * digits > sum(map(str.isalnum, name)) or _MEASURES.match(shape):
            return True
        if re.fullmatch(r"[A-Z][^\d]{3,}0|[^\d]{3,}_0", shape):
            return False
        is_running = digits <= len(str(count)) and not re.search(r"^\W*0|0.+0", shape)
        return has_few_shapes and not is_running

    return 2 * sum(map(is_like_a_number, found.names, shapes)) > count


def words_for_missing(table: Table, name: str, found: Categories) -> list[str]:
    """The words that were taken for missing values, in a column that has empty cells too."""
    gaps = found.codes < 0
    if table.missing is not None or not gaps.any() or not cells.is_text(table.columns[name]):
        return []
    spellings = cells.tidy(table.columns[name].filter(gaps)).unique().to_pylist()
    return sorted(filter(None, spellings)) if "" in spellings else []


def read_categories(
    table: Table, name: str, known: Spellings | None = None, *, none_is_a_name: bool = False
) -> Categories:
    """One category for all its spellings: the `known` one, or else the most common."""
    if table.at_face_value:
        return read_at_face_value(table, name, none_is_a_name)
    found = read_spellings(table, name, none_is_a_name)
    rows = found.rows_by_name()
    return found.respelt((known or Spellings.none_yet(rows)).learn(rows)[0])


def read_spellings(table: Table, name: str, none_is_a_name: bool = False) -> Categories:
    """One category for each text, and for each number however it is stored."""
    texts = cells.text(table, name)
    is_number = pa.types.is_decimal(table.columns[name].type) or (
        table.decimal != "," and pc.index(texts, "0.000").as_py() >= 0
    )
    return _read(table, texts, partial(_shortest, is_number=is_number), none_is_a_name)


def read_at_face_value(table: Table, name: str, none_is_a_name: bool = False) -> Categories:
    return _read(table, cells.text(table, name), canonical, none_is_a_name)


def _read(
    table: Table, texts: pa.Array, spell: Callable[[str], str], none_is_a_name: bool
) -> Categories:
    encoded = texts.dictionary_encode()
    distinct: pa.Array = encoded.dictionary
    spellings: list[str | None] = []
    listed = {canonical(spelling) for spelling in table.missing or ()}
    none_is_a_name &= table.missing is None
    for cell, missing in zip(distinct.to_pylist(), cells.is_missing(table, distinct), strict=True):
        is_name = not missing or (none_is_a_name and cell.lower() == "none")
        spelt = spell(cell)
        spellings.append(spelt if is_name and spelt not in listed else None)
    names = sorted({spelling for spelling in spellings if spelling is not None})
    positions: dict[str | None, int] = {name: position for position, name in enumerate(names)}
    lookup = np.array([positions.get(spelling, -1) for spelling in spellings], np.int32)
    return Categories(lookup[encoded.indices.to_numpy()], names)
