"""Keeps a host from solving its gradients for the labels."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from vfl.errors import InputError
from vfl.logistic.features import CLIP, Feature, Matrix, fit_features
from vfl.party.context import Party
from vfl.party.rows import Positions, Rows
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


def _safe(features: list[Feature], rows: Rows, batches: Sequence[Batch]) -> list[Feature]:
    kept: list[Feature] = []
    for name, group in groupby(features, lambda feature: feature.column):
        column = rows.column(name)
        lines = {
            each: line
            for each in group
            if _exceptions(line := each.encode(column)) and not singles_out(line, batches)
        }
        if isinstance(column, Categories):
            # The categories that are kept add up to all rows but the rest, so the rest must not be
            # few.
            rest = np.ones(len(rows), np.int16)
            for line in lines.values():
                rest[line == line.max()] = 0
            while lines and singles_out(rest, batches):
                line = lines.pop(min(lines, key=lambda feature: feature.mean))
                rest[line == line.max()] = 1
        kept += lines
    return kept


def host_features(party: Party, rows: Rows, batches: Sequence[Batch]) -> list[Feature]:
    """Drops nearly constant features, and refuses batches with too few rows for the rest."""
    candidates = fit_features(rows)
    features = _safe(candidates, rows, [slice(None)])
    _check_ratio(party, len(rows) // len(batches), len(features))
    if len(batches) > 1 and not party.job.accept_label_leakage:
        features = _safe(features, rows, batches)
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
