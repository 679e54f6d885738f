"""Additively homomorphic encryption of arrays, with one interface over several backends.

Numbers are fixed-point: an array holds integers, each of which stands for itself times
2^−`frac_bits`. A product adds its factors' fractional bits. The integers range over
±2^(`max_bits`−1), and past that range decryption raises `RangeError`.

A `bound` is your promise that no value is larger in size. It travels through the operations: a
single plain number is its own bound, but a plain array has none unless you `encode` it with one.
With a bound, ElGamal does a fixed amount of work to decrypt, so a loose one costs time. Without one
it searches outward from zero. If you know a tighter bound for a result, give it to `to_bytes`,
`compact` or `blind`. A value past it raises `RangeError` when it is decrypted.
"""

import sys

from fastahe._core.array import EncryptedArray, _load_array, concatenate
from fastahe._core.encoding import Encoded, encode
from fastahe._core.keys import PublicKey, SecretKey, generate_keys, load_public_key, load_secret_key
from fastahe._core.opening import Blinding
from fastahe._core.registry import backends
from fastahe._core.settings import kernel
from fastahe._errors import (
    Error,
    FormatError,
    InsecureWarning,
    KeyMismatchError,
    PrecisionWarning,
    RangeError,
    UsageError,
)

__all__ = [
    "Blinding",
    "Encoded",
    "EncryptedArray",
    "Error",
    "FormatError",
    "InsecureWarning",
    "KeyMismatchError",
    "PrecisionWarning",
    "PublicKey",
    "RangeError",
    "SecretKey",
    "UsageError",
    "backends",
    "concatenate",
    "encode",
    "generate_keys",
    "kernel",
    "load_public_key",
    "load_secret_key",
]

# Pickles then name this module, which is public and stays.
for _named in (Encoded, _load_array, load_public_key, load_secret_key):
    _named.__module__ = __name__
# Stored pickles of `Encoded` may name this module too.
sys.modules["fastahe._encoding"] = sys.modules[__name__]
