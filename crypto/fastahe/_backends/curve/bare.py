"""ElGamal ciphertexts without their c₁, which the receiver has from an earlier key.

They take all arithmetic, at a half or two thirds of the cost. Nothing can hide or decrypt them
until they have their c₁ back.
"""

from __future__ import annotations

from typing import NoReturn

from fastahe._backends.curve.elgamal import ElGamal, ElGamalCipher
from fastahe._core.cipher import Cells
from fastahe._core.scheme import Scheme
from fastahe._errors import UsageError


class _BareCipher(ElGamalCipher):
    whole = False

    def _add_noise(self, own: Cells) -> NoReturn:
        raise UsageError("The array lacks its nonces. Complete it before it is sent or opened.")


class BareScheme(Scheme):
    """Its fingerprint is its own, so neither the whole key nor the secret takes its arrays."""

    def __init__(self, whole: Scheme) -> None:
        assert isinstance(whole.backend, ElGamal)
        super().__init__(_Bare(whole.backend), whole.options)
        self.whole = whole


class _Bare(ElGamal):
    wire_name = "elgamal without nonces"

    def __init__(self, whole: ElGamal) -> None:
        self.max_bits, self._public = whole.max_bits, whole.dump()
        self._singles, self._pairs = (
            _BareCipher(whole.native_key, lanes, None) for lanes in (1, 2)
        )
