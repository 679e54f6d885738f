"""Keeps a party from solving its gradients for what single rows of the others hold.

A gradient is one linear equation in a batch's residuals for each feature. With `cv` each fold
counts as a batch, and batches stay the same in every epoch, since two sums could be subtracted.

- A host could solve for the labels with under `LEAST_RATIO` customers in a batch for each feature,
  or where a class is so rare that compressed sensing finds it. Such a job needs
  `accept_label_leakage`, and under `SAFE_RATIO` the guest is warned.
- A nearly constant feature gives away the labels of its exceptional customers. So a host drops one
  with under `LEAST_EXCEPTIONS` of those in a batch, and one that other features explain in all but
  so few. That search is by blocks of features and from the rows of high leverage, and is no proof.
- In HeteroLR the guest's gradient holds the hosts' scores. Under the same ratio, or if its features
  single out many customers, the hosts must consent. Its two further sums count as features.

A far value or a very heavy weight still dominates a host's gradient, and can show that row's label.
Only capping it prevents that, at the cost of its fit. And from its first gradient, a host can rank
the labels about as well as a model trained on its own columns.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Positions
from vfl.data.headcount import Headcount
from vfl.data.rows import Columns, Fold, Rows, Split
from vfl.errors import InputError, listing
from vfl.exposure.total import FEWEST_CUSTOMERS
from vfl.linear.batches import Batch, make_batches
from vfl.linear.combinations import count_singled_out, telling_features
from vfl.linear.features import EXACT, Feature, Precision, fit_features, require_few
from vfl.linear.matrix import FeatureMatrix
from vfl.linear.params import LinearParams
from vfl.objectives import Objective
from vfl.role.consent import require_column_consent
from vfl.role.context import Site
from vfl_datasets.categories import Categories
from vfl_datasets.errors import quote

LEAST_EXCEPTIONS = 10
LEAST_RATIO = 8
SAFE_RATIO = 32
# If few customers are exceptions, the most common value is that of most of the first so many.
_FIRST_CUSTOMERS = 21
# The rows and the customers of each batch.
_Batches: TypeAlias = Sequence[tuple[Batch, Headcount]]


def _count_exceptions(values: NDArray[Any], customers: Headcount) -> int:
    """If they are few, the customers with another than the usual value. Otherwise no fewer."""
    distinct, counts = np.unique(values[customers.firsts][:_FIRST_CUSTOMERS], return_counts=True)
    return customers.among(values != distinct[counts.argmax()])


def singles_out(values: NDArray[Any], batches: _Batches) -> bool:
    return any(0 < _count_exceptions(values[at], own) < LEAST_EXCEPTIONS for at, own in batches)


def _safe(
    features: list[Feature], columns: Columns, batches: _Batches, precision: Precision
) -> list[Feature]:
    kept: list[Feature] = []
    for name, group in groupby(features, lambda feature: feature.column):
        column, own = columns[name], []
        # The categories that are kept add up to all rows but the rest, so the rest must not be few.
        rest = np.ones(len(column), np.int16)
        for feature in group:
            values = feature.encode(column, precision) if precision.clip else feature.values(column)
            if (values != values[0]).any() and not singles_out(values, batches):
                own.append(feature)
                rest[values == values.max()] = 0
        while isinstance(column, Categories) and own and singles_out(rest, batches):
            rarest = min(own, key=lambda feature: feature.mean)
            own.remove(rarest)
            rest[rarest.values(column) == 1] = 1
        kept += own
    return kept


def _rows_by_number(numbers: Positions) -> list[Batch]:
    order, ends = np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))
    return list(np.split(order, ends[:-1]))


def _screen(
    columns: Columns, batch_of_row: Positions | None, customers: Headcount, precision: Precision
) -> list[list[Feature]]:
    """The features that vary, those that are safe as a whole, and those safe in every batch."""
    candidates = fit_features(columns)
    safe = _safe(candidates, columns, [(slice(None), customers)], precision)
    if batch_of_row is None:
        return [candidates, safe, safe]
    batches = [(at, customers.take(at)) for at in _rows_by_number(batch_of_row)]
    return [candidates, safe, _safe(safe, columns, batches, precision)]


def _customers_of(rows: Rows) -> Headcount:
    """A run goes on with the features that it began with."""
    return Headcount(len(rows)) if rows.began_by_rows else rows.headcount


def _drop_combinations(
    matrix: FeatureMatrix, customers: Headcount, by_batch: bool, precision: Precision
) -> None:
    """A run that has clipped features has had its gradients, and goes on with all its weights."""
    for at in range(0 if precision.clip else len(matrix.batches) if by_batch else 1):
        x = matrix.batches[at] if by_batch else matrix.whole
        own = customers.take(matrix.rows_of_batches[at] if by_batch else matrix.order)
        matrix.drop(telling_features(x, own, matrix.width, LEAST_EXCEPTIONS))


def rows_of_a_sum(split: Split, batches: int) -> int:
    """The fewest customers in a gradient. Those of two models differ by the sum over a fold.

    A customer's rows count as one, since they are alike at a host, and may have one label.
    """
    rows = split.train.count_customers() // batches
    if split.fold is None:
        return rows
    return min(rows, split.fold.rows.count_customers() // split.fold.count)


def _safe_in_every_fold(
    site: Site, fold: Fold, precision: Precision
) -> set[tuple[str, str | None]]:
    customers, numbers = _customers_of(fold.rows), site.engine.keep(fold.numbers)
    screened = fold.rows.survey(_screen, numbers, customers.for_tasks(site.engine), precision)
    features = [each for _, _, safe in screened for each in safe]
    matrix = FeatureMatrix(fold.rows, features, _rows_by_number(fold.numbers), precision)
    _drop_combinations(matrix, customers, True, precision)
    return {(each.column, each.category) for each in matrix.features}


def host_matrix(
    site: Site, split: Split, batches: list[Batch], precision: Precision
) -> tuple[FeatureMatrix, int]:
    """Drops the features that single out rows, and refuses batches with too few rows for the rest.

    It also returns how many it has dropped.
    """
    rows, customers, batch_of_row = split.train, _customers_of(split.train), None
    if len(batches) > 1 and not site.job.accept_label_leakage:
        numbers = np.empty(len(rows), np.int64)
        for number, batch in enumerate(batches):
            numbers[batch] = number
        batch_of_row = site.engine.keep(numbers)
    candidates, safe, features = list[Feature](), list[Feature](), list[Feature]()
    for screened in rows.survey(_screen, batch_of_row, customers.for_tasks(site.engine), precision):
        for found, more in zip((candidates, safe, features), screened, strict=True):
            found += more
        require_few(len(candidates))
    _check_ratio(site, rows_of_a_sum(split, len(batches)), rows.headcount.noun, len(safe))
    if split.fold is not None and not site.job.accept_label_leakage:
        allowed = _safe_in_every_fold(site, split.fold, precision)
        features = [each for each in features if (each.column, each.category) in allowed]
    matrix = FeatureMatrix(rows, features, batches, precision)
    _drop_combinations(matrix, customers, batch_of_row is not None, precision)
    kept = set(matrix.features)
    dropped = [
        each.column if each.category is None else f"{each.column}={each.category or '(missing)'}"
        for each in candidates
        if each not in kept
    ]
    if dropped:
        site.log.note(
            "Dropped, since their few exceptional rows would give labels away: "
            + listing(dropped, 12)
        )
    return matrix, len(dropped)


def check(site: Site, split: Split, objective: Objective | None) -> None:
    """What a party can tell without the others."""
    batches = make_batches(site, len(split.train))
    if objective is not None:
        check_rare_labels(site, objective, split, batches, columns=0)
        return
    columns = host_matrix(site, split, batches, EXACT)[0].width
    if has_few_rows(rows := rows_of_a_sum(split, len(batches)), columns):
        warn_of_few_rows(site, site.name, rows, split.train.headcount.noun)


def _sum_and_cure(site: Site) -> tuple[str, str]:
    if site.job.cv and site.params(LinearParams).batch_size is None:
        return "A fold", "a lower `cv`"
    return "A batch", "a larger `params.batch_size`"


def _check_ratio(site: Site, rows: int, noun: str, columns: int) -> None:
    what, cure = _sum_and_cure(site)
    ratio = f"{what} has {rows} {noun} for the {columns} columns of {site.name}"
    if rows < LEAST_RATIO * columns and not site.job.accept_label_leakage:
        raise InputError(
            f"{ratio}. Under {LEAST_RATIO} {noun} a column, it could solve its gradient for the "
            f"labels. Use {cure}, more {noun} or fewer columns, or set "
            "`accept_label_leakage: true`.",
            public=True,
        )


def has_few_rows(batch_rows: int, columns: int) -> bool:
    """Whether a host's gradients say much about the labels, though it may train."""
    return batch_rows < SAFE_RATIO * columns


