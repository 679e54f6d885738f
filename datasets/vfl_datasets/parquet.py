"""Parquet files and folders of parts, read a few columns at a time by whichever process asks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from vfl_datasets.errors import DataError, explaining
from vfl_datasets.table import FileForm, Table, name_columns

# Cells that are read at once. Each read parses every part's footer, which grows with the columns.
CELLS_AT_ONCE = 1 << 22


def columns_at_once(rows: int) -> int:
    return max(1, CELLS_AT_ONCE // max(1, rows))


def is_parquet(path: Path) -> bool:
    """By its first bytes. Any folder counts."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"PAR1"
    return path.is_dir()


def _stamps(dataset: Any) -> list[tuple[int, int]]:
    statuses = [os.stat(file) for file in dataset.files]
    return [(status.st_size, int(status.st_mtime)) for status in statuses]


class ParquetColumns(Mapping[str, pa.ChunkedArray]):
    """Its pickle holds no cells."""

    def __init__(self, path: Path) -> None:
        dataset = pyarrow.parquet.ParquetDataset(path)
        self._path = path
        self._stamps = _stamps(dataset)
        self._written = dataset.schema.names
        self.rows: int = sum(part.metadata.num_rows for part in dataset.fragments)
        self._recent: dict[int, pa.ChunkedArray] = {}
        self._places = name_columns(str(path), self._written, self._at)

    def _at(self, position: int) -> pa.ChunkedArray:
        if position not in self._recent:
            self._recent = {}
            names = self._written[position : position + columns_at_once(self.rows)]
            with explaining(self._path):
                dataset = pyarrow.parquet.ParquetDataset(self._path)
                table = dataset.read(names, use_threads=False)
                if _stamps(dataset) != self._stamps:
                    raise DataError(
                        f"{self._path} has changed during the run, or a worker sees another copy "
                        "of it. Start again, and leave it as it is."
                    )
                table.validate(full=True)
            self._recent = dict(enumerate(table.columns, position))
        return self._recent[position]

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self._at(self._places[name])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_recent": {}}


def read_parquet(path: Path, form: FileForm) -> Table:
    if path.is_dir() and not any(path.rglob("*.parquet")):
        raise DataError(f"{path} is a folder without Parquet parts. Name the file itself.")
    columns = ParquetColumns(path)
    rows = columns.rows if columns else 0
    return Table(str(path), columns, rows, description="Parquet", decimal=form.decimal)
