"""The guest learns the sum of the hosts' scores, and no single host's.

Each pair of hosts agrees on a key by X25519 through the guest. One adds its stream and the other
subtracts it, modulo 2⁶⁴, so the masks cancel in the sum (Bonawitz et al., 2017).
"""

import hashlib
from typing import Annotated

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from numpy.typing import NDArray
from pydantic import Field

from vfl.role.contents import Json, Numbers
from vfl.role.context import Party
from vfl.role.messages import TO_GUEST, TO_HOST, Message

_PublicKey = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]

MASK_KEY = Message[str](
    "mask key", TO_GUEST, Json(_PublicKey), "A one-time X25519 key.", reveals=None, least_hosts=2
)
MASK_KEYS = Message[dict[str, str]](
    "mask keys",
    TO_HOST,
    Json(dict[str, _PublicKey]),
    "All hosts' X25519 keys.",
    reveals=None,
    least_hosts=2,
)
FINAL_SCORES = Message(
    "final scores",
    TO_GUEST,
    Numbers(np.int64),
    "Its part of each row's score. With several hosts, under masks that cancel in the sum.",
    reveals="The hosts' summed part of the score of each row that is scored.",
)
MESSAGES = (MASK_KEY, MASK_KEYS, FINAL_SCORES)


def relay_keys_and_receive_sum(party: Party, rows: int) -> NDArray[np.int64]:
    """The guest passes the hosts' keys on, and adds up what they send."""
    if len(party.hosts) > 1:
        keys = {host.name: host.receive(MASK_KEY) for host in party.hosts}
        for host in party.hosts:
            host.send(MASK_KEYS, keys)
    total = np.zeros(rows, np.int64)
    for host in party.hosts:
        total += host.receive(FINAL_SCORES, rows)
    return total


def send_masked_scores(party: Party, scores: NDArray[np.int64]) -> None:
    guest, others = party.guest, [host for host in party.job.hosts if host != party.name]
    if others:
        secret = X25519PrivateKey.generate()
        guest.send(MASK_KEY, secret.public_key().public_bytes_raw().hex())
        keys = guest.receive(MASK_KEYS)
        for other in others:
            try:
                theirs = X25519PublicKey.from_public_bytes(bytes.fromhex(keys[other]))
                mask = _mask(secret.exchange(theirs), len(scores))
            except (KeyError, ValueError):
                raise guest.malformed(MASK_KEYS) from None
            scores = scores + mask if party.name < other else scores - mask
    guest.send(FINAL_SCORES, scores)


def _mask(shared_secret: bytes, rows: int) -> NDArray[np.int64]:
    stream = hashlib.shake_256(b"vfl mask" + shared_secret).digest(8 * rows)
    return np.frombuffer(stream, "<i8")
