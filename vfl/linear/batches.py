"""The rows of each step."""

from typing import TypeAlias

import numpy as np

from vfl.data.rows import Positions
from vfl.linear.params import LinearParams
from vfl.role.context import Site

Batch: TypeAlias = Positions | slice
# Sets this use of the seed apart from others.
_PURPOSE = 1


def make_batches(site: Site, rows: int) -> list[Batch]:
    """The same in every epoch, or a host would collect ever new equations for the labels.

    None is smaller than `batch_size`.
    """
    count = rows // (site.params(LinearParams).batch_size or rows)
    if count <= 1:
        return [slice(None)]
    shuffled = site.random(_PURPOSE).permutation(rows)
    return [np.sort(batch) for batch in np.array_split(shuffled, count)]
