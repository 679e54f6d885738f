"""How well a host with no labels at all could rank the guest's rows by label."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats
from vfl.data.headcount import Headcount
from vfl.data.rows import Rows
from vfl.exposure.evidence import MIN_ROWS_TO_ATTACK
from vfl.objectives import Objective

_MIN_CLASS_CUSTOMERS = 20
# So many rows settle the components, which then rank all rows.
_ROWS_FOR_COMPONENTS = 5000
_CLUSTERING_STEPS = 8
_POWER_STEPS = 9
_SPARE_DIRECTIONS = 10


def ranks(values: NDArray[Any]) -> Floats:
    """From 1, with equal values sharing the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[places])


def best_ranking(
    objective: Objective, rows: Rows, rankings: Iterable[NDArray[Any]]
) -> float | None:
    """The figure of the best of them, with either sign, or None if the customers are too few.

    It is the AUC of the class that is most exposed, or for numbers the rank correlation.
    """
    labels, customers = rows.labels, rows.headcount
    if customers.total < MIN_ROWS_TO_ATTACK:
        return None
    if objective.classes:
        return _best_auc(labels.astype(np.intp), customers, rankings)
    if np.ptp(labels) == 0:
        return None
    truth = ranks(labels)
    varying = (each for each in rankings if np.ptp(each) > 0)
    return max((abs(float(np.corrcoef(truth, ranks(each))[0, 1])) for each in varying), default=0)


def _best_auc(
    classes: NDArray[np.intp], customers: Headcount, rankings: Iterable[NDArray[Any]]
) -> float | None:
    inside = np.bincount(classes)
    outside = len(classes) - inside
    smaller = np.minimum(inside, outside)
    if customers.numbers is not None:
        for at in range(len(inside)):
            smaller[at] = min(customers.among(classes == at), customers.among(classes != at))
    enough = smaller >= _MIN_CLASS_CUSTOMERS
    if not enough.any():
        return None
    best = 0.5
    for ranking in rankings:
        # Mann and Whitney's count of the pairs that are in the right order.
        right = np.bincount(classes, ranks(ranking)) - inside * (inside + 1) / 2
        auc = right[enough] / (inside * outside)[enough]
        best = max(best, float(auc.max()), float(1 - auc.min()))
    return best


def rankings_from_scores(scores: Floats) -> Iterator[Floats]:
    """Of the shape (rows, scores). They are each score, and the running sums from the first."""
    yield from scores.T
    yield from scores.cumsum(axis=1).T[1:]


def rankings_from_row_sets(sets: Bits, groups: list[Bits], classes: int) -> Iterator[Floats]:
    """`sets` has the shape (sets, rows). Each of `groups` picks some of the sets to attack.

    Rows that keep sharing nodes tend to share a label. So the rankings are the leading principal
    components of each group, a count of the sets that a row is in, and a clustering of the rows on
    the last group's components, in the manner of ID2Graph (Takahashi et al., 2023).
    """
    some = sets[:, :: -(-sets.shape[1] // _ROWS_FOR_COMPONENTS)].astype(np.float32)
    some -= some.mean(axis=1, keepdims=True)
    covariance = some @ some.T
    deviations = np.sqrt(np.maximum(np.diag(covariance), 1))
    count = min(12, max(3, classes + 1))

    # Each ranking is a weighted sum of the sets.
    weights = []
    for group in groups:
        weights.append(group[None].astype(np.float32))
        # Small sets count as much as large ones, and then as they are.
        for scale in (1 / deviations[group], np.ones(group.sum(), np.float32)):
            scaled = covariance[np.ix_(group, group)] * scale * scale[:, None]
            components = leading_components(scaled, count)
            weights.append(np.zeros((len(components), len(sets)), np.float32))
            weights[-1][:, group] = components * scale
    stacked, blocks = np.concatenate(weights), np.array_split(sets, 40, axis=1)
    # In blocks, so that the sets never exist as floats all at once.
    rankings = np.concatenate([stacked @ block.astype(np.float32) for block in blocks], axis=1)
    yield from rankings
    yield from _nearness_to_clusters(rankings[-len(weights[-1]) :].T, max(2, classes))


def leading_components(covariance: NDArray[Any], count: int) -> NDArray[Any]:
    """Its eigenvectors as rows, the largest first, by subspace iteration.

    Importing scikit-learn for this would take several times as long as the whole attack.
    """
    shape = len(covariance), count + _SPARE_DIRECTIONS
    basis = np.random.default_rng(0).normal(size=shape).astype(covariance.dtype)
    for _ in range(_POWER_STEPS):
        basis, _ = np.linalg.qr(covariance @ basis)
    _, ascending = np.linalg.eigh(basis.T @ covariance @ basis)
    return np.asarray((basis @ ascending[:, ::-1][:, :count]).T)


def _nearness_to_clusters(points: NDArray[Any], clusters: int) -> Floats:
    """By k-means. For each cluster, how much nearer a row is to it than to the mean of all."""
    points = points - points.mean(axis=0)
    cluster = np.argsort(np.argsort(points[:, 0])) * clusters // len(points)
    for _ in range(_CLUSTERING_STEPS):
        members = (cluster == np.arange(clusters)[:, None]).astype(points.dtype)
        centres = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
        nearness = 2 * centres @ points.T - np.sum(centres**2, axis=1, keepdims=True)
        cluster = nearness.argmax(axis=0)
    return np.asarray(nearness)
