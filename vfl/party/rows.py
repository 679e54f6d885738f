"""A party's rows in memory, in the order of their ids."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vfl_datasets.categories import Categories

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.int64]
Column: TypeAlias = Floats | Categories


@dataclass(frozen=True)
class Rows:
    """A selection of a file's rows. The columns are shared between selections, not copied."""

    ids: pa.Array
    _positions: Positions
    _columns: dict[str, Column]
    # The guest's alone: class numbers or targets, and row weights.
    _labels: Floats | None = None
    _weights: Floats | None = None

    def __len__(self) -> int:
        return len(self._positions)

    def take(self, rows: NDArray[Any]) -> Rows:
        return replace(self, ids=self.ids.take(rows), _positions=self._positions[rows])

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    @property
    def kinds(self) -> dict[str, str]:
        pairs = self._columns.items()
        return {
            name: "category" if isinstance(each, Categories) else "number" for name, each in pairs
        }

    def column(self, name: str, rows: Positions | slice = slice(None)) -> Column:
        return self._columns[name][self._positions[rows]]

    @property
    def labels(self) -> Floats:
        assert self._labels is not None
        return self._labels[self._positions]

    @property
    def weights(self) -> Floats | None:
        return None if self._weights is None else self._weights[self._positions]

    def digest(self) -> bytes:
        """Changes with any id or value, and not with the order or the form of the file."""
        digest = hashlib.sha256(repr(self.ids.to_pylist()).encode())
        extras = [
            each[self._positions] for each in (self._labels, self._weights) if each is not None
        ]
        for values in extras:
            digest.update(values.tobytes())
        for name in self.names:
            column = self.column(name)
            if isinstance(column, Categories):
                digest.update(repr((name, column.names)).encode() + column.codes.tobytes())
            else:
                digest.update(repr(name).encode() + np.nan_to_num(column, nan=np.inf).tobytes())
        return digest.digest()
