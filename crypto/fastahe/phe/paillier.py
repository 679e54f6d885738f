"""The names of `phe.paillier`."""

from fastahe.phe._keys import (
    DEFAULT_KEYSIZE,
    PaillierPrivateKey,
    PaillierPrivateKeyring,
    PaillierPublicKey,
    generate_paillier_keypair,
)
from fastahe.phe._number import EncryptedNumber
from fastahe.phe.encoding import EncodedNumber

__all__ = [
    "DEFAULT_KEYSIZE",
    "EncodedNumber",
    "EncryptedNumber",
    "PaillierPrivateKey",
    "PaillierPrivateKeyring",
    "PaillierPublicKey",
    "generate_paillier_keypair",
]

# Pickles then name this module, which is public and stays.
for _kind in (EncryptedNumber, PaillierPrivateKey, PaillierPrivateKeyring, PaillierPublicKey):
    _kind.__module__ = __name__
