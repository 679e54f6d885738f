"""Additively homomorphic encryption of arrays, with one interface over several backends.

The names in `__all__` are public. All else is internal and may change.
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
