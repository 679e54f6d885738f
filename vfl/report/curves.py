"""The points that the report plots, and the approval rate against the bad rate."""

import numpy as np

from vfl.arrays import Floats
from vfl.job.schema import Scorecard
from vfl.metrics import roc
from vfl.model.scorecard import points_of
from vfl.objectives import Objective, sigmoid
from vfl.results import Curves, CutOff, Deciles, Roc

_PERCENTS = (*range(10, 100, 10), 95, 100)


def curves(objective: Objective, labels: Floats, scores: Floats, weights: Floats) -> Curves:
    """Here and below, every row has weight."""
    observed, predicted = objective.calibration(labels, scores)
    total, groups = weights.sum(), min(10, len(predicted))
    edges = np.linspace(0, total, groups + 1)
    means = (
        np.diff(_sums_of_the_lowest(each, predicted, weights, edges)) * groups / total
        for each in (predicted, observed)
    )
    deciles = Deciles(predicted=next(means).tolist(), observed=next(means).tolist())
    has_roc = objective.has_odds and 0 < labels.mean() < 1
    return Curves(roc=_roc(labels, scores, weights) if has_roc else None, deciles=deciles)


def _sums_of_the_lowest(values: Floats, scores: Floats, weights: Floats, cuts: Floats) -> Floats:
    """Over the rows of the lowest scores that weigh as much as each cut.

    Where equal scores straddle a cut, they count in proportion.
    """
    _, places = np.unique(scores, return_inverse=True)
    passed, sums = (
        np.append(0, np.bincount(places, each).cumsum()) for each in (weights, weights * values)
    )
    return np.asarray(np.interp(cuts, passed, sums))


def _roc(labels: Floats, scores: Floats, weights: Floats) -> Roc:
    """About 200 points, and the one where the curves are widest apart."""
    false, true, thresholds = curve = roc(labels == 1, scores, weights)
    widest = curve.gaps.argmax()
    kept = np.unique([*np.linspace(0, len(true) - 1, 200).astype(int), widest])
    return Roc(
        false=false[kept].tolist(),
        true=true[kept].tolist(),
        threshold=np.minimum(thresholds[kept], 1).tolist(),
    )


def cut_offs(
    labels: Floats, margins: Floats, alone: Floats, weights: Floats, scale: Scorecard | None
) -> list[CutOff]:
    """For approving the lowest scores. `alone` are the guest-only model's scores.

    That model approves just as much weight.
    """
    cuts, places = np.unique(margins, return_inverse=True)
    approved, bads = (np.bincount(places, each).cumsum() for each in (weights, weights * labels))
    kept = np.unique((100 * approved).searchsorted(approved[-1] * np.array(_PERCENTS)))
    own_bads = _sums_of_the_lowest(labels, alone, weights, approved[kept])
    return [
        CutOff(
            score=float(sigmoid(cuts[at])),
            points=None if scale is None else points_of(scale, float(cuts[at])),
            approval_rate=approved[at] / approved[-1],
            bad_rate=bads[at] / approved[at],
            guest_only_bad_rate=own / approved[at],
            bads_declined=1 - bads[at] / bads[-1] if labels.any() else None,
        )
        for at, own in zip(kept, own_bads, strict=True)
    ]
