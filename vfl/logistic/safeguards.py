"""Keeps a host from solving its gradients for the labels."""

from collections.abc import Sequence

import numpy as np

from vfl.errors import InputError
from vfl.logistic.features import CLIP, Feature, Matrix, fit_features
from vfl.party.context import Party
from vfl.party.rows import Positions, Rows

Batch = Positions | slice
LEAST_EXCEPTIONS = 10
LEAST_RATIO = 8
SAFE_RATIO = 32


def _exceptions(line: Matrix) -> int:
    """The rows that do not hold the most common value."""
    return len(line) - int(np.bincount(line + CLIP).max())


def host_features(party: Party, rows: Rows, batches: Sequence[Batch]) -> list[Feature]:
    """Drops nearly constant features, and refuses batches with too few rows for the rest."""
    accepted, dropped = party.job.accept_label_leakage, []

    def admit(feature: Feature, line: Matrix) -> bool:
        counts = (
            [_exceptions(line)] if accepted else [_exceptions(line[batch]) for batch in batches]
        )
        if any(counts) and all(count == 0 or count >= LEAST_EXCEPTIONS for count in counts):
            return True
        dropped.append(
            feature.column if feature.category is None else f"{feature.column}={feature.category}"
        )
        return False

    # The ratio is judged before the rule for each batch thins the features out.
    wide = (
        len(fit_features(rows, lambda _, line: _exceptions(line) >= LEAST_EXCEPTIONS))
        if len(batches) > 1
        else None
    )
    features = fit_features(rows, admit)
    _check_ratio(party, len(rows) // len(batches), len(features) if wide is None else wide)
    if dropped:
        shown = ", ".join(dropped[:12]) + f", and {len(dropped) - 12} more" * (len(dropped) > 12)
        party.emit(
            {"note": f"Dropped as nearly constant, since they would give labels away: {shown}"}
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
