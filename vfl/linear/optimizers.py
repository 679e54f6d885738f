"""Steps on one party's weights. No optimiser needs another party's columns."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from vfl.data import shards
from vfl.data.rows import Floats
from vfl.linear.convergence import Directive
from vfl.linear.matrix import FeatureMatrix
from vfl.linear.params import LinearParams

# Keeps the step finite in flat directions when l2 is 0.
_PENALTY_FLOOR = 1e-4
# Wider tables get a block-diagonal XᵀX.
_BLOCK = 1024


class Optimizer(ABC):
    def __init__(self, weights: Floats, rate: float) -> None:
        self.rate, self.steps = rate, 0
        # Gradients are taken at `point`, which momentum may put ahead of `weights`.
        self.weights, self.point = weights, weights
        self.moments = np.zeros((2, len(weights)))

    @abstractmethod
    def step(self, gradient: Floats, directive: Directive) -> None: ...

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("steps", "weights", "point", "moments")}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.state():
            setattr(self, name, state[name])


class Sgd(Optimizer):
    def __init__(self, weights: Floats, rate: float, extra_penalties: Floats) -> None:
        super().__init__(weights, rate)
        # A category's larger penalty is taken implicitly, so that it cannot make a step overshoot.
        self._rates = rate / (1 + rate * extra_penalties)

    def step(self, gradient: Floats, directive: Directive) -> None:
        self.weights = self.point = self.point - self._rates * gradient


class Adam(Optimizer):
    def step(self, gradient: Floats, directive: Directive) -> None:
        decay = np.array([[0.9], [0.999]])
        self.steps += 1
        self.moments = decay * self.moments + (1 - decay) * np.array([gradient, gradient**2])
        mean, square = self.moments / (1 - decay**self.steps)
        self.weights = self.point = self.point - self.rate * mean / (np.sqrt(square) + 1e-8)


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
        penalty: float,
        factors: Floats,
        batches: int,
    ) -> None:
        self._parts = shards.cut(matrix.width, _BLOCK)
        super().__init__(weights, rate / len(self._parts))
        self._penalty, self._batches = max(penalty, _PENALTY_FLOOR), batches
        units = np.sqrt(self._penalty / np.maximum(penalty * factors, _PENALTY_FLOOR))
        self._spectra = []
        for part in self._parts:
            values, vectors = np.linalg.eigh(matrix.gram(part) * np.outer(units[part], units[part]))
            vectors *= units[part, None]
            self._spectra.append((values, vectors))

    def step(self, gradient: Floats, directive: Directive) -> None:
        direction = np.empty_like(gradient)
        for part, (values, vectors) in zip(self._parts, self._spectra, strict=True):
            scales = directive.curvature * np.maximum(values, 0) + self._penalty
            direction[part] = vectors @ (gradient[part] @ vectors / scales)
        if self._batches > 1:
            # Momentum would add up the noise of mini-batches, which a falling rate averages out.
            self.weights = self.point = (
                self.point - self.rate / (1 + self.steps / 4) ** 0.5 * direction
            )
        else:
            if directive.restart:
                self.steps = 0
            momentum, previous = min(0.9, self.steps / (self.steps + 3)), self.weights
            self.weights = self.point - self.rate * direction
            self.point = self.weights + momentum * (self.weights - previous)
        self.steps += 1


def make_optimizer(
    params: LinearParams,
    weights: Floats,
    matrix: FeatureMatrix,
    penalty: float,
    factors: Floats,
    parties: int,
    batches: int,
) -> Optimizer:
    """Each feature's penalty is `penalty` times its entry in `factors`."""
    if params.optimizer == "newton":
        rate = (params.learning_rate or 1) / parties
        return Newton(weights, rate, matrix, penalty, factors, batches)
    if params.optimizer == "sgd":
        return Sgd(weights, params.learning_rate or 0.1, penalty * (factors - 1))
    return Adam(weights, params.learning_rate or 0.1)
