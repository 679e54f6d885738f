"""Fits FATE's floats into about 50 bits.

FATE expects a plaintext of 1,000 bits. It scales features by 2²³, multiplies, and scales back. Here
a vector is integers times one unit. A scalar only changes that unit, and a plain tensor keeps its
leading bits. Too many bits end in an error, and so do too few.
"""

from __future__ import annotations

import math
import warnings
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastahe._core.array import EncryptedArray
from fastahe._core.encoding import INT64_MAX, TOLERATED_LOSS, as_numbers, magnitude
from fastahe._core.factors import loses_many
from fastahe._core.keys import PublicKey
from fastahe._core.settings import precision_bits
from fastahe._errors import PrecisionWarning, RangeError, UsageError
from fastahe.fate._context import MODEL, Model

MAX_BITS = 50
Values = NDArray[Any]
_ONE, _TWO = Fraction(1), Fraction(2)
# The bits of a histogram's sums: few enough to be found at once, in milliseconds, or at all.
_QUICK_BITS, _USUAL_BITS, _MOST_BITS = 30, 40, 44
_MANY_ROWS = 8
_FINER = "Standardise the columns and the target, or raise --frac-bits (FASTAHE_FRAC_BITS)."


def overflow() -> RangeError:
    return RangeError(
        f"A number of FATE's does not fit the {MAX_BITS} bits that fastahe has for it. Standardise "
        "the columns and the target, use smaller batches, or lower --frac-bits "
        "(FASTAHE_FRAC_BITS). A model that diverges also ends here."
    )


def _sizes_and_losses(values: Values, rounded: Values, axis: Any) -> tuple[Values, Values]:
    given = values.astype(np.float64)
    return np.abs(given).sum(axis), np.abs(rounded - given).sum(axis)


def _is_loss_term(values: Values) -> bool:
    """A single number of a regression's guest, which may vanish beside the loss."""
    return MODEL.get() is Model.REGRESSION and values.size == 1


def _require_fine(values: Values, rounded: Values) -> None:
    # What a host encrypts is only added to the guest's residuals or loss.
    if MODEL.get() is Model.REGRESSION_HOST or _is_loss_term(values):
        return
    sizes, losses = _sizes_and_losses(values, rounded, 0 if len(values) >= _MANY_ROWS else None)
    if np.any(losses > TOLERATED_LOSS * sizes):
        raise UsageError(f"A tensor would lose over 1% to rounding. {_FINER}")


def _check_factors(factors: Values, rounded: Values, axis: Any) -> None:
    sizes, losses = _sizes_and_losses(factors, rounded, axis)
    if not np.any(losses > TOLERATED_LOSS * sizes):
        return
    if factors.size >= _MANY_ROWS * sizes.size or loses_many(sizes, losses):
        raise UsageError(f"A plain factor would lose over 1% beside larger ones. {_FINER}")
    message = f"A few tiny entries of a plain factor lose over 1% to rounding. {_FINER}"
    warnings.warn(message, PrecisionWarning, stacklevel=1)


def _exponent(values: Values) -> int:
    """Of the least power of two that is above them all."""
    return math.frexp(float(np.abs(values.astype(np.float64)).max(initial=0)))[1]


def _log2(unit: Fraction) -> int:
    """To within 1."""
    return unit.numerator.bit_length() - unit.denominator.bit_length()


def _odd_part(number: int) -> int:
    return number // (number & -number)


def in_units(values: Values, unit: Fraction) -> NDArray[np.int64]:
    if unit == 1 and values.dtype.kind != "f":
        return values.astype(np.int64)
    scaled = np.rint(as_numbers(values).astype(np.float64) / float(unit))
    if np.any(np.abs(scaled) >= INT64_MAX):
        raise overflow()
    return np.asarray(scaled, np.int64)


def unit_for(values: Values) -> Fraction:
    """Floats have the usual fractional bits, and large ones four more leading bits than that."""
    if values.dtype.kind != "f":
        return _ONE
    return _TWO ** (max(0, _exponent(values) - 4) - precision_bits())


def unit_for_sums(bits: int) -> Fraction:
    """For rows whose sums stay under 2^bits."""
    if bits > _MOST_BITS:
        raise overflow()
    return _TWO ** -max(0, _QUICK_BITS - bits, min(precision_bits(), _USUAL_BITS - bits))


