"""Encrypted vectors of real numbers, so that formulas can be written as they are in the papers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from vfl.arrays import Floats, Integers
from vfl.role.encrypted import EncryptedRows


@dataclass(frozen=True)
class FixedPoint:
    """The numbers ([[hidden]] + known) / unit.

    Dividing only changes the unit, and plain terms gather in `known`. So a formula costs one
    encrypted addition for each row, when its `integers` are asked for.
    """

    hidden: EncryptedRows
    unit: int
    known: Integers | int = 0

    def __truediv__(self, divisor: int) -> FixedPoint:
        return replace(self, unit=self.unit * divisor)

    def __add__(self, plain: Floats) -> FixedPoint:
        return replace(self, known=self.known + np.rint(plain * self.unit).astype(np.int64))

    def __sub__(self, plain: Floats) -> FixedPoint:
        return self + -plain

    def integers(self) -> EncryptedRows:
        """The numbers times `unit`."""
        return self.hidden + np.broadcast_to(self.known, len(self.hidden))
