"""The rows and the columns that a tree is grown on."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from vfl.arrays import Bits, Floats, Positions
from vfl.data import shards
from vfl.data.headcount import Headcount
from vfl.data.histograms import BinnedTable, Candidates, Pairs, Part
from vfl.data.rows import Split
from vfl.engine.base import Held
from vfl.role.context import Site
from vfl.trees.params import BoostingParams, Goss, TreeParams
from vfl.trees.partitions import Partitions
from vfl.trees.splits import Directions, constraints_of, directions_of

# They set these uses of the seed apart from others.
_COLUMNS, _ROWS = 2, 3


def _goss_counts(goss: Goss, rows: int) -> tuple[int, int]:
    return math.ceil(goss.top_rate * rows), math.ceil(goss.other_rate * rows)


def _goss(params: BoostingParams) -> Goss | None:
    return params.goss if isinstance(params, TreeParams) else None


def sample_size(params: BoostingParams, partitions: Partitions, rows: int) -> int:
    """It is the same for every tree."""
    if (goss := _goss(params)) is None:
        return math.ceil(params.subsample * rows)
    return rows if partitions.hides_goss else min(rows, sum(_goss_counts(goss, rows)))


def sample_rows(
    site: Site, partitions: Partitions, tree: int, g: Floats
) -> tuple[Positions, Floats]:
    """The rows, and the factor that makes up for those left out."""
    params, random = site.params(BoostingParams), site.random(_ROWS, tree)
    factors = np.ones(len(g))
    if (goss := _goss(params)) is not None:
        top, other = _goss_counts(goss, len(g))
        rest = random.permutation(np.argsort(-np.abs(g), kind="stable")[top:])
        factors[rest[:other]] = max(1, len(rest) / other)
        factors[rest[other:]] = 0
        if partitions.hides_goss:
            # The choice follows from the labels, so the rows that are left out travel as zeros.
            return np.arange(len(g)), factors
    elif params.subsample < 1:
        factors[random.permutation(len(g))[sample_size(params, partitions, len(g)) :]] = 0
    else:
        return np.arange(len(g)), factors
    rows = np.flatnonzero(factors)
    return rows, factors[rows]


class Sample:
    """The training rows of one tree. Nodes name their rows by position in it."""

    def __init__(
        self, table: BinnedTable, sampled: Bits, validation: int, customers: Headcount | None = None
    ) -> None:
        """`customers` are those of all training rows."""
        self.sampled, self.rows = sampled, np.flatnonzero(sampled)
        self._customers = customers or Headcount(len(sampled))
        # The rows that only follow the splits: the other training rows, and the validation rows.
        self.others = np.flatnonzero(np.concatenate([~sampled, np.ones(validation, bool)]))
        ends = self.rows.searchsorted([0, *(run.stop for run in table.runs)]).tolist()
        # For each shard, its part of the sample.
        self.runs = [slice(*each) for each in pairwise(ends)]

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def customers(self) -> Headcount:
        is_whole = len(self) == len(self.sampled)
        return self._customers if is_whole else self._customers.take(self.rows)

    def histograms(
        self, candidates: Candidates, pairs: list[Held[Pairs]], node: Positions
    ) -> Iterator[Held[Pairs]]:
        """Parts of the node's, as each is asked for. `pairs` are by shard, and `node` is sorted.

        Sums cost less for each row on many rows. So small parts of shards are taken together,
        unless the shards lie at several workers.
        """
        most = shards.ROWS if candidates.table.engine.width == 1 else 0
        together: list[Part[Pairs]] = []
        cuts = node.searchsorted([run.stop for run in self.runs[:-1]])
        for shard, own in enumerate(np.split(node, cuts)):
            if len(own) or shard == 0:
                if together and len(own) + sum(len(part.rows) for part in together) > most:
                    yield candidates.histograms(together)
                    together = []
                among = own - self.runs[shard].start
                together.append(Part(shard, self.rows[own], pairs[shard], among))
        yield candidates.histograms(together)


class TreeColumns:
    """A party's binned columns. It samples them for each tree."""

    def __init__(self, site: Site, split: Split) -> None:
        self._site, self.table = site, BinnedTable(split, site.params(BoostingParams).max_bin)
        self.all = Candidates(self.table, list(range(len(self.table.columns))))
        self._constraints = constraints_of(site, split.train)

    def directions(self, candidates: Candidates) -> Directions | None:
        return directions_of(candidates.rules(), self._constraints) if self._constraints else None

    def drawn(self, tree: int) -> list[int]:
        """The columns of that tree's sample."""
        site, count = self._site, len(self.table.columns)
        share = site.params(BoostingParams).colsample_bytree
        place = [site.job.guest, *site.job.hosts].index(site.name)
        chosen = site.random(_COLUMNS, tree, place).permutation(count)
        return sorted(chosen[: max(1, int(share * count))].tolist())

    def candidates(self, tree: int) -> Candidates:
        if self._site.params(BoostingParams).colsample_bytree == 1:
            return self.all
        return Candidates(self.table, self.drawn(tree))
