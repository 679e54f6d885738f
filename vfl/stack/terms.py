"""The numbers on which the guest and the hosts of StackBoost agree."""

from vfl.role import keys
from vfl.role.context import Site
from vfl.stack.draws import MOST_DEVIATIONS

# No rounded gradient is larger in size. One step of those is the unit of all that follows.
LARGEST = 32
# The deviations of a host's noise: on a sum of gradients, and on a count.
SUM_NOISE, COUNT_NOISE = 8, 4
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


def largest_sum(rows: int) -> int:
    """Of so many rows' gradients, with its noise."""
    return rows * LARGEST + MOST_DEVIATIONS * SUM_NOISE


def require_room(site: Site, rows: int) -> None:
    keys.require_room(site.job.backend, largest_sum(rows), "use fewer rows")