def warn_of_few_rows(site: Site, host: str, batch_rows: int, noun: str) -> None:
    what, cure = _sum_and_cure(site)
    site.log.flag(
        f"{what} has only {batch_rows} {noun} for the columns of {host}. Under {SAFE_RATIO} "
        f"{noun} a column, its gradients say much about the labels. Use {cure}, more "
        f"{noun}, or fewer of its columns."
    )


def _rare_groups(
    objective: Objective, rows: Rows, customers: Headcount
) -> Iterator[tuple[str, int]]:
    """The customers that stand out in the first residuals. Rows without weight do not."""
    labels, counts = rows.labels, rows.weights is None or rows.weights > 0
    distinct, rows_of_each = np.unique(labels[customers.firsts], return_counts=True)
    groups = {"a label other than the usual one": labels != distinct[rows_of_each.argmax()]}
    if objective.classes:
        groups = {
            f"the label {quote(name)}": labels == at for at, name in enumerate(objective.classes)
        }
    for what, is_in in groups.items():
        yield what, customers.among(is_in & counts)


def check_rare_labels(
    site: Site, objective: Objective, split: Split, batches: Sequence[Batch], columns: int
) -> None:
    """A host's first gradient is the sum of a class's rows, and a sum of few can be solved.

    By compressed sensing, it finds k of n customers once it has about k·ln(n/k) `columns`.
    """
    sums = [split.train if isinstance(at, slice) else split.train.take(at) for at in batches]
    where = "training rows" if len(sums) == 1 else "rows of a batch"
    counted = (split.train.headcount.take(at) for at in batches)
    places = [(where, rows, own) for rows, own in zip(sums, counted, strict=True)]
    if split.fold is not None:
        places.append(("rows of a fold", split.validation, split.validation.headcount))
    for where, rows, customers in places:
        total = customers.total
        for what, count in _rare_groups(objective, rows, customers):
            is_sparse = 0 < 2 * count <= total and count * math.log(total / count) <= columns
            if 0 < count < LEAST_EXCEPTIONS or is_sparse:
                whose = " customers among the" if rows.repeats_subjects else " of the"
                text = (
                    f"Only {count}{whose} {len(rows):,} {where} have {what}, so a host could find "
                    "them from its gradient. Bring more such rows, merge rare classes"
                )
                text += ", have the hosts drop columns" if count >= LEAST_EXCEPTIONS else ""
                text += "" if where == "training rows" else f", use {_sum_and_cure(site)[1]}"
                if not site.job.accept_label_leakage:
                    raise InputError(f"{text}, or set `accept_label_leakage: true`.")
                site.log.flag(f"{text}, or train trees.")
                return


