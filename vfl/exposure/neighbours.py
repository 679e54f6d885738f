"""Estimates a row's columns as the mean of the known rows that are nearest in what was told.

The distance is Euclidean, on the ranks of each told number, so no unit or outlier decides it. For
bits that counts those which differ. Distances are whole numbers, so they are exact in any order of
summing, and all known rows that tie with the last neighbour count too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Bits, Floats, Positions
from vfl.data.headcount import Headcount
from vfl.exposure.labels import ranks

_NEIGHBOURS = (2, 5, 12)
# Ranks are rounded to so many steps. That is finer than the known rows lie, and leaves few points.
_STEPS = 256
# Where fewer customers make up a target's variance, one lucky neighbour would pass for exposure.
_FEWEST_TELLING_CUSTOMERS = 10


def _places(told: NDArray[Any]) -> Bits | NDArray[np.int8]:
    if told.dtype == bool:
        return np.ascontiguousarray(told)
    steps = [np.floor((ranks(each) - 0.5) * _STEPS / len(told)) - _STEPS // 2 for each in told.T]
    return np.ascontiguousarray(np.array(steps, np.int8).T)


def _points(places: NDArray[Any], known: Positions) -> tuple[Positions, Positions]:
    """A row of each point, and the point of each row.

    Rows at one place get the same estimate, and so share a point. A known row has its own.
    """
    cells = np.packbits(places, axis=1) if places.dtype == bool else places
    whole_rows = cells.view(f"V{cells.shape[1]}").ravel()
    _, first, place_of = np.unique(whole_rows, return_index=True, return_inverse=True)
    # In the order of the rows, so that no sum depends on the order in which things were told.
    alike = first[place_of]
    alike[known] = len(places) + known
    _, rows, point_of = np.unique(alike, return_index=True, return_inverse=True)
    return rows, point_of


def _distances(places: NDArray[Any], known: Positions) -> NDArray[Any]:
    """Squared, of the shape (places, known). They lack a place's own square, which orders none."""
    largest = 3 * places.shape[1] * (1 if places.dtype == bool else _STEPS // 2) ** 2
    exact: NDArray[Any] = places.astype(np.float32 if largest < 2**24 else np.float64)
    distances = exact @ (-2 * exact[known].T)
    distances += np.sum(exact[known] ** 2, axis=1)
    return np.asarray(distances)


def _shares(distances: NDArray[Any]) -> list[NDArray[np.float32]]:
    """For each number of neighbours, the share of each known row in each point's estimate."""
    farthest = np.sort(distances, axis=1)[:, np.array(_NEIGHBOURS) - 1]
    shares = [(distances <= each[:, None]).astype(np.float32) for each in farthest.T]
    for each in shares:
        each /= np.einsum("ij->i", each)[:, None]
    return shares


def _rests_on_enough(targets: Floats, customers: Headcount) -> Bits:
    """By Kish's effective number, with each customer's squared deviations as its weight."""
    squares = targets**2
    if customers.numbers is not None:
        squares = np.array([np.bincount(customers.numbers, each) for each in squares])
    fourths = np.einsum("ij,ij->i", squares, squares)
    return np.asarray(squares.sum(axis=1) ** 2 >= _FEWEST_TELLING_CUSTOMERS * fourths)


class Neighbours:
    """The estimates from several draws of known rows, for any targets."""

    def __init__(
        self, told: NDArray[Any], draws: list[Positions], customers: Headcount | None = None
    ) -> None:
        self._customers = customers or Headcount(len(told))
        places, known = _places(told), np.concatenate(draws)
        rows, self._point_of = _points(places, known)
        self._counts = np.bincount(self._point_of)
        ends = np.cumsum([len(each) for each in draws])[:-1]
        distances = np.hsplit(_distances(places[rows], self._point_of[known]), ends)
        self._draws = [
            (self._point_of[draw], _shares(own)) for draw, own in zip(draws, distances, strict=True)
        ]

    def best_r2(self, targets: Floats) -> Floats:
        """For each of the centred targets, of the shape (targets, rows), on the rows not known."""
        means = np.array([np.bincount(self._point_of, each) for each in targets]) / self._counts
        within = targets - means.take(self._point_of, axis=1)
        # No estimate tells the rows of one point apart.
        missed = np.einsum("ij,ij->i", within, within)
        values, counts = means.astype(np.float32), self._counts.astype(np.float32)
        best, errors = np.zeros(len(targets)), np.empty_like(values)
        for known, shares in self._draws:
            others = counts.copy()
            others[known] = 0
            np.subtract(values, (values @ others / others.sum())[:, None], out=errors)
            spread = missed + np.square(errors, out=errors) @ others
            for each in shares:
                np.matmul(values[:, known], each.T, out=errors)
                errors -= values
                error = missed + np.square(errors, out=errors) @ others
                unexplained = np.divide(error, spread, np.ones_like(spread), where=spread > 0)
                best = np.maximum(best, 1 - unexplained)
        return np.where(_rests_on_enough(targets, self._customers), best, 0)
