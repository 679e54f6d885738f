"""The guest's judgement of a host's candidates, and the values of its leaves. It sends nothing.

A row's residual is its gradient plus the host's score so far, both in the gradients' unit. The
guest sees only counts and sums of residuals, which it keeps as pairs.
"""

import math
from typing import NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats, Integers, Positions
from vfl.stack.draws import Draws
from vfl.stack.gradients import Rounded
from vfl.stack.params import StackParams
from vfl.stack.terms import COLUMNS_BELOW, COUNT_NOISE, FINE, LARGEST, LARGEST_LEAF, sum_noise
from vfl.trees.splits import Bounds, Directions

# The best of K candidates of noise has a gain of about 2·ln K. A split must pass this share of it.
_SHARE_OF_CHANCE = 0.7
# Noise passes a stage's first root at most once in so many times.
_ODDS_OF_OPENING = 20
# The deviation of the guest's noise on a leaf's sum, in units of the largest customer's sum.
LEAF_NOISE = 3.0


class Sums(NamedTuple):
    """Of some sets of rows, each with a host's noise."""

    counts: Integers
    gradients: Integers
    scores: Integers

    @property
    def residuals(self) -> Integers:
        return self.gradients + self.scores


class Offer(NamedTuple):
    """A node's candidates. The first is the node itself."""

    sums: Sums
    groups: Integers
    directions: Directions
    competes: Bits

    def sides(self, place: int) -> Sums:
        """The left and the right of one candidate."""
        return Sums(*(np.array([each[place], each[0] - each[place]]) for each in self.sums))


class _Contrast(NamedTuple):
    """Of each candidate's left side with its node."""

    # What its residuals' sum is over its share of the node's.
    excess: Floats
    # The count of rows whose independent sum would vary as much as that does.
    rows: Floats
    # The variance that the host's noise adds.
    noise: Floats


def _contrast(sums: Sums, g: Rounded, variance_of_score: float = 0) -> _Contrast:
    count, residuals = max(int(sums.counts[0]), 1), sums.residuals
    shares = np.clip(sums.counts / count, 0, 1)
    smaller = np.minimum(shares, 1 - shares)
    of_side, of_node = (sum_noise(g.spread, count * each) for each in (smaller, np.ones(1)))
    # A sum of scores has the noise of a count, and half of that again.
    of_count = (COUNT_NOISE * g.loans) ** 2 * (
        1.25 * variance_of_score + (residuals[0] / count) ** 2
    )
    noise = of_side**2 + (smaller * of_node) ** 2 + of_count * (1 + shares**2)
    return _Contrast(residuals - shares * residuals[0], count * shares * (1 - shares), noise)


def _gains(contrast: _Contrast, variance: float) -> Floats:
    """In units of what one candidate of noise would gain."""
    return np.asarray(contrast.excess**2 / (variance * contrast.rows + contrast.noise))


def best_gain(sums: Sums, g: Rounded) -> float:
    """Of a probe's candidates."""
    return float(_gains(_contrast(sums, g), g.variance * g.clustering).max(initial=0))


