"""The model that a column's gain is measured against: a scorecard on the guest's own bins.

With that model's gradients g and h, summed to G and H in each bin, one Newton step on a further
column takes ½·Σ G²/H off the loss. Noise gets a known share of that too, which is subtracted.

That step holds the model still. If the column correlates by r with one in the model, a refit makes
way for it, and its trend over the bins takes 1/(1 − r²) times as much off (Frisch and Waugh).
"""

import numpy as np

from vfl.arrays import Floats
from vfl.data.rows import Rows
from vfl.metrics import or_ones
from vfl.objectives import Objective
from vfl.role.digits import Rounding
from vfl.screening.bins import Codes

_MOST_PASSES = 10
# A pass that takes less than this share of the first loss off is the last.
_TOLERANCE = 1e-4
# Past this, a sketch's error would decide what a refit is thought to bring.
_LARGEST_OVERLAP = 0.975


def _by_bin(codes: Codes, values: Floats) -> Floats:
    """Of the shape (bins, outputs)."""
    return np.stack([np.bincount(codes, each) for each in values.T], axis=1)


class Baseline:
    def __init__(self, objective: Objective, rows: Rows, columns: list[Codes]) -> None:
        self._objective, self._labels = objective, rows.labels
        weights = or_ones(rows.weights, len(rows))
        # The usual row counts as one, however heavy a few others are.
        self._weights = weights / np.median(weights[weights > 0])
        self._margins = objective.base_margins(rows.labels, weights, rows.offsets) + rows.offsets
        self._first_loss = max(self._loss(), 1e-300)
        self._take_gradients()
        # The places of the columns that are in the model.
        self.joined = self._fit(columns)
        # The share of a constant's loss that the model has taken off.
        self.explained = max(0.0, 1 - self._loss() / self._first_loss)

        rounding = Rounding(objective, rows, self._weights, ridge=1)
        g, h = objective.gradients(self._margins, self._labels)
        # For each output.
        self.gradients = [
            rounding.gradients(*each, self._weights) for each in zip(g.T, h.T, strict=True)
        ]

    def _loss(self) -> float:
        return float(self._weights @ self._objective.row_losses(self._margins, self._labels))

    def _take_gradients(self) -> None:
        g, h = self._objective.gradients(self._margins, self._labels)
        self._g, self._h = g * self._weights[:, None], h * self._weights[:, None]
        # What noise takes off the loss for each further bin.
        self._by_chance = float(
            np.sum((self._g**2).sum(axis=0) / np.maximum(self._h.sum(axis=0), 1e-300)) / 2
        )

    def _fit(self, columns: list[Codes]) -> list[int]:
        """A column at a time. It joins once it gains twice what noise does (Akaike's rule)."""
        joined: dict[int, Floats] = {}
        for _ in range(_MOST_PASSES):
            before = self._loss()
            for at, codes in enumerate(columns):
                g, h = _by_bin(codes, self._g), _by_bin(codes, self._h)
                if at in joined or _fall(g, h) > 2 * (len(g) - 1) * self._by_chance:
                    points = joined.setdefault(at, np.zeros(g.shape))
                    step = -(g + points) / (h + 1)
                    # With rare classes or counts, a full step overshoots.
                    if self._objective.bounded or self._objective.takes_counts:
                        step = np.clip(step, -1, 1)
                    points += step
                    self._margins += step[codes]
                    self._take_gradients()
            if before - self._loss() < _TOLERANCE * self._first_loss:
                break
        return list(joined)

    def gain(self, sums: Floats, ranks: Floats, overlap: float) -> float:
        """What a column with these sums, of the shape (bins, outputs, 2), would add to `explained`.

        Its bins have these ranks, which correlate by `overlap` with a column in the model.
        """
        g, h = np.moveaxis(sums, 2, 0)
        trend = max(0.0, _fall_along(ranks, g, h) - self._by_chance)
        by_refit = trend * (1 / (1 - min(overlap, _LARGEST_OVERLAP) ** 2) - 1)
        gain = (_fall(g, h) - (len(sums) - 1) * self._by_chance + by_refit) / self._first_loss
        # One step can promise more than there is, where a few bins settle a rare class.
        return float(np.clip(gain, 0, 1 - self.explained))


def _fall(g: Floats, h: Floats) -> float:
    """Of the loss, beyond what one step for all bins together would bring."""
    together = g.sum(axis=0) ** 2 / (h.sum(axis=0) + 1)
    return float((np.sum(g**2 / (h + 1)) - together.sum()) / 2)


def _fall_along(values: Floats, g: Floats, h: Floats) -> float:
    """Of the loss, by a step that is in proportion to the bins' values."""
    centred = values[:, None] - values @ h / np.maximum(h.sum(axis=0), 1e-300)
    return float(np.sum((centred * g).sum(axis=0) ** 2 / ((centred**2 * h).sum(axis=0) + 1)) / 2)
