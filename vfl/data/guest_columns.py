"""The guest's columns beside features and labels: weights, offsets, and what validates."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from vfl.arrays import Bits, Floats
from vfl.data.columns import Training, as_scale, read_column
from vfl.errors import InputError
from vfl.events import Log
from vfl_datasets import cells
from vfl_datasets.categories import Categories
from vfl_datasets.errors import DataError, quote
from vfl_datasets.measures import read_as_trained, read_numbers
from vfl_datasets.scale import Warn
from vfl_datasets.table import Table

MAX_WEIGHT_RATIO = 1000
# Beyond e⁵⁰, a column is an exposure itself, and not its logarithm.
_LARGEST_LOGARITHM = 50


def read_weights(table: Table, name: str, log: Log) -> Floats:
    weights = read_numbers(table, name, "Mend the cell.", log.warn).values
    if (wrong := ~(weights >= 0)).any():
        raise table.error(
            int(wrong.argmax()), name, "a weight must be given, and not negative. Mend it."
        )
    if not weights.any():
        raise DataError(f"{table.source}, column {name!r}: every weight is 0. Mend them.")
    usual = float(np.median(weights[weights > 0]))
    if weights.max() > MAX_WEIGHT_RATIO * usual:
        row = table.row_number(int(weights.argmax()))
        log.warn(
            f"Row {row} weighs over {MAX_WEIGHT_RATIO} times the median, so rounding blurs "
            "the usual rows. Cap the weights."
        )
    if 0.1 <= usual <= 1000:
        return weights
    # Far from 1, weights would switch the regularisation off, or let it stop all learning.
    log.note(f"The median weight is {usual:.3g}, and is scaled to 1.")
    return weights / usual


def read_offsets(table: Table, name: str, is_logarithm: bool, warn: Warn) -> Floats:
    offsets = read_numbers(table, name, "Mend the cell.", warn).values
    if (missing := np.isnan(offsets)).any():
        raise table.lacks(int(missing.argmax()), name, "the offset is missing")
    if is_logarithm and (large := np.abs(offsets) > _LARGEST_LOGARITHM).any():
        problem = "an offset adds to a logarithm, and this one is too large for that."
        raise table.error(int(large.argmax()), name, f"{problem} Give the log of the exposure.")
    return offsets


def rows_from(table: Table, name: str, value: str, warn: Warn) -> Bits:
    """Those whose date or number is at or past the value."""
    column, summary = read_column(table, name, Training.GUESS)
    for warning in summary.warnings:
        warn(warning)
    if isinstance(column, Categories):
        raise DataError(
            f"{table.source}, column {name!r} holds neither dates nor numbers, so `validate_from` "
            "cannot split by it. Write it as dates, like 2025-01-31, or set `date_format`."
        )
    if (missing := np.isnan(column)).any():
        raise table.lacks(int(missing.argmax()), name, "`validate_from` needs a value in every row")
    scale = as_scale(summary.kind)
    cell = Table("`validate_from`", {name: pa.chunked_array([[value]])}, 1, decimal=table.decimal)
    try:
        [limit] = read_as_trained(replace(cell, missing=()), name, scale, lambda _: None).values
    except DataError:
        limit = np.nan
    is_past = column >= limit
    if is_past.all() or not is_past.any():
        texts = cells.text(table, name)
        first, last = (quote(texts[int(row)]) for row in (column.argmin(), column.argmax()))
        problem = f"is no {scale.kind}" if np.isnan(limit) else "leaves no row to validate"
        problem = "leaves no row to train" if is_past.all() else problem
        raise InputError(
            f"The value {quote(value)} of `validate_from` {problem}. The column {name!r} runs from "
            f"{first} to {last}. Choose a value between them."
        )
    return np.asarray(is_past)
