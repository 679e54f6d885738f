"""Sums of products that have not been computed yet.

A form is a graph of scalings and additions over ciphertexts. Flattening it multiplies the plain
factors out, so a whole dot product takes one native call, and each weight is rounded only once.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

Number: TypeAlias = int | float | Fraction


class Blur(NamedTuple):
    """About how far rounded weights have moved a value."""

    known: float
    # To be multiplied by the size of the integers in it.
    per_integer: float


SHARP = Blur(0.0, 0.0)


class Atom:
    """A real ciphertext, of an integer times 2^−frac_bits.

    The value is about 16^`order` in size, or smaller. That is public, as phe's exponent is. An
    integer's size is not, so one that holds integers is `vague`, and may be far larger.
    """

    __slots__ = ("blur", "cell", "frac_bits", "fresh", "note", "order", "rest", "vague")

    def __init__(
        self, cell: Any, frac_bits: int, order: int = 0, vague: bool = False, blur: Blur = SHARP
    ) -> None:
        self.cell, self.frac_bits, self.order = cell, frac_bits, order
        self.vague, self.blur = vague, blur
        # As in an array, the id of the encrypting process until the first export.
        self.fresh: list[int] = []
        # What rounding took from a tiny value or zero. Only the encrypting process knows it.
        self.rest: float | None = None
        # The same in a ciphertext, if the atom was received.
        self.note: Any = None


class Node:
    """factor · first + second."""

    __slots__ = ("factor", "first", "second")

    def __init__(self, factor: Number, first: Form, second: Form | None = None) -> None:
        self.factor, self.first, self.second = factor, first, second


Form: TypeAlias = Atom | Node
Terms: TypeAlias = dict[Atom, Number]


def flatten(form: Form) -> Terms:
    """Each atom's weight. A shared node is visited once, after all that use it."""
    if type(form) is Atom:
        return {form: 1}
    users: dict[Form | None, int] = {}
    waiting = [form]
    while waiting:
        if type(node := waiting.pop()) is Node:
            for child in (node.first, node.second):
                users[child] = count = users.get(child, 0) + 1
                if count == 1 and child is not None:
                    waiting.append(child)
    weights: dict[Form, Number] = {form: 1}
    atoms: Terms = {}
    waiting = [form]
    while waiting:
        weight = weights.pop(node := waiting.pop())
        if isinstance(node, Atom):
            atoms[node] = weight
            continue
        for child, share in ((node.first, weight * node.factor), (node.second, weight)):
            if child is not None:
                weights[child] = weights.get(child, 0) + share
                users[child] -= 1
                if not users[child]:
                    waiting.append(child)
    return atoms
