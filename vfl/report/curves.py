"""The points that the report plots, and the approval rate against the bad rate."""

import numpy as np

from vfl.arrays import Floats
from vfl.job.schema import Scorecard
from vfl.metrics import roc
from vfl.model.scorecard import points_of
from vfl.objectives import Objective, sigmoid
from vfl.results import Curves, CutOff, Deciles, Roc

_PERCENTS = (*range(10, 100, 10), 95, 100)


def curves(objective: Objective, labels: Floats, scores: Floats) -> Curves:
    observed, predicted = objective.calibration(labels, scores)
    groups = np.array_split(np.argsort(predicted, kind="stable"), min(10, len(predicted)))
    deciles = Deciles(
        predicted=[float(predicted[group].mean()) for group in groups],
        observed=[float(observed[group].mean()) for group in groups],
    )
    has_roc = objective.has_odds and 0 < labels.mean() < 1
    return Curves(roc=_roc(labels, scores) if has_roc else None, deciles=deciles)


def _roc(labels: Floats, scores: Floats) -> Roc:
    """About 200 points, and the one where the curves are widest apart."""
    false, true, thresholds = curve = roc(labels == 1, scores)
    widest = curve.gaps.argmax()
    kept = np.unique([*np.linspace(0, len(true) - 1, 200).astype(int), widest])
    return Roc(
        false=false[kept].tolist(),
        true=true[kept].tolist(),
        threshold=np.minimum(thresholds[kept], 1).tolist(),
    )


def _bads_among_the_best(labels: Floats, scores: Floats, rows: int) -> float:
    """Where equal scores straddle the cut, they count in proportion."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    bads = np.bincount(places, labels)
    return float(np.interp(rows, np.append(0, counts.cumsum()), np.append(0, bads.cumsum())))


def cut_offs(
    labels: Floats, margins: Floats, alone: Floats, scale: Scorecard | None
) -> list[CutOff]:
    """For approving the lowest scores. `alone` are the guest-only model's scores.

    That model approves just as many rows.
    """
    table, ordered = [], np.sort(margins)
    places = [-(-len(labels) * percent // 100) - 1 for percent in _PERCENTS]
    for cut in np.unique(ordered[places]).tolist():
        approved = labels[margins <= cut]
        bads = float(approved.sum())
        table.append(
            CutOff(
                score=float(sigmoid(np.array(cut))),
                points=None if scale is None else points_of(scale, cut),
                approval_rate=len(approved) / len(labels),
                bad_rate=bads / len(approved),
                guest_only_bad_rate=_bads_among_the_best(labels, alone, len(approved))
                / len(approved),
                bads_declined=1 - bads / labels.sum() if labels.any() else None,
            )
        )
    return table
