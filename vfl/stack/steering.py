"""The guest's side of a host's turn: it picks the splits and gives the leaves, and sees no row."""

import math
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vfl.arrays import Floats, Integers
from vfl.role import encrypted
from vfl.role.context import Party
from vfl.role.peer import Peer
from vfl.role.round_keys import OwnKey
from vfl.stack import messages
from vfl.stack.draws import MOST_DEVIATIONS, Draws
from vfl.stack.gradients import Rounded
from vfl.stack.judging import Judge, Offer, Sums, best_gain, best_groups, best_of
from vfl.stack.messages import Choice, Grid, Size, Vector
from vfl.stack.params import StackParams
from vfl.stack.recurring import ROOT, Path, forget_if_many, paths_below
from vfl.stack.samples import Customers
from vfl.stack.terms import COUNT_NOISE, FINE, LARGEST, PHANTOMS, PROBES, largest_sum
from vfl.trees.splits import Bounds


class Steering:
    """With one host."""

    def __init__(
        self, party: Party, host: Peer, key: OwnKey, size: Size, customers: Customers
    ) -> None:
        self._engine, self._params = party.engine, party.params(StackParams)
        self.host, self._key, self.size, self._rows = host, key, size, len(customers.of_rows)
        self._is_counted, self._counted = customers.is_counted, int(customers.is_counted.sum())
        self._most_noise = math.ceil(MOST_DEVIATIONS * COUNT_NOISE * customers.loans)
        # The sums of the gradients that the host has sent for each node, in this turn.
        self._known: dict[Path, Integers] = {}
        # No score of this turn is larger in size, in fine steps.
        self._reach = 0

    def _receive_sums(self, count: int, *lanes: int) -> Integers:
        if not count:
            return np.empty((0, *lanes), np.int64)
        pieces, secret = messages.pieces_of_sums(count), self._key.secret
        sums = encrypted.receive_sums(
            self._engine, self.host, messages.SUMS, secret, pieces, True, *lanes
        )
        self.host.require(np.abs(sums).max() <= largest_sum(self._rows), messages.SUMS)
        return sums

    def _are_possible(self, table: NDArray[Any]) -> bool:
        """The counts and the sums of scores, of candidates or of leaves."""
        counts, rows = table["count"], self._rows + self._most_noise
        scores = np.abs(table["score"].astype(np.float64))
        # The noise on those is that of some phantom rows, and a little more.
        most = (rows + (PHANTOMS + 1) * self._most_noise) * self._reach / FINE + 1
        return bool(np.all((counts > 0) & (counts <= rows) & (scores <= most)))

    def _receive_candidates(self) -> NDArray[Any]:
        table = self.host.receive(messages.CANDIDATES)
        steepest = int(self.size.is_monotone)
        self.host.require(
            len(table) <= self.size.candidates + 1
            and self._are_possible(table)
            and np.all((table["direction"] >= -steepest) & (table["direction"] <= steepest))
            and np.all(table["competes"] <= 1),
            messages.CANDIDATES,
        )
        return table

    def _announce(self, values: Integers, spread: float, draws: Draws) -> None:
        salt = draws.under(values.astype(np.int8).tobytes()).token()
        self.host.send(messages.VECTOR, Vector(salt, spread))

    def probe(self, tried: list[Rounded], draws: Draws) -> Floats:
        """The best root gain of each. Zeros make up their number."""
        values = np.zeros((len(tried[0].values), PROBES), np.int64)
        values[:, : len(tried)] = np.stack([each.values for each in tried], axis=1)
        spread = max(each.spread for each in tried)
        self._announce(values, spread, draws)
        pairs = values.reshape(len(values), PROBES // 2, 2)
        encrypted.send_encrypted([self.host], messages.PROBES, self._key, pairs, LARGEST)
        counts = self._receive_candidates()["count"].astype(np.int64)
        if not len(counts):
            return np.zeros(len(tried))
        sums = self._receive_sums(len(counts), PROBES // 2, 2).reshape(-1, PROBES)
        pairs_of = zip(sums.T, (replace(each, spread=spread) for each in tried), strict=False)
        return np.array([best_gain(Sums(counts, own, 0 * own), g) for own, g in pairs_of])

    def send_gradients(self, g: Rounded, draws: Draws) -> None:
        self._known, self._reach = {}, 0
        values = np.zeros(self._rows, np.int64)
        values[self._is_counted] = g.values
        self._announce(values, g.spread, draws)
        encrypted.send_encrypted([self.host], messages.GRADIENTS, self._key, values, LARGEST)

    def steer_trees(self, judge: Judge) -> int:
        """Returns how many have grown. The turn ends at the first root that fails."""
        for number in range(self._params.trees_of_a_stage):
            bounds = self._pick_splits(judge, is_first=number == 0)
            if len(bounds) == 1:
                return number
            values = judge.end_tree(self._receive_leaves(bounds), bounds)
            self.host.send(messages.VALUES, values)
            self._reach += int(np.abs(values).max())
            forget_if_many(self._known, number + 1, self._params.max_depth)
        return self._params.trees_of_a_stage

    def receive_grid(self) -> Grid:
        """Its 64 levels need not span eight times the largest score."""
        grid = self.host.receive(messages.GRID)
        self.host.require(grid.step <= 1 + self._reach / 8, messages.GRID)
        return grid

    def _pick_splits(self, judge: Judge, is_first: bool) -> list[Bounds]:
        """Returns the bounds of the leaves. The host takes the nodes in the same order."""
        waiting, leaves = deque([(ROOT, Bounds())]), []
        while waiting:
            path, bounds = waiting.popleft()
            offer = self._receive_offer(path) if len(path) < self._params.max_depth else None
            choice = Choice([], [])
            if offer is not None:
                choice = _choose(judge, offer, bounds, path == ROOT, is_first)
                self.host.send(messages.CHOICE, choice)
            if offer is not None and choice.tied:
                below = judge.bounds_below(offer, choice.tied[0], bounds)
                waiting += zip(paths_below(path, choice.tied), below, strict=True)
            else:
                leaves.append(bounds)
        return leaves

    def _receive_offer(self, path: Path) -> Offer | None:
        """None if the node has no candidate."""
        table, known = self._receive_candidates(), self._known.get(path, np.empty(0, np.int64))
        if not len(table):
            return None
        self.host.require(len(table) >= max(len(known), 2), messages.CANDIDATES)
        sums = self._known[path] = np.append(known, self._receive_sums(len(table) - len(known)))
        counts, scores, groups = (table[k].astype(np.int64) for k in ("count", "score", "group"))
        competes = (table["competes"] > 0) & (np.arange(len(table)) > 0)
        return Offer(Sums(counts, sums, scores), groups, table["direction"], competes)

    def _receive_leaves(self, bounds: list[Bounds]) -> Sums:
        table = self.host.receive(messages.LEAVES, len(bounds))
        counts, slack = table["count"], len(bounds) * self._most_noise
        self.host.require(
            self._are_possible(table) and abs(counts.sum() - self._counted) <= slack,
            messages.LEAVES,
        )
        return Sums(counts, self._receive_sums(len(bounds)), table["score"])


def _choose(judge: Judge, offer: Offer, bounds: Bounds, is_root: bool, is_first: bool) -> Choice:
    gains, allowed = judge.gains(offer), judge.allowed(offer, bounds)
    if not is_root:
        allowed &= offer.competes
        return Choice(
            best_of(offer, gains, allowed & judge.passing(gains, allowed.sum())).tolist(), []
        )
    passing = allowed & judge.passing(gains, allowed.sum())
    if not passing.any() or (is_first and not judge.opens(offer, allowed)):
        return Choice([], [])
    # An unlucky sample of the columns must not end the stage.
    sampled = passing & offer.competes
    tied = best_of(offer, gains, sampled if sampled.any() else passing)
    return Choice(tied.tolist(), best_groups(offer, gains))
