"""Whether an offset is on the margin's scale, or was given on the score's by mistake."""

import math
import re

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Rows
from vfl.errors import InputError
from vfl.metrics import mean, or_ones
from vfl.objectives import Objective

# A year of cover, if it is a leap year.
_WHOLE = 366 / 365
# By so many standard errors, the labels must side with the other reading. Shares of a whole are
# hardly ever logarithms, so for those it is enough that the labels do not speak against it.
_SURE, _SURE_FOR_SHARES = 2, -1
# Nor need they be sure if the column is called what it should be the logarithm of.
_EXPOSURE, _LOGARITHM = r"expos|year|month|days|cover|duration|tenure", r"log|ln"


def _losses(objective: Objective, labels: Floats, weights: Floats, offsets: Floats) -> Floats:
    """Of each row, with the best constant added."""
    margins = offsets + objective.base_margins(labels, weights, offsets)
    margins = margins + objective.best_shift(margins, labels, weights)
    return objective.row_losses(margins, labels)


def _lead(gains: Floats, weights: Floats) -> float:
    """Vuong's statistic: the mean of the rows' gains, in standard errors."""
    spread = weights * (gains - mean(gains, weights))
    return float(weights @ gains) / max(math.sqrt(spread @ spread), 1e-300)


def _lead_to_refuse(given: Floats, name: str) -> float:
    if given.min() > 0 and given.max() <= _WHOLE:
        return _SURE_FOR_SHARES
    return 0 if re.search(_EXPOSURE, name) and not re.search(_LOGARITHM, name) else _SURE


def require_logarithms(rows: Rows, objective: Objective, column: str | None) -> None:
    """Logarithms may all be above 0 too, so the labels decide."""
    given, labels = rows.offsets, rows.labels
    if not objective.has_log_margins or given.min() < 0 or not np.ptp(given):
        return
    weights, least = or_ones(rows.weights, len(rows)), given.mean() / 1000
    # Such labels tell nothing, and are refused for that.
    if not weights @ labels:
        return
    readings = {"the logarithm of the exposure, ln(x)": np.log(np.maximum(given, least))}
    if objective.has_odds and given.max() < 1:
        odds = objective.margins_of(np.maximum(given[:, 0], least))
        readings["the logarithm of the odds, ln(p / (1 - p))"] = odds
    as_given = _losses(objective, labels, weights, given)
    gains = {
        name: as_given - _losses(objective, labels, weights, offsets)
        for name, offsets in readings.items()
    }
    best = max(gains, key=lambda name: weights @ gains[name])
    if _lead(gains[best], weights) > _lead_to_refuse(given, (column or "").lower()):
        raise InputError(
            f"The `offset` {column!r} runs from {given.min():.3g} to {given.max():.3g}, and does "
            f"not fit the labels as a logarithm. Give {best}. If it is one already, subtract a "
            "constant so that some values are below 0, here and in all rows to score."
        )