class Judge:
    """For one host's trees on one vector of gradients. `curvature` is the mean of h."""

    def __init__(
        self, params: StackParams, g: Rounded, curvature: float, outputs: int, draws: Draws
    ) -> None:
        self._params, self._g, self._outputs, self._draws = params, g, outputs, draws
        self._curvature, self._variance = curvature, g.variance
        # A leaf is shrunk as if it had as many more rows as would vary as much as its noise does.
        of_noise = (LEAF_NOISE * g.largest / g.spread) ** 2
        self._ridge = max(params.reg_lambda / curvature, of_noise)

    def gains(self, offer: Offer) -> Floats:
        contrast = _contrast(offer.sums, self._g, max(0.0, self._g.variance - self._variance))
        return _gains(contrast, self._variance * self._g.clustering)

    def _weights(self, residuals: Floats | Integers, counts: Integers, bounds: Bounds) -> Floats:
        return np.asarray(np.clip(-residuals / (np.maximum(counts, 1) + self._ridge), *bounds))

    def allowed(self, offer: Offer, bounds: Bounds) -> Bits:
        """Those that `min_child_weight`, `gamma` and the constraints allow."""
        params, counts, residuals = self._params, offer.sums.counts, offer.sums.residuals
        smaller = np.minimum(counts, counts[0] - counts)
        allowed = (smaller > 0) & (smaller * self._curvature >= params.min_child_weight)
        if params.gamma:
            excess, rows, _ = _contrast(offer.sums, self._g)
            allowed &= (excess * self._g.unit) ** 2 >= params.gamma * self._curvature * rows
        if offer.directions.any() or bounds != Bounds():
            right = self._weights(residuals[0] - residuals, counts[0] - counts, bounds)
            rise = right - self._weights(residuals, counts, bounds)
            allowed &= (offer.directions * rise >= 0) & (rise != 0)
        return np.asarray(allowed)

    def passing(self, gains: Floats, candidates: int) -> Bits:
        return gains > _SHARE_OF_CHANCE * 2 * math.log(max(candidates, 2))

    def opens(self, offer: Offer, allowed: Bits) -> bool:
        """Whether noise would hardly give a first root as good as one of these.

        Where labels are rare or skewed, the sum of a small side is far from normal. So Chernoff's
        bound, from the gradients' own distribution, must agree.
        """
        g, contrast = self._g, _contrast(offer.sums, self._g)
        least = 2 * math.log(_ODDS_OF_OPENING * max(int(allowed.sum()), 1) * self._outputs)
        passing = np.flatnonzero(allowed & (self.gains(offer) > least))
        excess, rows, noise = (each[passing, None] for each in contrast)
        is_left_smaller = 2 * offer.sums.counts[passing, None] <= offer.sums.counts[0]
        excess = np.where(is_left_smaller, excess, -excess)
        tilts = excess / (g.variance * rows + noise) / 2.0 ** np.arange(0, 4, 0.5)
        steps = np.arange(-LARGEST, LARGEST + 1)
        chances = np.bincount(g.values + LARGEST, minlength=len(steps)) / len(g.values)
        moments = np.sum(chances * np.exp(np.clip(tilts[..., None] * steps, -700, 700)), axis=-1)
        rates = tilts * excess - rows * np.log(moments) - noise * tilts**2 / 2
        return bool(np.any(2 * rates > least * g.clustering))

    def _blurred(self, sums: Sums) -> Integers:
        """The residuals with the guest's noise. The same count and sum get the same, each time."""
        deviation = LEAF_NOISE * self._g.largest
        return sums.residuals + self._draws.noise(deviation, sums.counts, sums.gradients)

    def bounds_below(self, offer: Offer, place: int, bounds: Bounds) -> tuple[Bounds, Bounds]:
        """A leaf at a bound shows that to the host, so they too come from sums with noise."""
        if not offer.directions[place]:
            return bounds, bounds
        sides = offer.sides(place)
        left, right = self._weights(self._blurred(sides), sides.counts, bounds).tolist()
        return bounds.of_children(int(offer.directions[place]), left, right)

    def end_tree(self, leaves: Sums, bounds: list[Bounds]) -> Integers:
        """The values of its leaves, in fine steps."""
        weights = self._weights(self._blurred(leaves), leaves.counts, Bounds())
        values = self._params.learning_rate * np.clip(weights, *np.array(bounds).T)
        change = np.sum(values * (2 * leaves.residuals + values * leaves.counts))
        self._variance = max(self._variance + change / len(self._g.values), self._g.variance / 1000)
        return np.asarray(np.clip(np.rint(values * FINE), -LARGEST_LEAF, LARGEST_LEAF), np.int64)


def best_of(offer: Offer, gains: Floats, among: Bits) -> Positions:
    """All that are alike in what the guest sees, so that the secret order has no effect."""
    tied = np.flatnonzero(among)
    for values in (gains, *offer.sums, offer.directions) if len(tied) else ():
        tied = tied[values[tied] == values[tied].max()]
    return tied


def best_groups(offer: Offer, gains: Floats) -> list[int]:
    """Of a root, as a set. Their order would tell the host the labels."""
    best = np.full(offer.groups.max() + 1, -1.0)
    np.maximum.at(best, offer.groups[offer.competes], gains[offer.competes])
    least = max(0.0, np.sort(best)[-COLUMNS_BELOW:][0])
    chosen: list[int] = np.flatnonzero(best >= least).tolist()
    return chosen
