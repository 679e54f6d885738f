"""The guest's columns beside its features and training labels: weights, offsets, what validates,
and the labels in a file to score.
"""

from collections import ChainMap
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl.arrays import Bits, Floats
from vfl.data.columns import Training, as_scale, read_column
from vfl.data.target import Target, objective_of
from vfl.errors import InputError
from vfl.events import Log
from vfl_datasets import cells
from vfl_datasets.categories import Categories, read_categories
from vfl_datasets.errors import DataError, quote
from vfl_datasets.measures import read_as_trained, read_numbers
from vfl_datasets.scale import Warn
from vfl_datasets.spellings import Spellings
from vfl_datasets.table import Table, fold

# Beyond e⁵⁰, a column is an exposure itself, and not its logarithm.
LARGEST_OFFSET_LOGARITHM = 50
_CURE = "Mend or empty the cell."


def read_weights(table: Table, name: str, log: Log) -> Floats:
    weights = read_numbers(table, name, "Mend the cell.", log.warn).values
    if (wrong := ~(weights >= 0)).any():
        raise table.error(
            int(wrong.argmax()), name, "a weight must be given, and not negative. Mend it."
        )
    if not weights.any():
        raise DataError(f"{table.source}, column {name!r}: every weight is 0. Mend them.")
    usual = float(np.median(weights[weights > 0]))
    if 0.1 <= usual <= 1000:
        return weights
    # Far from 1, weights would switch the regularisation off, or let it stop all learning.
    log.note(f"The median weight is {usual:.3g}, and is scaled to 1.")
    return weights / usual


def read_offsets(table: Table, name: str, is_logarithm: bool, warn: Warn) -> Floats:
    offsets = read_numbers(table, name, "Mend the cell.", warn).values
    if (missing := np.isnan(offsets)).any():
        raise table.lacks(int(missing.argmax()), name, "the offset is missing")
    if is_logarithm and (large := np.abs(offsets) > LARGEST_OFFSET_LOGARITHM).any():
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


def _find_if_there(table: Table, name: str | None) -> str | None:
    """The file's spelling of a column that it may do without."""
    try:
        return None if name is None else table.find(name, "the job")
    except DataError:
        return None


def read_known_labels(table: Table, label: str | None, target: Target, log: Log) -> Floats:
    """NaN where a row has no label that training knew. They only serve the metrics, so no fault in
    them stops the run.
    """
    none = np.full(len(table), np.nan)
    if (column := _find_if_there(table, label)) is None:
        return none
    try:
        if target.classes:
            labels, unknown = _read_classes(table, column, target.classes)
        else:
            labels, unknown = _read_numbers(table, column, log.warn)
            if objective_of(target).takes_counts:
                unknown += np.flatnonzero(labels < 0).tolist()
                labels = np.where(labels < 0, np.nan, labels)
    except DataError as error:
        log.warn(f"The report has no metrics, since the labels cannot be read. {error}")
        return none
    if len(unknown):
        problem = (
            f"the label is not like those of training, in {len(unknown):,} of {len(table):,} rows. "
            "The metrics leave such rows out."
        )
        log.warn(str(table.error(int(unknown[0]), column, problem)))
    return labels


def read_known_weights(table: Table, name: str | None, log: Log) -> Floats | None:
    """Of rows to score, if the file has them. A row without a sound one counts for no metric."""
    if (column := _find_if_there(table, name)) is None:
        return None
    try:
        weights = read_numbers(table, column, _CURE, log.warn).values
    except DataError as error:
        log.warn(f"The report has no metrics, since the weights cannot be read. {error}")
        return np.zeros(len(table))
    return np.where(weights > 0, weights, 0)


def read_validation_weights(table: Table, name: str | None, log: Log) -> Floats | None:
    """A file that is no sample needs none."""
    if name is None:
        return None
    if (column := _find_if_there(table, name)) is None:
        log.note(f"{table.source} has no column {name!r}, so each of its rows counts once.")
        return None
    return read_weights(table, column, log)


def _loosely(label: str) -> str:
    """Another export may change the case, or write booleans for 1 and 0."""
    return {"true": "1", "false": "0"}.get(label, fold(label))


def _read_classes(table: Table, column: str, classes: list[str]) -> tuple[Floats, list[int]]:
    """Also the rows with another label."""
    has_none = any(name.lower() == "none" for name in classes)
    found = read_categories(table, column, Spellings.of(classes), none_is_a_name=has_none)
    loose = [_loosely(name) for name in classes]
    if len(set(loose)) == len(classes):
        found, classes = replace(found, names=[_loosely(name) for name in found.names]), loose
    codes = found.recode(classes, other=-2, missing=-1)
    return np.where(codes < 0, np.nan, codes), np.flatnonzero(codes == -2).tolist()


def _read_numbers(table: Table, column: str, warn: Warn) -> tuple[Floats, list[int]]:
    """Also the rows with a word, such as "pending"."""
    try:
        return read_numbers(table, column, _CURE, warn).values, []
    except DataError:
        text = cells.text(table, column)
    has_digit = pc.match_substring_regex(text, r"\d")
    words = ~has_digit.to_numpy(zero_copy_only=False) & ~cells.is_missing(table, text)
    blanked = {column: pa.chunked_array([pc.if_else(has_digit, text, "")])}
    columns = ChainMap(blanked, table.columns)  # type: ignore[arg-type]
    numbers = read_numbers(replace(table, columns=columns), column, _CURE, warn).values
    return numbers, np.flatnonzero(words).tolist()
