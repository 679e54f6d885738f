"""The documented API of python-paillier, on any backend. It shares no code with that package."""

from fastahe.phe import encoding, paillier, util
from fastahe.phe.paillier import (
    EncodedNumber,
    EncryptedNumber,
    PaillierPrivateKey,
    PaillierPrivateKeyring,
    PaillierPublicKey,
    generate_paillier_keypair,
)

# The release whose API this follows.
__version__ = "1.5.0"
__all__ = [
    "EncodedNumber",
    "EncryptedNumber",
    "PaillierPrivateKey",
    "PaillierPrivateKeyring",
    "PaillierPublicKey",
    "encoding",
    "generate_paillier_keypair",
    "paillier",
    "util",
]