def singles_out_many(matrix: FeatureMatrix, customers: Headcount) -> bool:
    """Whether the guest's gradient has the hosts' scores of enough customers to learn from."""
    width = len(matrix.features)
    if width * len(matrix.batches) < FEWEST_CUSTOMERS:
        return False
    batches = zip(matrix.batches, matrix.rows_of_batches, strict=True)
    found = (count_singled_out(x, customers.take(rows), width) for x, rows in batches)
    return sum(found) >= FEWEST_CUSTOMERS


def shows_scores(batch_rows: int, guest_columns: int) -> bool:
    """Whether a guest that never sees a host's scores might solve its own gradient for them."""
    return batch_rows < LEAST_RATIO * guest_columns


def _count_varying(columns: Columns) -> int:
    return len({each.column for each in fit_features(columns)})


def shows_scores_whatever_matches(site: Site, train: Rows) -> bool:
    """At the guest, before alignment. It takes the most rows that a sum can have.

    Each column that varies makes at least one feature, and the guest opens two further sums.
    """
    rows = train.count_customers() // (site.job.cv or 1)
    if (size := site.params(LinearParams).batch_size) is not None:
        # Fewer rows can make a larger batch, up to the size at which it is cut in two.
        rows = min(rows, 2 * size - 1)
    if not shows_scores(rows, len(train.kinds) + 2):
        return False
    return shows_scores(rows, sum(train.survey(_count_varying)) + 2)


def require_consent_to_show_scores(site: Site) -> None:
    """At a host."""
    what, cure = _sum_and_cure(site)
    require_column_consent(
        site.job,
        site.name,
        f"{site.job.protocol} with under {LEAST_RATIO} rows in {what.lower()} for each column of "
        f"{site.job.guest}",
        f"Use {cure}, more rows, or fewer columns of {site.job.guest}, or train",
    )


def require_consent_to_single_out(site: Site) -> None:
    """At a host."""
    require_column_consent(
        site.job,
        site.name,
        f"{site.job.protocol} with features of {site.job.guest} that single out "
        f"{FEWEST_CUSTOMERS} or more customers",
        "Merge its rarest categories, drop such columns, or train",
    )


def admit_shown_scores(site: Site, batch_rows: int, noun: str) -> None:
    """At a host, which refuses unless it has consented, and is then warned."""
    require_consent_to_show_scores(site)
    what, cure = _sum_and_cure(site)
    site.log.flag(
        f"{what} has only {batch_rows} {noun} for the columns of {site.job.guest}. Under "
        f"{LEAST_RATIO} {noun} a column, it may solve its gradient for the scores of {site.name} "
        f"in every round. Use {cure}, more {noun}, or fewer of its columns."
    )
