"""Several values in one wide plaintext, as signed digits."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from fastahe._core.cipher import Integers, Packing, objects

# Over 2²⁵⁶. Radices are far from powers of two, whose overflows would pass for a neighbour's value.
_WIDE_RADIX = 3**162


class Slots(NamedTuple):
    """A plaintext holds `width` digits in `radix`. Packed pairs have all first values in their
    low half.
    """

    max_bits: int
    # The size of the plaintext modulus, or 0 if a plaintext is to hold one value only.
    room_bits: int = 0
    width: int = 1
    radix: int = 1
    lanes: int = 1

    @property
    def _tight_radix(self) -> int:
        """The golden ratio times the range."""
        return (1618033988749894848 << self.max_bits) // 10**18 | 1

    def _count(self, radix: int) -> int:
        return (self.room_bits - 2) // radix.bit_length()

    def pairs(self) -> Slots:
        """Each lane has half of the plaintext, so an overflow shows long before it can spill."""
        radix = self._tight_radix ** (self._count(self._tight_radix) // 2)
        return self._replace(width=2, radix=radix, lanes=2)

    def packed(self, packing: Packing) -> Slots | None:
        radix = self._tight_radix if packing is Packing.TIGHT else _WIDE_RADIX
        count = self._count(radix) // self.width
        if count < 2 or (self.width == 2 and packing is Packing.WIDE):
            return None
        return self._replace(width=count * self.width, radix=radix, lanes=self.width)

    def places(self) -> list[int]:
        return [self.radix**place for place in range(self.width)]

    def join(self, values: Integers) -> list[int]:
        places = self.places()
        return [sum(map(int.__mul__, row, places)) for row in values.tolist()]

    def split(self, plaintexts: Iterable[int]) -> Integers:
        """The plaintexts are signed."""
        digits, half = [], self.radix // 2
        for plaintext in plaintexts:
            rest = plaintext
            for _ in range(self.width - 1):
                rest, digit = divmod(rest + half, self.radix)
                digits.append(digit - half)
            digits.append(rest)
        by_lane = objects(digits).reshape(-1, self.lanes, self.width // self.lanes)
        return by_lane.transpose(0, 2, 1).reshape(-1, self.width)
