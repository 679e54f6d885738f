"""Fixed point: numbers as integers with a public scale."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastahe._core.settings import whole_number
from fastahe._errors import RangeError, UsageError

FLOAT_FRAC_BITS = 16
FRAC_BITS = range(1001)
INT64_MAX = 2**63 - 1
# The share of their size that numbers may lose to a scale that nobody has chosen.
TOLERATED_LOSS = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Encoded:
    """Plain numbers in fixed point, ready to combine with encrypted ones. `encode` makes them."""

    _integers: NDArray[np.signedinteger[Any]]
    frac_bits: int
    """The fractional bits of its scale."""
    # On the integers.
    _bound: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        """As in numpy."""
        return self._integers.shape

    @property
    def values(self) -> NDArray[Any]:
        """The numbers after rounding."""
        return decode(self._integers, self.frac_bits)

    @property
    def T(self) -> Encoded:
        """The transpose."""
        return replace(self, _integers=self._integers.T)

    def __len__(self) -> int:
        return len(self._integers)

    def __getitem__(self, index: Any) -> Encoded:
        return replace(self, _integers=np.asarray(self._integers[index]))

    def __repr__(self) -> str:
        return f"<Encoded shape={self.shape} frac_bits={self.frac_bits}>"


def encode(values: ArrayLike, frac_bits: int | None = None, bound: float | None = None) -> Encoded:
    """Rounds an array or a PyTorch tensor to multiples of 2^−`frac_bits`, with ties to even.

    `frac_bits` defaults to 0 for integers and 16 for floats. The scale is public, so it never
    follows the values. Instead the default raises `UsageError` if the array would lose over 1% of
    its total size. The error names a scale that follows that size to a power of 16, so if the size
    is secret, choose one without looking at the values. A `frac_bits` that you pass is used as it
    is. `bound` limits the magnitudes.
    """
    array = as_numbers(values)
    if frac_bits is None:
        frac_bits = FLOAT_FRAC_BITS if array.dtype.kind == "f" else 0
        require_fine(array, frac_bits, "Pass frac_bits={} or more, or scale them up")
    frac_bits = whole_number("frac_bits", frac_bits, FRAC_BITS)
    limit = None if bound is None else scale_bound(bound, frac_bits)
    integers = _scale(array, frac_bits)
    if limit is not None:
        require_within(integers, limit, "is past its bound. Clip the values, or raise the bound")
    # The native matrix product reads small weights without widening them.
    narrow = limit is not None and limit < 2**15
    return Encoded(
        integers.astype(np.int16 if narrow else np.int64, copy=integers is array), frac_bits, limit
    )


def require_fine(array: NDArray[Any], frac_bits: int, cure: str) -> None:
    """The scale is public, so it must not follow the values. `cure` gets one that would do."""
    if array.dtype.kind != "f":
        return
    sizes = np.abs(array, dtype=np.float64)
    # Rounding takes half a unit at most, so most arrays need no closer look.
    if TOLERATED_LOSS * sizes.sum() >= math.ldexp(sizes.size, -frac_bits - 1):
        return
    rounded = np.ldexp(np.rint(np.ldexp(sizes, frac_bits)), -frac_bits)
    if np.abs(rounded - sizes).sum() > TOLERATED_LOSS * sizes.sum():
        enough = 8 - 4 * (math.frexp(sizes.sum() / sizes.size)[1] // 4)
        raise UsageError(
            f"The values would lose over 1% when rounded to {frac_bits} fractional bits. "
            f"{cure.format(enough)}."
        )


def decode(integers: NDArray[Any], frac_bits: int, divisor: int = 1) -> NDArray[Any]:
    if frac_bits == 0 and divisor == 1:
        return integers.astype(np.int64)
    scaled = np.asarray(np.ldexp(integers.astype(np.float64), -frac_bits))
    return scaled if divisor == 1 else np.asarray(scaled / divisor)


def scale_bound(bound: float, frac_bits: int, divisor: int = 1) -> int:
    """The bound on the integers. Rounding is monotonic, so it holds whenever `bound` does."""
    if not isinstance(bound, numbers.Real) or not 0 <= bound < math.inf:
        raise UsageError("bound must be a finite number, and not negative.")
    exact = Fraction(int(bound)) if isinstance(bound, numbers.Integral) else Fraction(float(bound))
    return round(exact * (divisor << frac_bits))


def magnitude(integers: NDArray[Any]) -> int:
    return max(int(integers.max()), -int(integers.min())) if integers.size else 0


def require_within(integers: NDArray[Any], limit: int, complaint: str) -> None:
    if magnitude(integers) > limit:
        raise RangeError(f"{_first((integers > limit) | (integers < -limit))} {complaint}.")


def _first(offending: NDArray[Any]) -> str:
    index = [int(place) for place in np.argwhere(offending)[0]]
    return f"The value at {index}" if index else "The value"


def as_numbers(values: object) -> NDArray[Any]:
    """An array of integers, perhaps Python's own, or of finite floats."""
    if type(values).__module__.startswith("torch"):
        tensor: Any = values
        values = (tensor.double() if tensor.is_floating_point() else tensor).detach().cpu().numpy()
    if np.ndim(getattr(values, "mask", 0)) and np.ma.is_masked(values):
        raise UsageError("Some values are masked. Fill them in first.")
    try:
        array = np.asarray(values)
        # numpy makes floats of a list that mixes 2^63 with smaller integers.
        if (
            isinstance(values, list | tuple)
            and array.dtype.kind == "f"
            and np.any(array >= 2.0**63)
        ):
            array = np.asarray(values, object)
    except UsageError:
        raise
    except ValueError:
        raise UsageError("Expected numbers in rows of equal length.") from None
    if array.dtype.kind == "O" and all(isinstance(item, numbers.Real) for item in array.flat):
        if all(isinstance(item, numbers.Integral) for item in array.flat):
            return array
        try:
            array = array.astype(np.float64)
        except OverflowError:
            raise RangeError("A value is too large for any key. Scale the values down.") from None
    if array.dtype.kind not in "biuf":
        raise UsageError("Expected integers or floats. Convert the values first.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise UsageError(f"{_first(~np.isfinite(array))} is NaN or infinite. Replace or drop it.")
    return array


def _scale(array: NDArray[Any], frac_bits: int) -> NDArray[Any]:
    too_large = f"is too large for frac_bits={frac_bits}. Lower that, or scale the values down"
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            wide = array.astype(np.result_type(array, np.float64), copy=False)
            scaled = np.asarray(np.rint(np.ldexp(wide, frac_bits)))
        if np.any(outside := np.abs(scaled) >= 2.0**63):
            raise RangeError(f"{_first(outside)} {too_large}.")
        return scaled.astype(np.int64)
    require_within(array, INT64_MAX >> frac_bits, too_large)
    if frac_bits == 0 and array.dtype.kind == "i":
        return array
    return np.asarray(array.astype(np.int64) << min(frac_bits, 62))
