"""Additively homomorphic encryption of arrays, with one interface over several backends.

The names in `__all__` are public. All else is internal and may change.
"""

from fastahe._array import EncryptedArray, concatenate
from fastahe._encoding import Encoded, encode
from fastahe._errors import (
    Error,
    FormatError,
    InsecureWarning,
    KeyMismatchError,
    PrecisionWarning,
    RangeError,
    UsageError,
)
from fastahe._keys import PublicKey, SecretKey, generate_keys, load_public_key, load_secret_key
from fastahe._opening import Blinding
from fastahe._registry import backends
from fastahe._settings import kernel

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
for _named in (PublicKey.from_bytes, load_public_key, load_secret_key):
    _named.__module__ = __name__
