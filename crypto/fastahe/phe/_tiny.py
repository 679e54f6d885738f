"""Floats that the usual fractional bits would round too far.

A finer scale alone would not do. One tiny value would force it on every sum that it enters, and
leave the ordinary terms no range. So a tiny number has the usual ciphertext, and beside it a twin
at a scale of its own. A sum takes the twins where its tiny terms count.
"""

import math

from fastahe.phe._forms import Atom, Number, Terms
from fastahe.phe._scales import exact_bits, term_sizes

# The leading bits that every float keeps.
_LEADING_BITS = 8
# The bits of an integer that decryption finds within a fraction of a second.
_QUICK_BITS = 44
# No scale is finer than 1,000 bits, and a product needs some of those.
_LEAST_ORDER = -230


def signed_order(value: Number) -> int:
    return (math.frexp(value)[1] - 1) // 4


def twin_bits(order: int) -> int:
    return _LEADING_BITS - 4 * order


def is_tiny(value: Number, precision: int) -> bool:
    """Zero is not, since a twin shows."""
    if not value or not -1 / 16 < value < 1 / 16:
        return False
    order = signed_order(value)
    return order >= _LEAST_ORDER and twin_bits(order) > precision


def split(terms: Terms) -> tuple[Terms, Terms]:
    """The twins of the tiny terms, and the other terms."""
    twins = {atom.twin: weight for atom, weight in terms.items() if atom.twin and weight}
    return twins, {atom: weight for atom, weight in terms.items() if not atom.twin}


def floating_scale(terms: Terms, precision: int) -> int:
    """The largest term's weight keeps its leading bits, and a smaller one's as many fewer."""
    sizes = [math.frexp(size)[1] for size in term_sizes(terms)]
    least = max(sizes) - precision + 1
    return max(
        atom.frac_bits + min(exact_bits(weight), size - least - math.frexp(weight)[1])
        for (atom, weight), size in zip(terms.items(), sizes, strict=True)
        if size > least
    )


def finer_scale(twins: Terms, others: Terms, constant: Number, precision: int) -> int | None:
    """For a sum whose tiny terms are most of it, in number or in size. None if they may round."""
    rest = [math.fabs(constant), *term_sizes(others)]
    error = math.hypot(*(weight * _rounding(atom, precision) for atom, weight in twins.items()))
    if error * 2**_LEADING_BITS > math.hypot(*rest):
        return floating_scale(twins, precision)
    # The others may be zeros or masks. Here the weights keep as many leading bits as the twins.
    bits = floating_scale(twins, _LEADING_BITS + 2)
    fits = bits + math.frexp(16 * math.hypot(*rest))[1] <= _QUICK_BITS
    is_known = not any(atom.vague for atom in others)
    return bits if len(twins) > max(1, len(others)) and is_known and fits else None


def _rounding(twin: Atom, precision: int) -> float:
    return math.ldexp(1, min(-precision - 1, 4 * twin.order + 4))
