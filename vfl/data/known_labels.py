"""The labels in a file to score. They only serve the metrics, so no fault in them stops the run."""

from collections import ChainMap
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vfl.arrays import Floats
from vfl.data.target import Target, objective_of
from vfl.events import Log
from vfl_datasets import cells
from vfl_datasets.categories import read_categories
from vfl_datasets.errors import DataError
from vfl_datasets.measures import read_numbers
from vfl_datasets.scale import Warn
from vfl_datasets.table import Table, fold

_CURE = "Mend or empty the cell."


def read_known_labels(table: Table, label: str | None, target: Target, log: Log) -> Floats:
    """NaN where a row has no label that training knew."""
    none = np.full(len(table), np.nan)
    if label is None:
        return none
    try:
        column = table.find(label, "`label`")
    except DataError:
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


def _loosely(label: str) -> str:
    """Another export may change the case, or write booleans for 1 and 0."""
    return {"true": "1", "false": "0"}.get(label, fold(label))


def _read_classes(table: Table, column: str, classes: list[str]) -> tuple[Floats, list[int]]:
    """Also the rows with another label."""
    has_none = any(name.lower() == "none" for name in classes)
    found = read_categories(table, column, none_is_a_name=has_none)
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
