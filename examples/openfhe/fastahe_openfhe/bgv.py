"""Brakerski, Gentry and Vaikuntanathan's scheme, for exact integers. It trains trees.

The key's holder knows the noise of each row that it encrypted, and the noise of a sum would tell it
which rows went in. So an export adds a new encryption of zero and a flood: noise that is uniform
over 2¹²⁰ values in each coefficient, and hides at most 2⁶⁶. Any two results with the same plaintext
then differ in their noise by a statistical distance of at most 2⁻⁴⁰. That holds if the holder made
its key and its ciphertexts as OpenFHE does.
"""

import secrets
from functools import cache, reduce

import numpy as np
import openfhe

from fastahe.plugin import objects
from fastahe_openfhe.cells import Cell
from fastahe_openfhe.rings import Ring, RingBackend, RingCipher, fresh_noise

DEGREE = 8192
# OpenFHE encodes coefficients of up to 32 bits. Noise counts in multiples of this modulus.
_MODULUS_FACTORS = 2**16 - 1, 2**16 + 1
PLAINTEXT_MODULUS = _MODULUS_FACTORS[0] * _MODULUS_FACTORS[1]
_DIGIT_BITS, _FLOOD_DIGITS = 30, 4
FLOOD = 2 ** (_DIGIT_BITS * _FLOOD_DIGITS)


@cache
def _ring():
    """Three primes of 60 bits, where 128-bit security allows 218 bits in all."""
    parameters = openfhe.CCParamsBGVRNS()
    parameters.SetPlaintextModulus(PLAINTEXT_MODULUS)
    parameters.SetMultiplicativeDepth(2)
    parameters.SetFirstModSize(60)
    parameters.SetScalingModSize(60)
    return Ring(parameters, DEGREE, openfhe.CryptoContext.MakeCoefPackedPlaintext)


@cache
def _monomial(factor, power=0):
    return _ring().encode([0] * power + [factor])


def _flood():
    """A ciphertext of zero: random digits, joined by Horner's rule, times the plaintext modulus."""
    context, flood = _ring().context, _ring().zero
    for _ in range(_FLOOD_DIGITS):
        digits = np.frombuffer(secrets.token_bytes(4 * DEGREE), np.uint32) >> (32 - _DIGIT_BITS)
        shifted = context.EvalMult(flood, _monomial(2**_DIGIT_BITS))
        flood = context.EvalAdd(shifted, _ring().encode(digits.astype(np.int64)))
    return reduce(context.EvalMult, map(_monomial, _MODULUS_FACTORS), flood)


class BgvCipher(RingCipher):
    """The values are the first `width` coefficients, and the others stay zero."""

    fresh_noise = fresh_noise(DEGREE)
    exportable_noise = (FLOOD >> 41) // DEGREE
    exported_noise = FLOOD + exportable_noise
    # A quarter of what the modulus has room for.
    most_noise = 2**145

    def __init__(self, backend, width):
        super().__init__(backend)
        self.width = width

    def _decode(self, plaintext):
        return plaintext.GetCoefPackedValue()[: self.width]

    def _hiding(self):
        return self._sum(super()._hiding(), _flood())

    def packed(self, packing):
        return BgvCipher(self._backend, DEGREE)

    def pack(self, cells, packing):
        """Coefficients never carry into each other, so both packings are the same."""
        count = DEGREE // self.width
        return objects(self._join(cells[at : at + count]) for at in range(0, len(cells), count))

    def _join(self, cells):
        bounds = self._checked(max(cell.size for cell in cells), sum(cell.noise for cell in cells))
        raw, shift = cells[-1].raw, _monomial(1, self.width)
        for cell in cells[-2::-1]:
            raw = self._sum(self._context.EvalMult(raw, shift), cell.raw)
        return Cell(raw, *bounds)


class Bgv(RingBackend):
    name = wire_name = "bgv"
    plaintext_bits = 28
    worst_case_limit = PLAINTEXT_MODULUS // 2
    # Their ciphertexts take 0.8 GB, and their gradients' sums fill the range.
    most_rows = 2048
    ring = staticmethod(_ring)

    def singles(self):
        return BgvCipher(self, 1)

    def pairs(self):
        return BgvCipher(self, 2)
