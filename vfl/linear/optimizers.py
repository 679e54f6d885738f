"""Fixed steps on one party's weights. No optimiser needs another party's columns.

Weights and gradients have all features for the first output, then all for the second, and so on.
Each step ends with the proximal map of `l1`, which gives exact zeros.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vfl.arrays import Bits, Floats
from vfl.data import shards
from vfl.linear.convergence import Directive
from vfl.linear.matrix import FeatureMatrix, blocks_of
from vfl.linear.params import LinearParams
from vfl.model.state import State

# Keeps the step finite in flat directions when l2 is 0.
_PENALTY_FLOOR = 1e-4
_MOST_SWEEPS = 30
_SETTLED = 1e-7


class Penalties(NamedTuple):
    """On the mean loss."""

    # A feature's `l2` is this times its factor.
    l2: float
    factors: Floats
    # For each feature.
    l1: Floats


def _shrink(weights: Floats, by: Floats) -> Floats:
    return weights - np.clip(weights, -by, by)


@dataclass
class OptimizerState(State):
    steps: int
    weights: Floats
    point: Floats
    moments: Floats

    def widened(self, is_kept: Bits) -> "OptimizerState":
        """For more features, of which these are the present ones. The others start at 0."""
        wide = np.zeros((4, len(is_kept)))
        wide[:, is_kept] = [self.weights, self.point, *self.moments]
        return OptimizerState(self.steps, wide[0], wide[1], wide[2:])


class Optimizer(ABC):
    def __init__(self, weights: Floats, rate: float) -> None:
        self.rate, self.steps = rate, 0
        # Gradients are taken at `point`, which momentum may put ahead of `weights`.
        self.weights, self.point = weights, weights
        self.moments = np.zeros((2, len(weights)))

    @abstractmethod
    def step(self, gradient: Floats, directive: Directive) -> None: ...

    def state(self) -> OptimizerState:
        return OptimizerState(self.steps, self.weights, self.point, self.moments)

    def restore(self, state: OptimizerState) -> None:
        self.steps, self.moments = state.steps, state.moments
        self.weights, self.point = state.weights, state.point


class Sgd(Optimizer):
    def __init__(self, weights: Floats, rate: float, penalties: Penalties) -> None:
        super().__init__(weights, rate)
        # A category's larger penalty is taken implicitly, so that it cannot make a step overshoot.
        rates = rate / (1 + rate * (penalties.l2 * (penalties.factors - 1)))
        self._rates, self._l1 = (np.resize(each, len(weights)) for each in (rates, penalties.l1))

    def step(self, gradient: Floats, directive: Directive) -> None:
        moved = self.point - self._rates * gradient
        self.weights = self.point = _shrink(moved, self._rates * self._l1)


class Adam(Optimizer):
    def __init__(self, weights: Floats, rate: float, penalties: Penalties) -> None:
        super().__init__(weights, rate)
        self._l1 = np.resize(penalties.l1, len(weights))

    def step(self, gradient: Floats, directive: Directive) -> None:
        decay = np.array([[0.9], [0.999]])
        self.steps += 1
        self.moments = decay * self.moments + (1 - decay) * np.array([gradient, gradient**2])
        mean, square = self.moments / (1 - decay**self.steps)
        size = np.sqrt(square) + 1e-8
        moved = self.point - self.rate * mean / size
        self.weights = self.point = _shrink(moved, self.rate * self._l1 / size)


def with_l1(gradient: Floats, weights: Floats, l1: Floats) -> Floats:
    """What is left of a gradient once `l1` has pulled."""
    return np.asarray(
        gradient + np.where(weights, l1 * np.sign(weights), -np.clip(gradient, -l1, l1))
    )


def descend(hessian: Floats, gradient: Floats, start: Floats, l1: Floats) -> Floats:
    """The least of the quadratic around `start` plus l1·|w|, by one coordinate at a time."""
    weights, slopes = start.copy(), gradient.copy()
    for _ in range(_MOST_SWEEPS):
        before = weights.copy()
        for at, row in enumerate(hessian):
            free, by = weights[at] - slopes[at] / row[at], l1[at] / row[at]
            new = free - min(max(free, -by), by)
            if new != weights[at]:
                slopes += (new - weights[at]) * row
                weights[at] = new
        if np.abs(weights - before).max(initial=0) < _SETTLED:
            break
    return weights


class Newton(Optimizer):
    """Multiplies the gradient by (c·XᵀX/n + Λ)⁻¹/P, and adds Nesterov's momentum.

    The Hessian of all columns is at most P times its diagonal blocks, so the step is safe however
    the P parties' columns correlate. Λ holds the features' penalties. In units that make them all
    alike, one eigendecomposition serves every c.
    """

    def __init__(
        self,
        weights: Floats,
        rate: float,
        matrix: FeatureMatrix,
        penalties: Penalties,
        row_weights: Floats | None,
    ) -> None:
        self._parts, self._batches = blocks_of(matrix.width), len(matrix.batches)
        super().__init__(weights, rate / len(self._parts))
        self._l2, self._l1 = max(penalties.l2, _PENALTY_FLOOR), penalties.l1
        self._diagonal = np.maximum(penalties.l2 * penalties.factors, _PENALTY_FLOOR)
        self._grams = (
            [matrix.gram(part, row_weights) for part in self._parts] if self._l1.any() else []
        )
        units, self._spectra = np.sqrt(self._l2 / self._diagonal), []
        for part in () if self._grams else self._parts:
            gram = matrix.gram(part, row_weights)
            values, vectors = np.linalg.eigh(gram * np.outer(units[part], units[part]))
            vectors *= units[part, None]
            self._spectra.append((values, vectors))

    def _move(self, point: Floats, gradient: Floats, curvature: float, rate: float) -> Floats:
        """For one output."""
        moved = np.empty_like(point)
        for at, part in enumerate(self._parts):
            if self._grams:
                hessian = (curvature * self._grams[at] + np.diag(self._diagonal[part])) / rate
                moved[part] = descend(hessian, gradient[part], point[part], self._l1[part])
            else:
                values, vectors = self._spectra[at]
                scales = curvature * np.maximum(values, 0) + self._l2
                moved[part] = point[part] - rate * (vectors @ (gradient[part] @ vectors / scales))
        return moved

    def step(self, gradient: Floats, directive: Directive) -> None:
        # Momentum would add up the noise of mini-batches, which a falling rate averages out.
        has_momentum = self._batches == 1
        rate = self.rate if has_momentum else self.rate / (1 + self.steps / 4) ** 0.5
        previous, self.weights = self.weights, np.empty_like(self.weights)
        for own in shards.cut(len(gradient), max(1, len(self._l1))):
            self.weights[own] = self._move(
                self.point[own], gradient[own], directive.curvature, rate
            )
        self.point = self.weights
        if has_momentum:
            if directive.restart:
                self.steps = 0
            momentum = min(0.9, self.steps / (self.steps + 3))
            self.point = self.weights + momentum * (self.weights - previous)
        self.steps += 1


def make_optimizer(
    params: LinearParams,
    weights: Floats,
    matrix: FeatureMatrix,
    penalties: Penalties,
    parties: int,
    row_weights: Floats | None,
) -> Optimizer:
    if params.optimizer == "newton":
        return Newton(
            weights, (params.learning_rate or 1) / parties, matrix, penalties, row_weights
        )
    if params.optimizer == "sgd":
        return Sgd(weights, params.learning_rate or 0.1, penalties)
    return Adam(weights, params.learning_rate or 0.1, penalties)
