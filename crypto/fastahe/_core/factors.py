"""Plain factors and divisors of encrypted arrays, and what rounding takes from them."""

import math
import numbers
import warnings
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastahe._core.encoding import Encoded, as_numbers, encode, magnitude
from fastahe._errors import PrecisionWarning, UsageError

Plain: TypeAlias = Encoded | ArrayLike
_TOLERATED_LOSS = 0.01
# A float divisor becomes a fraction with a denominator up to this, which multiplies the integers.
_LARGEST_DENOMINATOR = 2**16


def as_constant(plain: Encoded) -> Encoded:
    """A single number counts as its own bound."""
    return plain if plain.shape else replace(plain, _bound=magnitude(plain._integers))


def as_factor(other: Plain, *, of_matrix_product: bool = False) -> Encoded:
    """Warns if the default scale is too coarse. Whoever has called `encode` has chosen one."""
    if isinstance(other, Encoded):
        return other
    given = as_numbers(other)
    plain = as_constant(encode(given))
    if given.dtype.kind == "f":
        sizes, losses = np.abs(given, dtype=np.float64), np.abs(plain.values - given)
        if of_matrix_product and given.ndim == 2:
            # Any large matrix has a few tiny entries. Whole rows and columns are what counts.
            sizes, losses = _margins(sizes), _margins(losses)
        if np.any(losses > _TOLERATED_LOSS * sizes):
            warnings.warn(
                f"A plain factor loses over 1% when it is rounded to {plain.frac_bits} fractional "
                "bits. Give it more with fastahe.encode(factor, frac_bits=…), or divide by its "
                "reciprocal.",
                PrecisionWarning,
                stacklevel=4,
            )
    return plain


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
