"""Fits a sum of products into about 50 bits.

Too fine a scale overflows, which is an error. Too coarse a scale would be wrong in silence. So each
weight keeps its leading bits, unless its whole term is far smaller than the others.
"""

import math
import warnings
from collections.abc import Iterator
from fractions import Fraction

from fastahe._errors import PrecisionWarning, RangeError
from fastahe.phe._forms import Atom, Number

# What the weights may lose to make room for a large mask.
_SPARE_BITS = 3


def overflow() -> RangeError:
    return RangeError(
        "The result does not fit this backend's range. Use fewer fractional bits (--frac-bits, or "
        "FASTAHE_FRAC_BITS) or smaller masks, or run with --backend paillier."
    )


def exact_bits(value: Number) -> int:
    """The fractional bits that hold it without rounding."""
    return (value.as_integer_ratio()[1] - 1).bit_length()


def to_integer(value: Number, frac_bits: int) -> int:
    if isinstance(value, float):
        integer = round(math.ldexp(value, frac_bits))
    else:
        integer = round(
            value * (1 << frac_bits) if frac_bits >= 0 else Fraction(value, 1 << -frac_bits)
        )
    if value and not integer:
        message = "A value that is not zero rounds to zero. Raise --frac-bits, or scale it up."
        warnings.warn(message, PrecisionWarning, stacklevel=1)
    return integer


def order_of(value: Number) -> int:
    return max(0, math.frexp(value)[1] - 1) // 4


def term_sizes(terms: dict[Atom, Number]) -> list[float]:
    return [math.fabs(weight) * 16**atom.order for atom, weight in terms.items()]


def _weight_bits(terms: dict[Atom, Number], precision: int) -> Iterator[int]:
    typical = math.frexp(math.hypot(*term_sizes(terms)) / math.sqrt(len(terms)))[1]
    for atom, weight in terms.items():
        most = precision - 2 + max(0, 4 * atom.order - typical)
        if atom.frac_bits == 0:
            # Nothing tells an integer's size, but it leaves the weight far more room.
            most += precision + 8
        yield max(0, min(exact_bits(weight), precision - 1 - math.frexp(weight)[1], most))


def choose_scale(terms: dict[Atom, Number], constant: Number, precision: int, limit: int) -> int:
    """The fractional bits of the result."""
    least = max([min(exact_bits(constant), precision), *(atom.frac_bits for atom in terms)])
    bits = list(_weight_bits(terms, precision)) if terms else []
    wanted = max([least, *(atom.frac_bits + each for atom, each in zip(terms, bits, strict=True))])
    room = limit.bit_length() - 1 - math.ceil(max(constant, -constant)).bit_length()
    if constant and room < max(least, wanted - _SPARE_BITS):
        raise overflow()
    return min(wanted, room) if constant else wanted
