"""The kinds of arrays that every layer passes around."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Positions: TypeAlias = NDArray[np.int64]
Bits: TypeAlias = NDArray[np.bool_]


def as_bits(rows: Positions, size: int) -> Bits:
    bits = np.zeros(size, bool)
    bits[rows] = True
    return bits
