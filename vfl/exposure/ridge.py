"""Estimates a row's columns by a ridge regression on all that the host told about it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats, Positions

# As shares of the largest squared singular value. Successive scores differ very little.
_PENALTIES = 10.0 ** np.array([-12, -9, -7, -5, -4, -3, -2, -1.5, -1, -0.5, 0])
_ROUNDING = 1e-12


class _Ridge:
    """The regressions of one draw of known rows, for any targets.

    A sum over the other rows is that over all rows, which the draws share, less the known ones'.
    What was told and the targets are both centred on the mean of all rows.
    """

    def __init__(self, told: Floats, gram: Floats, known: Positions) -> None:
        self._rows, self._known, mean = len(told), known, told[known].mean(axis=0)
        self._left, self._values, self._right = np.linalg.svd(
            told[known] - mean, full_matrices=False
        )
        self._mean = self._right @ mean
        self._gram = self._right @ gram @ self._right.T
        self._gram += self._rows * np.outer(self._mean, self._mean) - np.diag(self._values**2)

    def best_r2(self, targets: Floats, all_moments: Floats, all_squares: Floats) -> Floats:
        """For each column of targets, on the other rows."""
        rows, mean = self._rows, targets[self._known].mean(axis=0)
        known = targets[self._known] - mean
        fitted = self._left.T @ known
        moments = self._right @ all_moments + rows * np.outer(self._mean, mean)
        moments -= self._values[:, None] * fitted
        squares = all_squares + rows * mean**2 - np.sum(known**2, axis=0)
        errors = []
        for penalty in _PENALTIES * max(self._values[0] ** 2, 1e-300):
            weights = (self._values / (self._values**2 + penalty))[:, None] * fitted
            errors.append(squares + np.sum(weights * (self._gram @ weights - 2 * moments), axis=0))
        spread = squares - (rows * mean) ** 2 / (rows - len(known))
        varies = spread > _ROUNDING * all_squares
        unexplained = np.divide(np.min(errors, axis=0), spread, np.ones_like(spread), where=varies)
        return np.asarray(np.clip(1 - unexplained, 0, 1))


def _in_span(bits: Bits, known: Positions) -> Floats:
    """Fewer numbers for each row, which give the same inner products with the known rows.

    A regression depends on nothing else. The products are counts, which 32 bits hold exactly.
    """
    ones = bits.astype(np.float32)
    products = (ones @ ones[known].T).astype(np.float64)
    values, vectors = np.linalg.eigh(products[known])
    is_kept = values > _ROUNDING * values[-1]
    return np.asarray(products @ (vectors * is_kept / np.sqrt(np.where(is_kept, values, 1))))


class Ridges:
    """The regressions from several draws of known rows, for any targets."""

    def __init__(self, told: NDArray[Any], draws: list[Positions]) -> None:
        known = np.unique(np.concatenate(draws))
        is_wide = told.dtype == bool and told.shape[1] > 2 * len(known)
        self._told = _in_span(told, known) if is_wide else told.astype(np.float64)
        self._told -= self._told.mean(axis=0)
        gram = self._told.T @ self._told
        self._ridges = [_Ridge(self._told, gram, each) for each in draws]

    def best_r2(self, targets: Floats) -> Floats:
        """For each of the centred targets, of the shape (targets, rows), on the rows not known."""
        moments, squares = (targets @ self._told).T, np.einsum("ij,ij->i", targets, targets)
        r2 = [ridge.best_r2(targets.T, moments, squares) for ridge in self._ridges]
        return np.asarray(np.max(r2, axis=0))
