"""Keeps a party from solving its gradients for what single rows of the others hold."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from vfl.arrays import Positions
from vfl.data.rows import Columns, Fold, Split
from vfl.errors import InputError, listing
from vfl.linear.batches import Batch
from vfl.linear.features import CLIP, Feature, Matrix, fit_features, require_few
from vfl.linear.params import LinearParams
from vfl.objectives import Objective
from vfl.role.context import Site
from vfl_datasets.categories import Categories

LEAST_EXCEPTIONS = 10
LEAST_RATIO = 8
SAFE_RATIO = 32


def _exceptions(values: Matrix) -> int:
    """The rows that do not hold the most common value."""
    return len(values) - int(np.bincount(values + CLIP).max())


def singles_out(values: Matrix, batches: Sequence[Batch]) -> bool:
    return any(0 < _exceptions(values[batch]) < LEAST_EXCEPTIONS for batch in batches)


def _safe(features: list[Feature], columns: Columns, batches: Sequence[Batch]) -> list[Feature]:
    kept: list[Feature] = []
    for name, group in groupby(features, lambda feature: feature.column):
        column, own = columns[name], []
        # The categories that are kept add up to all rows but the rest, so the rest must not be few.
        rest = np.ones(len(column), np.int16)
        for feature in group:
            values = feature.encode(column)
            if _exceptions(values) and not singles_out(values, batches):
                own.append(feature)
                rest[values == values.max()] = 0
        while isinstance(column, Categories) and own and singles_out(rest, batches):
            rarest = min(own, key=lambda feature: feature.mean)
            own.remove(rarest)
            values = rarest.encode(column)
            rest[values == values.max()] = 1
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


def rows_of_a_sum(split: Split, batches: int) -> int:
    """The fewest that a gradient sums over. Those of two models differ by the sum over a fold.

    A customer's rows count as one, since they are alike at a host, and may have one label.
    """
    rows = split.train.count_customers() // batches
    if split.fold is None:
        return rows
    return min(rows, split.fold.rows.count_customers() // split.fold.count)


def _safe_in_every_fold(site: Site, fold: Fold) -> set[tuple[str, str | None]]:
    screened = fold.rows.survey(_screen, site.engine.keep(fold.numbers))
    return {(each.column, each.category) for _, _, safe in screened for each in safe}


def host_features(site: Site, split: Split, batches: Sequence[Batch]) -> list[Feature]:
    """Drops nearly constant features, and refuses batches with too few rows for the rest."""
    rows, batch_of_row = split.train, None
    if len(batches) > 1 and not site.job.accept_label_leakage:
        numbers = np.empty(len(rows), np.int64)
        for number, batch in enumerate(batches):
            numbers[batch] = number
        batch_of_row = site.engine.keep(numbers)
    candidates, safe, features = list[Feature](), list[Feature](), list[Feature]()
    for screened in rows.survey(_screen, batch_of_row):
        for found, more in zip((candidates, safe, features), screened, strict=True):
            found += more
        require_few(len(candidates))
    _check_ratio(site, rows_of_a_sum(split, len(batches)), len(safe))
    if split.fold is not None and not site.job.accept_label_leakage:
        allowed = _safe_in_every_fold(site, split.fold)
        features = [each for each in features if (each.column, each.category) in allowed]
    kept = set(features)
    dropped = [
        each.column if each.category is None else f"{each.column}={each.category}"
        for each in candidates
        if each not in kept
    ]
    if dropped:
        site.log.note(
            "Dropped, since their few exceptional rows would give labels away: "
            + listing(dropped, 12)
        )
    return features


def _sum_and_cure(site: Site) -> tuple[str, str]:
    if site.job.cv and site.params(LinearParams).batch_size is None:
        return "A fold", "a lower `cv`"
    return "A batch", "a larger `params.batch_size`"


def _check_ratio(site: Site, rows: int, columns: int) -> None:
    what, cure = _sum_and_cure(site)
    ratio = f"{what} has {rows} rows for the {columns} columns of {site.name}"
    if rows < LEAST_RATIO * columns and not site.job.accept_label_leakage:
        raise InputError(
            f"{ratio}. Under {LEAST_RATIO} rows a column, it could solve its gradient for the "
            f"labels. Use {cure}, more rows or fewer columns, or set "
            "`accept_label_leakage: true`.",
            public=True,
        )


def has_few_rows(batch_rows: int, columns: int) -> bool:
    """Whether a host's gradients say much about the labels, though it may train."""
    return batch_rows < SAFE_RATIO * columns


def warn_of_few_rows(site: Site, host: str, batch_rows: int) -> None:
    what, cure = _sum_and_cure(site)
    site.log.flag(
        f"{what} has only {batch_rows} rows for the columns of {host}. Under {SAFE_RATIO} rows a "
        f"column, its gradients say much about the labels. Use {cure}, more "
        "rows, or fewer of its columns."
    )


def warn_of_rare_labels(site: Site, objective: Objective, split: Split) -> None:
    """The first gradient for a class is the sum of its rows, and a sum of few can be solved."""
    labels = (split.train if split.fold is None else split.validation).labels
    if objective.takes_counts:
        rarest = int(np.count_nonzero(labels))
    elif objective.outputs > 1:
        rarest = int(np.bincount(labels.astype(np.intp), minlength=objective.outputs).min())
    else:
        return
    if rarest < LEAST_EXCEPTIONS:
        what = "a count above 0" if objective.takes_counts else "the rarest class"
        rows = "training rows" if split.fold is None else "rows of a fold"
        site.log.flag(
            f"Under {LEAST_EXCEPTIONS} {rows} have {what}, so a host could find them from "
            "its gradient. Bring more such rows, or merge rare classes."
        )


def shows_scores(batch_rows: int, guest_columns: int) -> bool:
    """Whether a guest that never sees a host's scores might solve its own gradient for them."""
    return batch_rows < LEAST_RATIO * guest_columns


def warn_of_shown_scores(site: Site, batch_rows: int) -> None:
    what, cure = _sum_and_cure(site)
    site.log.flag(
        f"{what} has only {batch_rows} rows for the columns of {site.job.guest}. Under "
        f"{LEAST_RATIO} rows a column, it may solve its gradient for the scores of {site.name} in "
        f"every round. Use {cure}, more rows, or fewer of its columns."
    )
