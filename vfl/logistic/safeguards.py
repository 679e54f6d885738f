"""Keeps a host from solving its gradients for the labels."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from vfl.errors import InputError
from vfl.logistic.features import CLIP, Feature, Matrix, fit_features, require_few
from vfl.party.context import Party
from vfl.party.rows import Columns, Positions, Rows
from vfl_datasets.categories import Categories

Batch = Positions | slice
LEAST_EXCEPTIONS = 10
LEAST_RATIO = 8
SAFE_RATIO = 32


def _exceptions(line: Matrix) -> int:
    """The rows that do not hold the most common value."""
    return len(line) - int(np.bincount(line + CLIP).max())


def singles_out(line: Matrix, batches: Sequence[Batch]) -> bool:
    return any(0 < _exceptions(line[batch]) < LEAST_EXCEPTIONS for batch in batches)


def _safe(features: list[Feature], columns: Columns, batches: Sequence[Batch]) -> list[Feature]:
    kept: list[Feature] = []
    for name, group in groupby(features, lambda feature: feature.column):
        column, own = columns[name], []
        # The categories that are kept add up to all rows but the rest, so the rest must not be few.
        rest = np.ones(len(column), np.int16)
        for feature in group:
            if _exceptions(line := feature.encode(column)) and not singles_out(line, batches):
                own.append(feature)
                rest[line == line.max()] = 0
        while isinstance(column, Categories) and own and singles_out(rest, batches):
            own.remove(rarest := min(own, key=lambda feature: feature.mean))
            line = rarest.encode(column)
            rest[line == line.max()] = 1
        kept += own
    return kept


def _screen(columns: Columns, batch_of_row: Positions | None) -> list[list[Feature]]:
    """The features that vary, those that are safe as a whole, and those safe in every batch."""
    candidates = fit_features(columns)
    safe = _safe(candidates, columns, [slice(None)])
    if batch_of_row is None:
        return [candidates, safe, safe]
    order, ends = np.argsort(batch_of_row), np.cumsum(np.bincount(batch_of_row))
    return [candidates, safe, _safe(safe, columns, np.split(order, ends[:-1]))]


def host_features(party: Party, rows: Rows, batches: Sequence[Batch]) -> list[Feature]:
    """Drops nearly constant features, and refuses batches with too few rows for the rest."""
    batch_of_row = None
    if len(batches) > 1 and not party.job.accept_label_leakage:
        numbers = np.empty(len(rows), np.int64)
        for number, batch in enumerate(batches):
            numbers[batch] = number
        batch_of_row = party.engine.keep(numbers)
    candidates, safe, features = list[Feature](), list[Feature](), list[Feature]()
    for screened in rows.survey(_screen, batch_of_row):
        for found, more in zip((candidates, safe, features), screened, strict=True):
            found += more
        require_few(len(candidates))
    _check_ratio(party, len(rows) // len(batches), len(safe))
    kept = set(features)
    dropped = [
        each.column if each.category is None else f"{each.column}={each.category}"
        for each in candidates
        if each not in kept
    ]
    if dropped:
        shown = ", ".join(dropped[:12]) + f", and {len(dropped) - 12} more" * (len(dropped) > 12)
        party.emit(
            {"note": f"Dropped, since their few exceptional rows would give labels away: {shown}"}
        )
    return features


def _check_ratio(party: Party, rows: int, columns: int) -> None:
    ratio = f"A batch has {rows} rows for the {columns} columns of {party.name}"
    if rows < LEAST_RATIO * columns and not party.job.accept_label_leakage:
        raise InputError(
            f"{ratio}. Under {LEAST_RATIO} rows a column, it could solve its gradient for the "
            f"labels. "
            "Use a larger `params.batch_size`, more rows or fewer columns, or set "
            "`accept_label_leakage: true`.",
            public=True,
        )
    if rows < SAFE_RATIO * columns:
        party.flag(
            f"{ratio}. Under {SAFE_RATIO} rows a column, its gradients say much about the labels."
        )
