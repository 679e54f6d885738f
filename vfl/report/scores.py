"""scores.csv and contributions.csv, which have a row for each of the guest's ids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from vfl.data import shards
from vfl.data.rows import Floats, Positions, as_bits
from vfl.model.objectives import Objective
from vfl.report.csv_files import as_written, write_csv
from vfl_datasets.ids import display

if TYPE_CHECKING:
    import pandas as pd

MOST_REASONS = 100
_ROWS_AT_ONCE = 4096


def reason_titles(count: int) -> list[str]:
    return [f"reason_{number}" for number in range(1, count + 1)]


def _by_id(
    ids: pa.Array, matched: Positions, columns: list[NDArray[Any]]
) -> Iterator[tuple[str, bool, tuple[Any, ...]]]:
    """Each id, whether it is matched, and its cells of the columns, which are for the matched."""
    cells = (
        row
        for run in shards.cut(len(matched), _ROWS_AT_ONCE)
        for row in zip(*(column[run].tolist() for column in columns), strict=True)
    )
    texts = (text for rows in shards.cut(len(ids)) for text in ids[rows].to_pylist())
    empty = (None,) * len(columns)
    for text, is_matched in zip(texts, as_bits(matched, len(ids)).tolist(), strict=True):
        yield display(text), is_matched, next(cells) if is_matched else empty


def write_scores(
    path: Path,
    ids: pa.Array,
    matched: Positions,
    scores: Floats,
    objective: Objective,
    more: Mapping[str, NDArray[Any]] | None = None,
) -> None:
    """`ids` are sorted. The `scores`, and `more` columns, belong to the `matched` ones."""
    names = [f"score_{name}" for name in objective.classes] if scores.ndim == 2 else ["score"]
    columns = dict(zip(names, scores.reshape(len(scores), len(names)).T, strict=True))
    predicted = objective.predictions(scores)
    columns["prediction"] = (
        np.array(objective.classes, object)[predicted] if objective.classes else predicted
    )
    columns |= more or {}
    rows = _by_id(ids, matched, list(columns.values()))
    write_csv(
        path,
        ["id", "matched", *columns],
        ((text, "true" if is_matched else "false", *cells) for text, is_matched, cells in rows),
    )


def write_contributions(
    path: Path, ids: pa.Array, matched: Positions, titles: list[str], contributions: Floats
) -> None:
    rows = _by_id(ids, matched, list(contributions.T))
    write_csv(path, ["id", *titles], ((text, *cells) for text, _, cells in rows))


def read_scores(path: Path) -> pd.DataFrame:
    """Ids and reasons stay text. Classes become numbers if they all are."""
    options = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(["id", *reason_titles(MOST_REASONS)], pa.string()),
        null_values=[""],
        true_values=["true"],
        false_values=["false"],
        timestamp_parsers=[],
    )
    table = pyarrow.csv.read_csv(
        path,
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=options,
    )
    # Where no row matched, the columns are empty and tell no type.
    types = [pa.float64() if kind == pa.null() else kind for kind in table.schema.types]
    frame = table.cast(pa.schema(zip(table.column_names, types, strict=True))).to_pandas()
    for name in (field.name for field in table.schema if field.type == pa.string()):
        frame[name] = frame[name].map(as_written).mask(frame[name] == "")
    return frame
