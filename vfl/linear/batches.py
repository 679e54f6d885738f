"""The rows of each step."""

import zlib
from typing import TypeAlias

import numpy as np

from vfl.data.rows import Positions
from vfl.errors import RunError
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


def make_batches(site: Site, rows: int) -> list[Batch]:
    """The same in every epoch, or a host would collect ever new equations for the labels.

    None is smaller than `batch_size`.
    """
    count = rows // (site.params(LinearParams).batch_size or rows)
    if count <= 1:
        return [slice(None)]
    _require_the_known_order()
    shuffled = _permutation(site.job.seed, rows)
    return [np.sort(batch) for batch in np.array_split(shuffled, count)]
