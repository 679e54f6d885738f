"""Twisted ElGamal (Chen, Ma, Tang and Au, 2020): X = r·pk and Y = r·H + m·G, with pk = sk·H.

Y is a Pedersen commitment, since H is a hash whose logarithm nobody knows. The paper puts the
message on the hashed point. Here the two trade places, so that one table serves both ElGamals.
Each lane has its own nonce, since a shared one would expose the lanes' difference.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache

import numpy as np

from fastahe import _native
from fastahe._backends.curve import logarithms
from fastahe._backends.curve import points as curve
from fastahe._backends.curve.elgamal import ElGamalCipher, Secrets, read_points
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cipher
from fastahe._core.settings import TABLE_BITS, whole_number
from fastahe._errors import FormatError, secret_mismatch


@cache
def _blinder() -> curve.Points:
    return curve.hash_to_curve(
        b"fastahe-twisted-V01-CS01-with-secp256k1_XMD:SHA-256_SSWU_RO_", [b"H"]
    )


def _public(secret: Secrets) -> bytes:
    """The secret is kept as 1/sk, which is what decrypts."""
    return curve.compress(curve.multiply(secret[0].inverse(), _blinder()))


class TwistedElGamal(Backend):
    name = wire_name = "twisted-elgamal"

    def __init__(self, max_bits: int, public: bytes, table_bits: int | None) -> None:
        if table_bits is not None:
            table_bits = whole_number("table_bits", table_bits, TABLE_BITS)
        try:
            key = _native.PublicKey.twisted(
                curve.words(np.concatenate([read_points(public), _blinder()]))
            )
        except ValueError:
            raise FormatError("The key is not one usable point. Generate a new pair.") from None
        self.max_bits, self._public, self._table_bits = max_bits, public, table_bits
        self._cipher = ElGamalCipher(key, 1, table_bits)

    @classmethod
    def generate(
        cls, max_bits: int, *, table_bits: int | None = None
    ) -> tuple[TwistedElGamal, Secrets]:
        secret = (_native.Secret(),)
        return cls(max_bits, _public(secret), table_bits), secret

    @classmethod
    def load(cls, max_bits: int, data: bytes, *, table_bits: int | None = None) -> TwistedElGamal:
        return cls(max_bits, data, table_bits)

    def dump(self) -> bytes:
        return self._public

    def load_secret(self, data: bytes) -> Secrets:
        with suppress(ValueError):
            if _public(secret := (_native.Secret(data),)) == self._public:
                return secret
        raise secret_mismatch()

    def dump_secret(self, secret: Secrets) -> bytes:
        return secret[0].to_bytes()

    def singles(self) -> Cipher:
        return self._cipher

    def prepare(self, encryptions: int, decryptions: int, bound: int) -> None:
        if decryptions:
            logarithms.solver(self._table_bits).expect(decryptions, bound)
