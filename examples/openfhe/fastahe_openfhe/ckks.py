"""Cheon, Kim, Kim and Song's approximate scheme, in the range where rounding makes it exact.

A value is scaled by 2⁵³. Its noise is refused past 2⁵¹, and the value past 2⁴⁰, where a float still
has 12 bits to spare. So the nearest integer is always the right one. Only that integer leaves
`decrypt`: the digits after the point are the noise, from which the secret key follows (Li and
Micciancio, 2021).
"""

from functools import cache

import openfhe

from fastahe_openfhe.rings import Ring, RingBackend, RingCipher, fresh_noise

DEGREE, SCALE_BITS = 4096, 53


def _encode(context, values):
    return context.MakeCKKSPackedPlaintext(list(map(float, values)))


@cache
def _ring():
    """A modulus of 108 bits, where 128-bit security allows 109."""
    parameters = openfhe.CCParamsCKKSRNS()
    parameters.SetMultiplicativeDepth(1)
    parameters.SetFirstModSize(55)
    parameters.SetScalingModSize(SCALE_BITS)
    # With one slot, a value is a constant polynomial, and its encoding rounds nothing.
    parameters.SetBatchSize(1)
    # For real numbers, OpenFHE would add noise of its own to each decryption.
    parameters.SetCKKSDataType(openfhe.COMPLEX)
    return Ring(parameters, DEGREE, _encode)


class CkksCipher(RingCipher):
    fresh_noise = fresh_noise(DEGREE)
    most_noise = 2 ** (SCALE_BITS - 2)
    exportable_noise = exported_noise = most_noise // 32

    def _decode(self, plaintext):
        return [round(plaintext.GetCKKSPackedValue()[0].real)]


class Ckks(RingBackend):
    name = wire_name = "ckks"
    has_lanes = False
    plaintext_bits = 32
    worst_case_limit = 2**40
    why_no_training = (
        "the noise of a sum would show the key's holder which rows went in, and enough noise to "
        "hide that would spoil the rounding"
    )
    ring = staticmethod(_ring)

    def singles(self):
        return CkksCipher(self)
