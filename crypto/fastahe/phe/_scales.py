"""Fits a sum of products into about 50 bits.

Too fine a scale overflows, which is an error. Too coarse a scale would be wrong in silence. So each
weight keeps its leading bits, unless its whole term is far smaller than the others. Where terms
cancel, those bits are too few. A sum that is decrypted where it was formed is then corrected by
what its weights lost. One that was exported cannot be, so it carries the size of its error.
"""

import math
from collections.abc import Iterator
from fractions import Fraction

from fastahe._errors import RangeError, TooLargeError
from fastahe.phe._forms import SHARP, Atom, Blur, Number, Terms

# What the weights may lose to make room for a large mask.
_SPARE_BITS = 3
# Nothing public tells an integer's size. Corrections are good for integers up to this one.
_LARGE_INTEGER = 2.0**32
# The leading bits that a correction adds. Few of them keep its logarithm small.
_CORRECTION_BITS = 9
_NEGLIGIBLE = 2.0**-900


def overflow() -> RangeError:
    return TooLargeError(
        "The result does not fit this backend's range. Use fewer fractional bits (--frac-bits, or "
        "FASTAHE_FRAC_BITS) or smaller masks, or run with --backend paillier."
    )


def exact_bits(value: Number) -> int:
    """The fractional bits that hold it without rounding."""
    return (value.as_integer_ratio()[1] - 1).bit_length()


def round_to(value: Number, frac_bits: int) -> int:
    if isinstance(value, float):
        return round(math.ldexp(value, frac_bits))
    return round(value * (1 << frac_bits) if frac_bits >= 0 else Fraction(value, 1 << -frac_bits))


def order_of(value: Number) -> int:
    return max(0, math.frexp(value)[1] - 1) // 4


def term_sizes(terms: Terms) -> list[float]:
    return [math.fabs(weight) * 16**atom.order for atom, weight in terms.items()]


def _weight_bits(terms: Terms, precision: int) -> Iterator[int]:
    typical = math.frexp(math.hypot(*term_sizes(terms)) / math.sqrt(len(terms)))[1]
    for atom, weight in terms.items():
        most = precision - 2 + max(0, 4 * atom.order - typical)
        if atom.frac_bits == 0:
            # Nothing tells an integer's size, but it leaves the weight far more room.
            most += precision + 8
        yield max(0, min(exact_bits(weight), precision - 1 - math.frexp(weight)[1], most))


def choose_scale(terms: Terms, constant: Number, precision: int, limit: int) -> int:
    """The fractional bits of the result."""
    least = max([min(exact_bits(constant), precision), *(atom.frac_bits for atom in terms)])
    bits = list(_weight_bits(terms, precision)) if terms else []
    wanted = max([least, *(atom.frac_bits + each for atom, each in zip(terms, bits, strict=True))])
    room = limit.bit_length() - 1 - math.ceil(max(constant, -constant)).bit_length()
    if constant and room < max(least, wanted - _SPARE_BITS):
        raise overflow()
    return min(wanted, room) if constant else wanted


def _size(atom: Atom, integer_size: float) -> float:
    return float(max(4 * 16**atom.order, integer_size * atom.vague))


def _extent(lost: Terms, integer_size: float) -> float:
    """About the size of these terms' sum, from public sizes alone."""
    return math.hypot(*(weight * _size(atom, integer_size) for atom, weight in lost.items()))


def correction_scale(lost: Terms) -> int:
    """That of the term that may be largest. The others follow in later corrections."""
    atom = max(lost, key=lambda atom: math.fabs(lost[atom]) * _size(atom, _LARGE_INTEGER))
    return atom.frac_bits + _CORRECTION_BITS - math.frexp(lost[atom])[1]


def needs_correction(lost: Terms, size: float, share: float, precision: int) -> bool:
    """A result may lose that share of its size, or the last fractional bit unless it is tiny."""
    last_bit = max(min(2.0**-precision, size / 512), _NEGLIGIBLE)
    return _extent(lost, _LARGE_INTEGER) > max(share * size, last_bit)


def blur_of(terms: Terms, lost: Terms) -> Blur:
    """What the terms bring along, and what their weights have lost."""
    blurred = [(weight, atom.blur) for atom, weight in terms.items() if atom.blur is not SHARP]
    return Blur(
        math.hypot(_extent(lost, 0), *(weight * blur.known for weight, blur in blurred)),
        math.hypot(
            *(weight for atom, weight in lost.items() if atom.vague),
            *(weight * blur.per_integer for weight, blur in blurred),
        ),
    )


def is_usual(lost: Terms, precision: int) -> bool:
    """Whether each term loses only about the last fractional bits, as in any long sum."""
    return _extent(lost, 0) <= min(16 * math.sqrt(len(lost)), 4096) * 2.0**-precision


def require_sharp(value: Number, blur: Blur, integer_size: int, precision: int, cause: str) -> None:
    """Refuses an error of about 1%, unless it is near the last fractional bits."""
    error = math.hypot(blur.known, blur.per_integer * integer_size)
    if error > max(math.fabs(value) / 128, 2.0 ** (8 - precision)):
        raise RangeError(
            f"{cause}, and the result is only good to about ±{error:.1g}. Use more fractional bits "
            "(--frac-bits), scale the values down, or run with --backend paillier."
        )


def is_masked(constant: Number, blur: Blur, precision: int) -> bool:
    """Whether a mask would keep whoever decrypts from seeing that terms have cancelled."""
    return math.fabs(constant) / 64 > blur.known > 2.0 ** (12 - precision)


def sharper_scale(terms: Terms, constant: Number, blurred: Atom, precision: int, limit: int) -> int:
    """One at which the error is near the last fractional bits, as far as there is room."""
    wanted = blurred.frac_bits + math.frexp(blurred.blur.known)[1] + precision - 7
    largest = math.fabs(constant) + 16 * math.hypot(*term_sizes(terms))
    room = limit.bit_length() - 1 - math.frexp(largest)[1]
    return max(blurred.frac_bits, min(wanted, room))
