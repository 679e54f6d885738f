"""The rows of each step."""

import math
import zlib
from typing import TypeAlias

import numpy as np

from fastahe import plugin
from vfl.arrays import Positions
from vfl.errors import InputError, RunError
from vfl.linear.features import RESIDUAL_BOUND
from vfl.linear.params import LinearParams
from vfl.role.context import Site

Batch: TypeAlias = Positions | slice
# Sets this use of the seed apart from others.
_PURPOSE = 1
# The CRC-32 of 1,000 rows in the order that the seed 0 gives them.
_KNOWN_ANSWER = 0xCFC3BD45


def _permutation(seed: int, rows: int) -> Positions:
    """NumPy promises to keep the streams of these two classes, but not that of a `Generator`."""
    return np.random.RandomState(np.random.PCG64([seed, _PURPOSE])).permutation(rows)


def _require_the_known_order() -> None:
    """Each party draws the batches for itself, and again when it resumes."""
    if zlib.crc32(_permutation(0, 1000).astype("<i8").tobytes()) != _KNOWN_ANSWER:
        raise RunError(
            f"NumPy {np.__version__} shuffles unlike other versions, so the parties' batches would "
            "differ. Install another version, or remove `batch_size`.",
            public=True,
        )


def _count(site: Site, rows: int) -> int:
    return max(1, rows // (site.params(LinearParams).batch_size or rows))


def require_batches_fit(site: Site, rows: int, largest_feature: int) -> None:
    """Some backends allow for the worst case of every row in a gradient."""
    backend, largest = site.job.backend.name, math.ceil(rows / _count(site, rows))
    limit = plugin.find(backend).worst_case_limit
    if limit is not None and largest > (most := limit // (largest_feature * RESIDUAL_BOUND)):
        raise InputError(
            f"The backend {backend!r} can sum {most:,} rows of {site.name}, and a batch here has "
            "more. Use 'elgamal', set `params.batch_size` to at most half of that, or take the "
            "logarithm of columns with long tails.",
            public=True,
        )


def make_batches(site: Site, rows: int) -> list[Batch]:
    """The same in every epoch, or a host would collect ever new equations for the labels.

    None is smaller than `batch_size`.
    """
    count = _count(site, rows)
    if count == 1:
        return [slice(None)]
    _require_the_known_order()
    shuffled = _permutation(site.job.seed, rows)
    return [np.sort(batch) for batch in np.array_split(shuffled, count)]
