"""Masks on several hosts' scores, which cancel in their sum (Bonawitz et al., 2017).

Each pair of hosts has a secret, by X25519 through the guest. One adds and the other subtracts,
modulo 2⁶⁴, a hash of that secret, the set of all hosts' keys and a label. A host uses a label only
once, and draws a new key for each run, or in serving for new data. So no mask ever hides two
different scores.
"""

import hashlib
import json

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from numpy.typing import NDArray

from vfl.arrays import Integers
from vfl.data import shards
from vfl.role.contents import Json
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message
from vfl.transport.frames import Hex

# A number that is masked, and so has a meaning only in the sum of all hosts.
SUMMAND = np.dtype("<i8")
# Stored tables are masked under this name, so it cannot change.
_DOMAIN = b"vfl serving mask"

MASK_KEY = Message[str](
    "mask key", TO_GUEST, Json(Hex), "A one-time X25519 key.", reveals=None, least_hosts=2
)
MASK_KEYS = Message[dict[str, str]](
    "mask keys",
    TO_HOST,
    Json(dict[str, Hex]),
    "All hosts' X25519 keys.",
    reveals=None,
    least_hosts=2,
)
MESSAGES = (MASK_KEY, MASK_KEYS)


def new_secret() -> str:
    return X25519PrivateKey.generate().private_bytes_raw().hex()


def _private(secret: str) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(bytes.fromhex(secret))


def public_key(secret: str) -> str:
    return _private(secret).public_key().public_bytes_raw().hex()


class Masks:
    """Those of one host. Raises ValueError if a key among all hosts' `keys` is of low order."""

    def __init__(self, host: str, secret: str, keys: dict[str, str]) -> None:
        version = hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).digest()
        # For each other host, whether this one adds, and the start of what both hash.
        self._pairs: list[tuple[bool, bytes]] = []
        for other in keys.keys() - {host}:
            theirs = X25519PublicKey.from_public_bytes(bytes.fromhex(keys[other]))
            self._pairs.append(
                (host < other, _DOMAIN + _private(secret).exchange(theirs) + version)
            )

    def of(self, labels: list[bytes], count: int) -> Integers:
        """`count` for each label."""
        total, size = np.zeros((len(labels), count), np.int64), count * SUMMAND.itemsize
        for adds, start in self._pairs:
            hashes = [hashlib.shake_256(start + label).digest(size) for label in labels]
            mask = np.frombuffer(b"".join(hashes), SUMMAND).reshape(total.shape)
            total += mask if adds else -mask
        return total

    def add_to(self, answers: NDArray[np.uint8], ids: pa.Array, summands: int) -> None:
        """To the summands that each answer starts with. A row's masks follow from its id."""
        for run in shards.cut(len(ids)):
            labels = ids[run].cast(pa.binary()).to_pylist()
            answers[run].view(SUMMAND)[:, :summands] += self.of(labels, summands)


def relay_keys(party: Party) -> None:
    """At the guest."""
    if len(party.hosts) > 1:
        keys = {host.name: host.receive(MASK_KEY) for host in party.hosts}
        for host in party.hosts:
            host.send(MASK_KEYS, keys)


def exchange_keys(party: Party) -> Masks:
    """At a host. The masks of a single host are 0."""
    guest, secret, keys = party.guest, new_secret(), {}
    if len(party.job.hosts) > 1:
        guest.send(MASK_KEY, public_key(secret))
        keys = guest.receive(MASK_KEYS)
        guest.require(keys.keys() == set(party.job.hosts), MASK_KEYS)
    try:
        return Masks(party.name, secret, keys)
    except ValueError:
        raise guest.malformed(MASK_KEYS) from None
