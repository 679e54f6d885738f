"""Masks on several hosts' scores, which cancel in their sum.

Each pair of hosts has a secret, by X25519 through the guest. One adds and the other subtracts a
hash of that secret, the tables' version and the id. The version is the set of all hosts' keys, and
a host draws a new key for new data. So no mask ever hides two different scores.
"""

import hashlib
import json

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from numpy.typing import NDArray

from vfl.role.answers import SUMMAND
from vfl.serving.messages import MaskKeys


def new_secret() -> str:
    return X25519PrivateKey.generate().private_bytes_raw().hex()


def _private(secret: str) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(bytes.fromhex(secret))


def public_key(secret: str) -> str:
    return _private(secret).public_key().public_bytes_raw().hex()


def masks_of(
    host: str, secret: str, keys: MaskKeys, ids: list[bytes], count: int = 1
) -> NDArray[np.int64]:
    """`count` for each id."""
    version = hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).digest()
    total = np.zeros((len(ids), count), np.int64)
    for other in keys.keys() - {host}:
        theirs = X25519PublicKey.from_public_bytes(bytes.fromhex(keys[other]))
        start = b"vfl serving mask" + _private(secret).exchange(theirs) + version
        hashes = [hashlib.shake_256(start + each).digest(count * SUMMAND.itemsize) for each in ids]
        mask = np.frombuffer(b"".join(hashes), SUMMAND).reshape(total.shape)
        total += mask if host < other else -mask
    return total
