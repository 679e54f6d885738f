"""A ciphertext with the worst cases of its noise and its plaintext, so that neither can wrap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastahe._core.cipher import Integers
from fastahe._core.encoding import magnitude
from fastahe._core.settings import runtime
from fastahe._errors import FormatError, RangeError
from fastahe._native import Lattice

# A row of three residues for each coefficient.
Coefficients: TypeAlias = NDArray[np.uint64]

DEGREE, PLAINTEXT_MODULUS = Lattice.DEGREE, Lattice.PRIMES[0]
# e·u + e₁·s + e₂, for ternary u and s.
FRESH_NOISE = (2 * DEGREE + 1) * Lattice.ERROR_BOUND
FLOOD = 2**Lattice.FLOOD_BITS
# The most noise that a flood hides.
HIDDEN_NOISE = FLOOD >> 40
# The most with which decryption and opening are exact.
MOST_NOISE = 2**100
_DIGIT_BITS = 15


def zeros(count: int) -> Coefficients:
    return np.zeros((count, 3), np.uint64)


def embedded(values: Integers) -> Coefficients:
    out = zeros(len(values))
    Lattice.embed(np.ascontiguousarray(values, np.int64), out)
    return out


def read_coefficients(data: bytes | memoryview) -> Coefficients:
    out = zeros(len(data) // Lattice.COEFFICIENT_BYTES)
    if not Lattice.from_bytes(np.frombuffer(data, np.uint8), out):
        raise FormatError("The bytes are invalid: a residue is too large. Ask for new ones.")
    return out


def added(left: Coefficients, right: Coefficients) -> Coefficients:
    Lattice.add(out := left.copy(), right)
    return out


def _scaled(coefficients: Coefficients, factor: int) -> Coefficients:
    Lattice.scale(out := coefficients.copy(), factor)
    return out


@dataclass(frozen=True, eq=False, repr=False)
class Ciphertext:
    # A polynomial a for each DEGREE values or fewer, or none while the ciphertext is bare.
    firsts: Coefficients
    # A coefficient of b for each value.
    seconds: Coefficients
    # A bound on the plaintexts.
    size: int
    # Bounds on two parts of the noise: that which no plain factor has touched, and the rest.
    noise: int = 0
    weighted_noise: int = 0

    def checked(self) -> Ciphertext:
        if 2 * self.size >= PLAINTEXT_MODULUS:
            raise RangeError(
                "By its bounds, a result could pass 2^61, where 'bfv' wraps. Declare tighter "
                "bounds, also in to_bytes, or use fewer frac_bits or 'elgamal'."
            )
        if self.noise + self.weighted_noise > MOST_NOISE:
            raise RangeError(
                "A result could have too much noise to decrypt. On 'bfv', a product that was sent "
                "or pickled takes only a few additions. Multiply before that, or use 'elgamal'."
            )
        return self

    def __add__(self, other: Ciphertext) -> Ciphertext:
        return Ciphertext(
            added(self.firsts, other.firsts),
            added(self.seconds, other.seconds),
            self.size + other.size,
            self.noise + other.noise,
            self.weighted_noise + other.weighted_noise,
        ).checked()

    def __neg__(self) -> Ciphertext:
        return replace(self, firsts=_scaled(self.firsts, -1), seconds=_scaled(self.seconds, -1))

    def _grown(self, growth: int) -> Ciphertext:
        """Even a factor of 0 counts, since the lack of noise would show it."""
        weighted = max(1, growth * (self.noise + self.weighted_noise))
        return replace(self, size=growth * self.size, noise=0, weighted_noise=weighted).checked()

    def __mul__(self, factor: int) -> Ciphertext:
        firsts, seconds = _scaled(self.firsts, factor), _scaled(self.seconds, factor)
        return replace(self._grown(abs(factor)), firsts=firsts, seconds=seconds)

    def products(self, weights: Integers, bound: int, is_bare: bool) -> list[Ciphertext]:
        """One with a single value for each row of the weights."""
        grown, degree = self._grown(bound * len(self.seconds)), 0 if is_bare else DEGREE
        firsts, seconds = self._multiply(weights, degree)
        pairs = zip(firsts.reshape(len(weights), degree, 3), seconds[:, None], strict=True)
        return [replace(grown, firsts=first, seconds=second) for first, second in pairs]

    def _multiply(self, weights: Integers, degree: int) -> tuple[Coefficients, Coefficients]:
        """The native product takes 16-bit weights, so wider ones go digit by digit."""
        if weights.dtype == np.int16 or magnitude(weights) < 2**_DIGIT_BITS:
            target = zeros(len(weights) * degree), zeros(len(weights))
        else:
            target = self._multiply(weights >> _DIGIT_BITS, degree)
            for part in target:
                Lattice.scale(part, 2**_DIGIT_BITS)
            weights = weights % 2**_DIGIT_BITS
        if weights.dtype != np.int16 or weights.strides[1] != weights.itemsize:
            weights = np.ascontiguousarray(weights, np.int16)
        if weights.size:
            Lattice.multiply(runtime(), weights, (self.firsts, self.seconds), target)
        return target

    def value_at(self, index: int) -> Ciphertext:
        """Divides by a power of X, which brings that value to the constant coefficient."""
        block, place = divmod(index, DEGREE)
        first = self.firsts[block * DEGREE : (block + 1) * DEGREE]
        turned = np.concatenate([first[place:], _scaled(first[:place], -1)])
        return replace(self, firsts=turned, seconds=self.seconds[index : index + 1])

    def hidden(self, firsts: Coefficients, seconds: Coefficients, flooded: bool) -> Ciphertext:
        """After an encryption of zero was added. Its new bound on the noise tells of no factor."""
        if self.weighted_noise + FRESH_NOISE > HIDDEN_NOISE:
            raise RangeError(
                "A product has more noise than 'bfv' can hide, which would show the plain factors "
                "to the key's holder. Use a smaller bound for them, fewer rows, or 'elgamal'."
            )
        noise = self.noise + (HIDDEN_NOISE + FLOOD if flooded else FRESH_NOISE)
        return Ciphertext(firsts, seconds, self.size, noise).checked()
