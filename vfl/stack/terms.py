"""The numbers on which the guest and the hosts of StackBoost agree."""

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.role import keys
from vfl.role.context import Site
from vfl.stack.draws import MOST_DEVIATIONS

# No rounded gradient is larger in size. One step of those is the unit of all that follows.
LARGEST = 32
# A host's noise on a sum of gradients has at least the first deviation, and grows with the sum's
# own, of which it is the second's share. That on a count is in customers.
SUM_NOISE, SHARE_OF_SPREAD, COUNT_NOISE = 8, 0.2, 4
# The noise on a sum of scores is the sum of so many phantom rows' scores, with random weights.
PHANTOMS = 16
# A spread is the deviation of a row's gradient, with what it shares with its customer's others.
LARGEST_SPREAD = 4 * LARGEST
# A host offers no split with fewer customers on a side.
LEAST_CUSTOMERS = 32
# Leaves and a host's score are in so many steps to the unit, until the score is rounded.
FINE = 2**12
LARGEST_LEAF = 16 * LARGEST * FINE
LEVEL_BITS = 6
LEVELS = 2**LEVEL_BITS
# So many of a host's columns compete below a root.
COLUMNS_BELOW = 32
# The multipliers that the guest tries. They travel in pairs.
PROBES = 8


def sum_noise(spread: float, rows: Floats | Integers) -> Floats:
    """The deviation of a host's noise on the sum of so many rows' gradients."""
    return np.asarray(np.maximum(SUM_NOISE, SHARE_OF_SPREAD * spread * np.sqrt(rows)))


def largest_sum(rows: int) -> int:
    """Of so many rows' gradients, with the two draws of noise that it may have."""
    return rows * LARGEST + 2 * MOST_DEVIATIONS * int(sum_noise(LARGEST_SPREAD, np.array(rows)) + 1)


def require_room(site: Site, rows: int) -> None:
    keys.require_few_rows(site.job.backend, rows)
    keys.require_room(site.job.backend, largest_sum(rows), "use fewer rows")
