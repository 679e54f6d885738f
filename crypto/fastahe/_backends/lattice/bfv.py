"""Brakerski (2012), and Fan and Vercauteren (2012): a lattice scheme on whole vectors.

A key's secret is the seed from which the native core draws s and e.
"""

from __future__ import annotations

import hashlib
import secrets

import numpy as np

from fastahe._backends.lattice.ciphers import UNDECLARED_SIZE, Secret, Singles, Vectors
from fastahe._backends.lattice.ciphertext import DEGREE, PLAINTEXT_MODULUS, read_coefficients
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cipher
from fastahe._core.keeping import KeepingBackend
from fastahe._core.vectors import VectorCipher
from fastahe._errors import FormatError, secret_mismatch
from fastahe._native import Lattice, LatticeKey

_SEED_BYTES = 32


class Bfv(KeepingBackend):
    name = wire_name = "bfv"
    has_lanes = indexes = multiplies_elements = False
    plaintext_bits = UNDECLARED_SIZE.bit_length()
    worst_case_limit = PLAINTEXT_MODULUS // 2

    def __init__(self, max_bits: int, public: bytes) -> None:
        if len(public) != DEGREE * Lattice.COEFFICIENT_BYTES:
            raise FormatError("The key is invalid: it must hold one polynomial.")
        polynomial = read_coefficients(public)
        # Each quarter of the range holds a quarter of a real key's residues, give or take 39.
        quarters = polynomial // np.array([prime // 4 + 1 for prime in Lattice.PRIMES], np.uint64)
        if any(np.any((quarters == each).sum(axis=0) < DEGREE // 5) for each in range(4)):
            raise FormatError("The key is invalid: it is far from uniform. Generate a new pair.")
        self.max_bits, self._public, self._is_bare = max_bits, public, False
        self._key, self._digest = LatticeKey(polynomial), hashlib.sha256(public).digest()

    @classmethod
    def generate(cls, max_bits: int) -> tuple[Bfv, Secret]:
        secret = Secret(secrets.token_bytes(_SEED_BYTES))
        return cls(max_bits, secret.native.public()), secret

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Bfv:
        return cls(max_bits, data)

    def dump(self) -> bytes:
        return self._public

    def load_secret(self, data: bytes) -> Secret:
        if len(data) != _SEED_BYTES or (secret := Secret(data)).native.public() != self._public:
            raise secret_mismatch()
        return secret

    def dump_secret(self, secret: Secret) -> bytes:
        return secret.seed

    def singles(self) -> Cipher:
        return Singles(self._key, self._digest, self._is_bare)

    def _vectors(self) -> VectorCipher:
        return Vectors(self._key, self._digest, self._is_bare)

    def bare(self) -> Backend:
        return _Bare(self)

    def hiding_parts(self) -> list[bytes]:
        return [self._digest]


class _Bare(Bfv):
    wire_name = "bfv without nonces"

    def __init__(self, whole: Bfv) -> None:
        vars(self).update(vars(whole), _is_bare=True)
