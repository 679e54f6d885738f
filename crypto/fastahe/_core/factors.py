"""Plain factors and divisors of encrypted arrays, and what rounding takes from them."""

import math
import numbers
import warnings
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastahe._core.encoding import (
    FLOAT_FRAC_BITS,
    TOLERATED_LOSS,
    Encoded,
    as_numbers,
    encode,
    magnitude,
)
from fastahe._errors import PrecisionWarning, UsageError

Plain: TypeAlias = Encoded | ArrayLike
# The share of a factor's entries that may be tiny by chance, and the length of a telling row.
_ODD_SHARE, _LONG_ROW = 0.1, 8
# A float divisor becomes a fraction with a denominator up to this, which multiplies the integers.
_LARGEST_DENOMINATOR = 2**16


def as_constant(plain: Encoded) -> Encoded:
    """A single number counts as its own bound."""
    return plain if plain.shape else replace(plain, _bound=magnitude(plain._integers))


def as_factor(other: Plain, *, of_matrix_product: bool = False) -> Encoded:
    """Refuses a default scale that is too coarse. Whoever has called `encode` has chosen one."""
    if isinstance(other, Encoded):
        return other
    given = as_numbers(other)
    if given.dtype.kind != "f":
        return as_constant(encode(given))
    plain = as_constant(encode(given, FLOAT_FRAC_BITS))
    sizes, losses = np.abs(given, dtype=np.float64), np.abs(plain.values - given)
    is_matrix = of_matrix_product and given.ndim == 2
    if is_matrix:
        # Any large matrix has a few tiny entries. Whole rows and columns are what counts.
        sizes, losses = _margins(sizes), _margins(losses)
    if np.any(losses > TOLERATED_LOSS * sizes):
        loss = (
            f"over 1% when it is rounded to {plain.frac_bits} fractional bits. Give it more with "
            "fastahe.encode(factor, frac_bits=…), or divide by its reciprocal."
        )
        if (is_matrix and min(given.shape) >= _LONG_ROW) or loses_many(sizes, losses):
            raise UsageError(f"A plain factor would lose {loss}")
        message = f"A plain factor has a few tiny entries, each of which loses {loss}"
        warnings.warn(message, PrecisionWarning, stacklevel=4)
    return plain


def loses_many(sizes: NDArray[Any], losses: NDArray[Any]) -> bool:
    """Whether more entries lose over 1% than the odd ones that any long array has."""
    lossy = np.count_nonzero(losses > TOLERATED_LOSS * sizes)
    return bool(lossy > _ODD_SHARE * np.count_nonzero(sizes))


def _margins(matrix: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([matrix.sum(axis=0), matrix.sum(axis=1)])


def as_divisor(other: Any) -> Fraction:
    """A whole number as it is, and any other as a fraction that is within 2⁻¹⁶ of its size."""
    given = as_numbers(other)
    if given.ndim:
        raise UsageError("Only a single number can divide. Multiply by an array of reciprocals.")
    value = given.item()
    if value == 0:
        raise UsageError("An encrypted array cannot be divided by zero.")
    if isinstance(value, numbers.Integral) or (value % 1 == 0 and abs(value) < 2**53):
        return Fraction(int(value))
    mantissa, exponent = math.frexp(value)
    return Fraction(mantissa).limit_denominator(_LARGEST_DENOMINATOR) * Fraction(2) ** exponent
