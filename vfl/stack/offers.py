"""A host's sums for the candidates of its nodes, and what it sends of them.

All that it sends about a set of rows has noise, and the same set gets the same noise, so none can
be averaged away. A set is known by the sum of its rows' secret tags.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray
from vfl.arrays import Bits, Integers, Positions, as_bits
from vfl.data.histograms import Candidates
from vfl.role import encrypted
from vfl.role.context import Party
from vfl.role.shuffling import secret_order
from vfl.stack import messages
from vfl.stack.draws import Draws
from vfl.stack.messages import Vector
from vfl.stack.samples import Customers
from vfl.stack.terms import COUNT_NOISE, FINE, LEAST_CUSTOMERS, PHANTOMS, largest_sum, sum_noise

# What is summed in the clear for each row that counts: 1, 1 for a customer's first row, its tag,
# and its score.
COUNT, CUSTOMERS, TAG, SCORE = range(4)
# A byte picks one of so many phantom rows, and its sign.
_PHANTOM_POOL = 128


def plain_lanes(customers: Customers, draws: Draws) -> Integers:
    counts = customers.is_counted.astype(np.int64)
    tags = draws.under("tags").integers(len(counts))
    return np.stack([counts, customers.is_first, counts * tags, 0 * counts], axis=1)


def may_be_offered(candidates: Candidates, left: Integers, total: Integers) -> Bits:
    """Those with enough customers on each side, and with other rows than the one before."""
    smaller = np.minimum(left[:, CUSTOMERS], total[CUSTOMERS] - left[:, CUSTOMERS])
    is_repeated = np.zeros(len(left), bool)
    # With gaps, each threshold has two candidates.
    for back in (1, 2):
        is_alike = left[back:, TAG] == left[:-back, TAG]
        is_repeated[back:] |= is_alike & (candidates.columns[back:] == candidates.columns[:-back])
    return np.asarray((smaller >= LEAST_CUSTOMERS) & ~is_repeated)


@dataclass
class Summed:
    """What a host remembers of a node throughout a turn."""

    # The sum of its gradients, as an array of one.
    total: EncryptedArray
    # The candidates whose left sums it has, in rising order, and those sums.
    numbers: Positions
    sums: EncryptedArray
    # The candidates that the guest has been sent, in that order.
    listed: Positions = field(default_factory=lambda: np.arange(0))
    # The counts that it was told: of the node, and then of those.
    counts: Integers = field(default_factory=lambda: np.arange(0))

    @classmethod
    def of_total(cls, total: EncryptedArray) -> "Summed":
        return cls(total, np.arange(0), total[:0])

    def add(self, numbers: Positions, sums: EncryptedArray) -> None:
        if len(self.numbers):
            numbers, sums = np.append(self.numbers, numbers), fastahe.concatenate([self.sums, sums])
            order = np.argsort(numbers)
            numbers, sums = numbers[order], sums[order]
        self.numbers, self.sums = numbers, sums

    def of(self, numbers: Positions) -> EncryptedArray:
        return self.sums[self.numbers.searchsorted(numbers)]


def _export(sums: EncryptedArray, noise: Integers, bound: int) -> bytes:
    return encrypted.export_sums(sums + noise, bound, compact=True)


class Offers:
    """For one vector of gradients."""

    def __init__(self, party: Party, customers: Customers, draws: Draws, vector: Vector) -> None:
        rows = len(customers.of_rows)
        self._party, self._bound = party, largest_sum(rows)
        salt, self.spread = vector
        self._count_noise = COUNT_NOISE * customers.loans
        # A count does not depend on the job or the gradients, so neither must its noise.
        self._of_counts, of_turn = draws.under("counts"), draws.under_job(party.job).under(salt)
        self._of_sums, self._of_scores = of_turn.under("sums"), of_turn.under("scores")
        self._of_phantoms, places = draws.under("phantoms"), np.arange(_PHANTOM_POOL)
        self._phantom_rows = draws.under("phantom rows").integers(_PHANTOM_POOL) % rows
        self._phantom_weights = draws.under("phantom weights").noise(FINE, places)
        self._tree, self._score_noise = 0, 0.0
        self._phantoms = np.zeros(2 * _PHANTOM_POOL, np.int64)

    def begin_tree(self, number: int, scores: Integers) -> None:
        """Exact sums of the `scores` would give exact counts, since the guest knows the leaves.

        New noise in each tree could be averaged away. So a set also has phantom rows, the same in
        every tree and job, whose scores leave noise on any combination of the trees.
        """
        size = float(np.sqrt(np.mean((scores / FINE) ** 2)))
        self._tree, self._score_noise = number, self._count_noise / 2 * size
        scale = self._count_noise / math.sqrt(PHANTOMS) / FINE
        pool = np.rint(scores[self._phantom_rows] * self._phantom_weights * scale).astype(np.int64)
        self._phantoms = np.concatenate([pool, -pool])

    def _counts(self, plain: Integers) -> Integers:
        noise = self._of_counts.noise(self._count_noise, plain[:, TAG])
        return np.asarray(np.maximum(plain[:, COUNT] + noise, 1))

    def _scores(self, plain: Integers) -> Integers:
        noise = self._of_scores.noise(self._score_noise, plain[:, TAG], self._tree)
        phantoms = self._phantoms.take(self._of_phantoms.block(plain[:, TAG]))
        sums = plain[:, SCORE] + np.einsum("ij->i", phantoms)
        return np.asarray((sums + FINE // 2) // FINE + noise)

    def _sum_noise(self, plain: Integers, lanes: int) -> Integers:
        """Each lane of a probe has its own."""
        deviations = sum_noise(self.spread, plain[:, COUNT, None])
        return self._of_sums.noise(deviations, plain[:, TAG, None], np.arange(lanes))

    def _noise_of_sides(self, left: Integers, total: Integers, lanes: int) -> Integers:
        """For the node, and then for each left side.

        The noise goes on the smaller side, since that of a large set would drown a small rest.
        """
        is_smaller = 2 * left[:, COUNT, None] <= total[COUNT]
        noise = self._sum_noise(np.vstack([total, np.where(is_smaller, left, total - left)]), lanes)
        noise[1:] = np.where(is_smaller, noise[1:], noise[0] - noise[1:])
        return noise

    def _send_sums(self, sums: EncryptedArray, noise: Integers) -> None:
        noise = noise.reshape(sums.shape)
        engine, pieces = self._party.engine, messages.pieces_of_sums(len(sums))
        exports = (engine.submit(_export, sums[at], noise[at], self._bound) for at in pieces)
        encrypted.send_shards(engine, [self._party.guest], messages.SUMS, exports)

    def send_nothing(self) -> None:
        self._party.guest.send(messages.CANDIDATES, np.zeros(0, messages.CANDIDATE))

    def send_node(
        self,
        summed: Summed,
        candidates: Candidates,
        left: Integers,
        total: Integers,
        about: NDArray[Any],
    ) -> bool:
        """Tells whether there was any candidate. Only new ones come with their gradients' sums.

        `left` and `total` are the plain sums. `about` has an entry for each of the host's
        candidates, with its group, its direction, and whether it competes.
        """
        offered = np.flatnonzero(may_be_offered(candidates, left, total))
        if not len(offered):
            self.send_nothing()
            return False
        new = offered[~as_bits(summed.listed, len(about))[candidates.numbers[offered]]]
        if is_first := not len(summed.listed):
            summed.counts = self._counts(total[None])
        if len(new):
            new = new[secret_order(len(new))]
            summed.listed = np.append(summed.listed, candidates.numbers[new])
            summed.counts = np.append(summed.counts, self._counts(left.take(new, axis=0)))

        place_of = np.full(len(about), -1)
        place_of[candidates.numbers] = np.arange(len(candidates))
        places = place_of[summed.listed]
        is_summed = places >= 0
        table = np.zeros(1 + len(places), messages.CANDIDATE)
        table[1:] = about.take(summed.listed)
        table["count"] = summed.counts
        table["score"] = self._scores(np.vstack([total, left.take(places, axis=0)]))
        table["score"][1:] *= is_summed
        table["competes"][1:] &= is_summed
        self._party.guest.send(messages.CANDIDATES, table)

        if len(new):
            sums = summed.of(candidates.numbers[new])
            noise = self._noise_of_sides(left.take(new, axis=0), total, math.prod(sums.shape[1:]))
            if is_first:
                self._send_sums(fastahe.concatenate([summed.total, sums]), noise)
            else:
                self._send_sums(sums, noise[1:])
        return True

    def send_leaves(self, sums: EncryptedArray, plain: Integers) -> None:
        table = np.zeros(len(plain), messages.LEAF)
        table["count"], table["score"] = self._counts(plain), self._scores(plain)
        self._party.guest.send(messages.LEAVES, table)
        self._send_sums(sums, self._sum_noise(plain, 1))
