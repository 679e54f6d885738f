"""Ciphertexts with the worst cases of their plaintext and their noise, so that neither can wrap."""

import os
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from fastahe import RangeError, UsageError
from fastahe.plugin import Cipher, objects

_FIRST_PROCESS = os.getpid()


def require_own_randomness():
    """OpenFHE seeds its generator once, and offers no way to seed it again."""
    if os.getpid() != _FIRST_PROCESS:
        raise UsageError(
            "A forked process would repeat its parent's random numbers in OpenFHE. Start "
            "processes with the method 'spawn'."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Cell:
    # OpenFHE's ciphertext, or one for each bit.
    raw: Any
    size: int
    noise: int = 0


class BoundedCipher(Cipher):
    """A subclass adds and negates OpenFHE's ciphertexts. Products follow by doubling and adding."""

    width = 1
    # The most with which decryption is exact.
    most_noise = 0

    def __init__(self, backend):
        self._backend = backend
        # What a plaintext stays within if it travels without a declared bound.
        self._undeclared_size = 2**backend.plaintext_bits

    @abstractmethod
    def _sum(self, a, b): ...

    @abstractmethod
    def _negative(self, raw): ...

    @abstractmethod
    def _constant(self, values):
        """A ciphertext without noise."""

    def _double(self, raw):
        return self._sum(raw, raw)

    def _checked(self, size, noise=0):
        name, limit = self._backend.name, self._backend.worst_case_limit
        if size > limit:
            raise RangeError(
                f"By its bounds, a result could pass {limit:,}, up to which {name!r} is exact. "
                "Declare tighter bounds, also in to_bytes, or use fewer frac_bits or 'elgamal'."
            )
        if noise > self.most_noise:
            raise RangeError(
                f"A result could have too much noise for {name!r} to decrypt it exactly. Use "
                "smaller factors, multiply before a result is sent, or use 'elgamal'."
            )
        return size, noise

    def _embed(self, values):
        size, _ = self._checked(max(map(abs, values)))
        return Cell(self._constant(values), size)

    def _add(self, a, b):
        bounds = self._checked(a.size + b.size, a.noise + b.noise)
        return Cell(self._sum(a.raw, b.raw), *bounds)

    def _multiply(self, cell, factor):
        if factor == 0:
            return self._embed([0] * self.width)
        bounds, raw = self._checked(cell.size * abs(factor), cell.noise * abs(factor)), cell.raw
        for bit in f"{abs(factor):b}"[1:]:
            raw = self._double(raw)
            if bit == "1":
                raw = self._sum(raw, cell.raw)
        return Cell(raw if factor > 0 else self._negative(raw), *bounds)

    def embed(self, values):
        return objects(map(self._embed, values.tolist()))

    def add(self, a, b):
        return objects(map(self._add, a, b))

    def multiply(self, cells, factors):
        return objects(map(self._multiply, cells, factors.tolist()))

    def _pieces(self, data):
        return (data[at : at + self.cell_bytes] for at in range(0, len(data), self.cell_bytes))

    def within(self, cells, bound):
        size = min(bound, self._backend.worst_case_limit)
        return objects(replace(cell, size=size) for cell in cells)

    def require_unbounded_export(self, cells):
        if any(cell.size > self._undeclared_size for cell in cells):
            raise RangeError(
                f"On {self._backend.name!r}, a result this large needs a bound. Pass it to "
                "to_bytes."
            )
