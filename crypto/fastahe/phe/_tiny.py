"""Floats that the usual fractional bits would round too far.

A scale is public, so it must not follow the value. A tiny float thus has the usual ciphertext, and
what rounding took from it, its rest, is added back after decryption. An export holds the rest in a
second ciphertext, the note, which any other float has too.

Notes do not add up. If they did, the key's holder would get two sums in place of one, and a mask
would hide only the first. So whoever computes on a received float and sends the result on has just
the usual bits. That does no harm beside larger floats, and without those an export is refused.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

from fastahe._core.encoding import TOLERATED_LOSS
from fastahe._errors import UsageError
from fastahe.phe._forms import Number, Terms
from fastahe.phe._scales import round_to

# The leading bits that every float keeps.
LEADING_BITS = 8
# A note is a small floating-point number, whose mantissa and exponent each have this many bits.
_NOTE_BITS = 11


def is_tiny(value: Number, frac_bits: int) -> bool:
    least = math.ldexp(1, min(LEADING_BITS - frac_bits, -4))
    return -least < value < least


def rest_of(value: Number, frac_bits: int) -> float:
    return float(value - math.ldexp(round_to(value, frac_bits), -frac_bits))


def known_rest(terms: Terms) -> float:
    """That of the terms that were encrypted in this process."""
    return math.fsum(weight * atom.rest for atom, weight in terms.items() if atom.rest)


def to_note(rest: float, frac_bits: int) -> int:
    """It is relative to the last bit, so that it follows the program's exponent."""
    mantissa, exponent = math.frexp(math.ldexp(rest, frac_bits))
    return (round_to(mantissa, _NOTE_BITS) << _NOTE_BITS) - exponent


def from_note(note: int, frac_bits: int) -> float:
    mantissa, shift = divmod(note, 1 << _NOTE_BITS)
    return math.ldexp(mantissa, -_NOTE_BITS - shift - frac_bits)


def notes_matter(terms: Terms, value: Fraction, constant: Number) -> bool:
    """Whether received terms may have rests that reach the leading bits, with or without a mask."""
    most = sum(
        math.ldexp(math.fabs(weight), LEADING_BITS - 1 - atom.frac_bits)
        for atom, weight in terms.items()
        if atom.note is not None
    )
    return bool(most) and min(math.fabs(value), math.fabs(value - constant)) < most


@dataclass
class Tally:
    """The floats that a process has encrypted under one key, taken as one array."""

    size: float = 0
    loss: float = 0

    def add(self, value: Number, rest: float) -> None:
        self.size += math.fabs(value)
        self.loss += abs(rest)

    def require_fine(self) -> None:
        if self.loss > TOLERATED_LOSS * self.size:
            raise UsageError(
                "The floats encrypted so far are so small that whoever computes on their exports "
                "would lose over 1%. Pass one precision= for all of them to encrypt, raise "
                "--frac-bits (FASTAHE_FRAC_BITS), scale them up, or run with --backend paillier."
            )