class Scaled(NamedTuple):
    """Encrypted numbers along the first axis. A second axis, if any, has the two lanes."""

    key: PublicKey
    integers: EncryptedArray
    unit: Fraction
    # The leading bits that plain tensors have taken so far, or None for exact whole numbers.
    spent: int | None

    @classmethod
    def encrypt(cls, key: PublicKey, values: Values, unit: Fraction) -> Scaled:
        integers, lanes = in_units(values, unit), values.ndim == 2
        if magnitude(integers) >> (MAX_BITS - 1):
            raise overflow()
        _require_fine(values, integers * float(unit))
        array = key.encrypt(integers, bound=2**MAX_BITS if lanes else None, lanes=lanes)
        return cls(key, array, unit, 0 if values.dtype.kind == "f" else None)

    def with_integers(self, integers: EncryptedArray) -> Scaled:
        return self._replace(integers=integers)

    def in_unit(self, unit: Fraction) -> Scaled:
        factor = round(self.unit / unit)
        if abs(factor) > INT64_MAX:
            raise overflow()
        integers = self.integers if factor == 1 else self.integers * factor
        return self._replace(integers=integers, unit=unit)

    def plus(self, values: Values) -> Scaled:
        halvings = max(0, _log2(self.unit / unit_for(values)))
        if self.spent is None and values.dtype.kind == "f":
            return self._replace(spent=0).plus(values)
        own = self.in_unit(self.unit / 2**halvings)
        integers = in_units(values, own.unit)
        if not self.spent:
            _require_fine(values, integers * float(own.unit))
        return own.with_integers(own.integers + integers)

    def times_scalar(self, scalar: float) -> Scaled:
        if scalar == 0 or (isinstance(scalar, int) and self.spent is None):
            return self.times_tensor(np.asarray(int(scalar)))
        mantissa, exponent = math.frexp(abs(as_numbers(scalar).item()))
        # This finds 1 / rows again, from its float.
        ratio = Fraction(mantissa).limit_denominator(2**26) * _TWO**exponent
        integers = self.integers if scalar > 0 else -self.integers
        return Scaled(self.key, integers, self.unit * ratio, self.spent or 0)

    def times_tensor(self, factors: Values) -> Scaled:
        """A matrix product may follow, so this one leaves it some bits."""
        weights, product = self._round_factors(factors, precision_bits() * 3 // 4, axis=())
        return product.with_integers(self.integers * weights)

    def left_product(self, matrix: Values, columns: int) -> Scaled:
        weights, product = self._round_factors(matrix, precision_bits(), axis=1)
        rows = self.integers.reshape(matrix.shape[1], columns)
        return product.with_integers(rows.__rmatmul__(weights).reshape(-1))

    def right_product(self, matrix: Values, rows: int) -> Scaled:
        weights, product = self._round_factors(matrix, precision_bits(), axis=0)
        columns = self.integers.reshape(rows, len(matrix))
        return product.with_integers((columns @ weights).reshape(-1))

    def _round_factors(self, factors: Values, bits: int, axis: Any) -> tuple[Values, Scaled]:
        """With the scale of the product. The factors along `axis` go into one result."""
        if self.spent is None and factors.dtype.kind != "f":
            return factors.astype(np.int64), self
        precision, spent = precision_bits(), self.spent or 0
        bits = min(bits, max(precision // 2, precision * 3 // 2 - spent))
        # Below this, a number near 1 that is added later would be slow to find.
        finest = -2 * precision - 12 - _log2(self.unit)
        step = _TWO ** max(_exponent(as_numbers(factors)) - bits, min(finest, 0))
        weights = in_units(factors, step)
        # A regression's loss has one term of the two parties' scores, which start near zero.
        if not (step == _TWO**finest and _is_loss_term(factors.sum(axis))):
            _check_factors(factors, weights * float(step), axis)
        # Whole numbers and halves need few bits.
        bits_set = int(np.bitwise_or.reduce(weights, axis=None))
        common = (bits_set & -bits_set) or 1
        spent += magnitude(weights // common).bit_length()
        return weights // common, self._replace(unit=self.unit * step * common, spent=spent)

    def for_export(self) -> Scaled:
        """The unit travels in the clear. So a scalar goes into the integers now, unless it is a
        power of two over a whole number, as 2 / rows is.
        """
        if _odd_part(self.unit.numerator) == 1:
            return self
        if _odd_part(self.unit.denominator) == 1 and _odd_part(self.unit.numerator) < 2**16:
            return self.in_unit(self.unit / _odd_part(self.unit.numerator))
        return self.in_unit(_TWO ** (_log2(self.unit) - precision_bits()))


def on_one_scale(parts: list[Scaled]) -> list[Scaled]:
    units = {part.unit for part in parts}
    unit = min(units)
    while any(
        (each / unit).denominator > 1 and each / unit < 2 ** precision_bits() for each in units
    ):
        unit /= 2
    spent = max((part.spent for part in parts if part.spent is not None), default=None)
    if len(units) == 1 and all(part.spent == spent for part in parts):
        return parts
    return [part.in_unit(unit)._replace(spent=spent) for part in parts]
