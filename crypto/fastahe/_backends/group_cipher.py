"""The arithmetic of every scheme whose ciphertexts are elements of a group, and add by its law."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from fastahe._backends.groups import Group
from fastahe._backends.powers import product_of_powers
from fastahe._backends.slots import Slots
from fastahe._core.cipher import Cells, Cipher, Integers, Packing, objects


class GroupCipher(Cipher):
    _group: Group
    _slots: Slots

    @abstractmethod
    def _with_slots(self, slots: Slots) -> Cipher: ...

    def add(self, a: Cells, b: Cells) -> Cells:
        times = self._group.times
        return objects(times(left, right) for left, right in zip(a, b, strict=True))

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        pairs = zip(cells, factors.tolist(), strict=True)
        return objects(self._group.map(lambda pair: self._group.power(*pair), pairs))

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        def entry(pair: tuple[Integers, Cells]) -> Any:
            return product_of_powers(self._group, pair[1].tolist(), pair[0].tolist())

        entries = self._group.map(entry, ((line, column) for line in weights for column in cells.T))
        return objects(entries).reshape(len(weights), cells.shape[1])

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        group, columns = self._group, [column.tolist() for column in cells.T]
        times, totals = group.times, [group.product(column) for column in columns]

        def histogram(pair: tuple[Integers, int]) -> list[Any]:
            keys, part = pair
            # The fullest bin is the total over the others.
            sums, fullest = [group.one] * n_bins, int(np.bincount(keys, minlength=1).argmax())
            for key, cell in zip(keys.tolist(), columns[part], strict=True):
                if key != fullest:
                    sums[key] = times(sums[key], cell)
            sums[fullest] = times(totals[part], group.power(group.product(sums), -1))
            return sums

        lists = group.map(
            histogram, ((keys, part) for keys in bins.T for part in range(len(columns)))
        )
        flat = objects(cell for sums in lists for cell in sums)
        return flat.reshape(bins.shape[1], len(columns), n_bins).transpose(0, 2, 1)

    def packed(self, packing: Packing) -> Cipher | None:
        slots = self._slots.packed(packing)
        return None if slots is None else self._with_slots(slots)

    def pack(self, cells: Cells, packing: Packing) -> Cells:
        group, target = self._group, self._slots.packed(packing)
        if target is None:
            return cells
        count = target.width // self.width

        def horner(start: int) -> Any:
            packed = group.one
            for cell in cells[start : start + count][::-1]:
                packed = group.times(group.power(packed, target.radix), cell)
            return packed

        return objects(group.map(horner, range(0, len(cells), count)))
