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
