"""What is known about the size of encrypted integers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Extent(NamedTuple):
    # Follows from declarations alone, so it may set the work of decryption.
    bound: int | None
    # May rest on the sizes of plain operands too. It only shows that packed slots cannot spill.
    ceiling: int | None

    def combine(self, other: Extent, rule: Callable[[int, int], int]) -> Extent:
        pairs = zip(self, other, strict=True)
        return Extent(*(None if a is None or b is None else rule(a, b) for a, b in pairs))

    def plus(self, other: Extent) -> Extent:
        return self.combine(other, int.__add__)

    def times(self, other: Extent | int) -> Extent:
        return self.combine(Extent(other, other) if isinstance(other, int) else other, int.__mul__)
