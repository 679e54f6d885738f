"""Plain numbers as a mantissa modulo n and an exponent."""

from __future__ import annotations

import math
import numbers
import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from fastahe._errors import RangeError, TooLargeError, UsageError

__all__ = ["EncodedNumber"]


def as_scalar(value: object) -> int | float | None:
    """A Python number for any real scalar, and None for anything else."""
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if not isinstance(value, numbers.Real | Decimal):
        is_wrapped = getattr(value, "shape", None) == () and not isinstance(value, np.generic)
        return as_scalar(value.item()) if is_wrapped else None  # type: ignore[attr-defined]
    if not math.isfinite(value):
        raise UsageError("A value is NaN or infinite. Replace or drop it.")
    return float(value)


def require_scalar(value: object) -> int | float:
    if (scalar := as_scalar(value)) is None:
        raise TypeError(f"Expected an integer or a float, not {type(value).__name__}.")
    return scalar


def require_room(public_key: Any, mantissa: int) -> None:
    if abs(mantissa) > public_key.max_int:
        raise TooLargeError(
            "The value is too large for the key. Scale it down, or use a larger n_length with "
            "--backend paillier."
        )


class EncodedNumber:
    """The number `encoding` · BASE^`exponent`. The top third of the residues are negative."""

    BASE = 16
    LOG2_BASE = 4.0
    FLOAT_MANTISSA_BITS = sys.float_info.mant_dig
    # The fractional bits that `precision` has asked for. A power of 16 could take three more.
    _frac_bits: int | None = None

    def __init__(self, public_key: Any, encoding: int, exponent: int) -> None:
        self.public_key, self.encoding, self.exponent = public_key, encoding, exponent

    @classmethod
    def encode(
        cls,
        public_key: Any,
        scalar: Any,
        precision: float | None = None,
        max_exponent: int | None = None,
    ) -> EncodedNumber:
        """Exactly, unless `precision` allows a coarser exponent."""
        value = require_scalar(scalar)
        if precision is not None:
            exponent = math.floor(math.log(precision, cls.BASE))
        elif isinstance(value, int):
            exponent = 0
        else:
            exponent = math.floor((math.frexp(value)[1] - cls.FLOAT_MANTISSA_BITS) / cls.LOG2_BASE)
        exponent = exponent if max_exponent is None else min(exponent, max_exponent)
        encoded = cls._of(
            public_key, round(Fraction(value) / Fraction(cls.BASE) ** exponent), exponent
        )
        encoded._frac_bits = None if precision is None else 1 - math.frexp(precision)[1]
        return encoded

    @classmethod
    def _of(cls, public_key: Any, mantissa: int, exponent: int) -> EncodedNumber:
        require_room(public_key, mantissa)
        return cls(public_key, mantissa % public_key.n, exponent)

    def _mantissa(self) -> int:
        n, largest = self.public_key.n, self.public_key.max_int
        if not 0 <= self.encoding < n:
            raise UsageError("The encoding is not between 0 and n. Check the key.")
        if largest < self.encoding < n - largest:
            raise RangeError("The number has overflowed. Use smaller values or a larger n_length.")
        return int(self.encoding if self.encoding <= largest else self.encoding - n)

    def decode(self) -> int | float:
        """An integer, unless the exponent is negative."""
        value = self._mantissa() * Fraction(self.BASE) ** self.exponent
        return int(value) if self.exponent >= 0 else float(value)

    def decrease_exponent_to(self, new_exp: int) -> EncodedNumber:
        require_lower(self.exponent, new_exp)
        return self._of(
            self.public_key, self._mantissa() * self.BASE ** (self.exponent - new_exp), new_exp
        )


def require_lower(old: int, new: int) -> None:
    if new > old:
        raise UsageError(f"The exponent can only fall, and {new} is above {old}.")
