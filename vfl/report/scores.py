"""scores.csv."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.csv

from vfl.data import shards
from vfl.data.rows import Floats, Positions
from vfl.model.objectives import Objective
from vfl.storage import atomic
from vfl_datasets.ids import display

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run: a sign may start a plain number, and nothing else.
_FORMULA = r"(?![+-]\d+(?:\.\d+)?\Z)[=+\-@\t\r]"


def as_text(cell: str) -> str:
    """Puts an apostrophe before a formula, and before what already looks like an escaped one."""
    return f"'{cell}" if re.match(f"'*{_FORMULA}", cell) else cell


def _as_written(cell: str) -> str:
    return cell[1:] if re.match(f"'+{_FORMULA}", cell) else cell


class _UnixLines:
    """`csv` quotes a carriage return only if its lines end in one, so it is taken off here."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text = text

    def write(self, row: str) -> None:
        self._text.write(row.removesuffix("\r\n") + "\n")


def write_scores(
    path: Path, ids: pa.Array, matched: Positions, scores: Floats, objective: Objective
) -> None:
    """`ids` are sorted, and `scores` belong to the `matched` ones."""
    names = [f"score_{name}" for name in objective.classes] if scores.ndim == 2 else ["score"]
    classes = np.array([as_text(name) for name in objective.classes], object)
    predicted = objective.predictions(scores)
    if objective.classes:
        predicted = classes[predicted]
    results = zip(scores.reshape(len(scores), len(names)), predicted.tolist(), strict=True)
    has_score = np.isin(np.arange(len(ids)), matched)
    texts = (text for rows in shards.cut(len(ids)) for text in ids[rows].to_pylist())
    with atomic(path) as file:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(_UnixLines(text), lineterminator="\r\n")
        writer.writerow(["id", "matched", *names, "prediction"])
        for identifier, is_matched in zip(texts, has_score, strict=True):
            values, prediction = next(results) if is_matched else (np.full(len(names), ""), "")
            writer.writerow(
                [
                    as_text(display(identifier)),
                    str(is_matched).lower(),
                    *values.tolist(),
                    prediction,
                ]
            )
        text.detach()


def read_scores(path: Path) -> pd.DataFrame:
    """Ids stay text. Classes become numbers if they all are."""
    options = pyarrow.csv.ConvertOptions(
        column_types={"id": pa.string()},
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
    for name in (name for name in ("id", "prediction") if table[name].type == pa.string()):
        frame[name] = frame[name].map(_as_written).mask(frame[name] == "")
    return frame
