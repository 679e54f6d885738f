"""scores.csv and contributions.csv, which have a row for each of the guest's ids."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats
from vfl.data import shards
from vfl.job.schema import Scorecard
from vfl.model.scorecard import points_of
from vfl.objectives import Objective
from vfl.report.csv_files import as_written, write_csv
from vfl_datasets.ids import display

if TYPE_CHECKING:
    import pandas as pd

MOST_REASONS = 100
_ROWS_AT_ONCE = 4096


def reason_titles(count: int) -> list[str]:
    return [f"reason_{number}" for number in range(1, count + 1)]


def score_titles(objective: Objective) -> list[str]:
    return [f"score_{name}" for name in objective.classes] if objective.outputs > 1 else ["score"]


def score_table(
    objective: Objective, margins: Floats, scale: Scorecard | None
) -> dict[str, NDArray[Any]]:
    """The scores, the prediction and the points, by their titles."""
    scores, titles = objective.scores(margins), score_titles(objective)
    columns = dict(zip(titles, scores.reshape(len(scores), len(titles)).T, strict=True))
    predicted = objective.predictions(scores)
    columns["prediction"] = (
        np.array(objective.classes, object)[predicted] if objective.classes else predicted
    )
    if scale is not None:
        columns["points"] = points_of(scale, margins[:, 0])
    return columns


def _by_id(
    ids: pa.Array, is_scored: Bits, columns: list[NDArray[Any]]
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Each id, and its cells of the columns, which are for the scored ones."""
    cells = (
        row
        for run in shards.cut(int(is_scored.sum()), _ROWS_AT_ONCE)
        for row in zip(*(column[run].tolist() for column in columns), strict=True)
    )
    texts = (text for rows in shards.cut(len(ids)) for text in ids[rows].to_pylist())
    empty = (None,) * len(columns)
    for text, has_cells in zip(texts, is_scored.tolist(), strict=True):
        yield display(text), next(cells) if has_cells else empty


def write_scores(
    path: Path,
    ids: pa.Array,
    is_matched: Bits,
    is_scored: Bits,
    columns: Mapping[str, NDArray[Any]],
) -> None:
    """`ids` are sorted. The `columns` belong to the scored ones."""
    rows = zip(_by_id(ids, is_scored, list(columns.values())), is_matched.tolist(), strict=True)
    write_csv(
        path,
        ["id", "matched", *columns],
        ((text, "true" if matched else "false", *cells) for (text, cells), matched in rows),
    )


def write_contributions(
    path: Path, ids: pa.Array, is_scored: Bits, titles: list[str], contributions: Floats
) -> None:
    rows = _by_id(ids, is_scored, list(contributions.T))
    write_csv(path, ["id", *titles], ((text, *cells) for text, cells in rows))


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
