"""The approval rate against the bad rate, for approving the rows with the lowest scores."""

import numpy as np

from vfl.arrays import Floats
from vfl.job.schema import Scorecard
from vfl.model.scorecard import points_of
from vfl.objectives import sigmoid

_PERCENTS = (*range(10, 100, 10), 95, 100)


def _bads_among_the_best(labels: Floats, scores: Floats, rows: int) -> float:
    """Where equal scores straddle the cut, they count in proportion."""
    _, places, counts = np.unique(scores, return_inverse=True, return_counts=True)
    bads = np.bincount(places, labels)
    return float(np.interp(rows, np.append(0, counts.cumsum()), np.append(0, bads.cumsum())))


def cut_offs(
    labels: Floats, margins: Floats, alone: Floats, scale: Scorecard | None
) -> list[dict[str, float | None]]:
    """`alone` are the guest-only model's scores, which approve just as many rows."""
    table, ordered = [], np.sort(margins)
    places = [-(-len(labels) * percent // 100) - 1 for percent in _PERCENTS]
    for cut in np.unique(ordered[places]).tolist():
        approved = labels[margins <= cut]
        bads = float(approved.sum())
        table.append(
            {
                "score": float(sigmoid(np.array(cut))),
                "points": None if scale is None else points_of(scale, cut),
                "approval_rate": len(approved) / len(labels),
                "bad_rate": bads / len(approved),
                "guest_only_bad_rate": _bads_among_the_best(labels, alone, len(approved))
                / len(approved),
                "bads_declined": 1 - bads / labels.sum() if labels.any() else None,
            }
        )
    return table
