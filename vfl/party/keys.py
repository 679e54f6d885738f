"""The key's way from its holder to the others, and blind opening over a link."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray, PublicKey, SecretKey
from fastahe._keys import loading_options
from fastahe._opening import Unblinding
from vfl.errors import InputError, PeerError
from vfl.job.schema import Job
from vfl.party import shards
from vfl.party.context import Party
from vfl.transport.frames import Type
from vfl.transport.peer import Peer

MAX_OPENINGS = 20_002


def new_secret(job: Job, warn: Callable[[str], None]) -> SecretKey:
    """A key of the job's backend. `warn` hears if it is weak."""
    backend = job.backend
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fastahe.InsecureWarning)
        _, secret = fastahe.generate_keys(
            backend.name, max_bits=backend.max_bits, **backend.options
        )
    for warning in caught:
        if warning.category is fastahe.InsecureWarning:
            warn(str(warning.message))
    return secret


def generate_key(party: Party) -> SecretKey:
    """Makes this run's key pair, and sends every peer the public half."""
    secret = new_secret(party.job, party.flag)
    for peer in party.peers.values():
        peer.send_bytes("key", Type.KEY, secret.public_key.to_bytes())
    return secret


def receive_key(party: Party, holder: Peer) -> PublicKey:
    backend = party.job.backend
    local = loading_options(backend.name, backend.options)
    key = fastahe.load_public_key(holder.receive_bytes("key", Type.KEY), **local)
    if (key.backend, key.max_bits) != (backend.name, backend.max_bits):
        raise PeerError(f"{holder.name} sent a key of another backend than the job's.")
    return key


def _prepare(key: PublicKey, encryptions: int, decryptions: int, bound: int) -> None:
    key._scheme.backend.prepare(encryptions, decryptions, bound)


def prepare(
    party: Party, key: PublicKey, *, encryptions: int = 0, decryptions: int = 0, bound: int = 0
) -> None:
    """Builds tables for the work ahead, so that the rounds need not. `bound` is on the integers."""
    party.engine.everywhere(_prepare, key, encryptions, decryptions, bound)


def require_room(job: Job, bound: float, cure: str) -> None:
    """Refuses a job whose encrypted integers could reach `bound` and so pass `max_bits`."""
    needed = (int(bound) - 1).bit_length() + 1
    if needed > job.backend.max_bits:
        raise InputError(
            f"This job's sums could need {needed} bits, and `backend.max_bits` is "
            f"{job.backend.max_bits}. Raise it to {needed}, or {cure}.",
            public=True,
        )


def open_blindly(party: Party, array: EncryptedArray, bound: float, holder: Peer) -> NDArray[Any]:
    request, blinding = array.blind(bound)
    holder.send_bytes("opening", Type.OPENING, request)
    whole, engine = blinding._whole(holder.receive_bytes("opened", Type.OPENING)), party.engine
    count = math.prod(array.shape)
    parts = map(whole.part, shards.cut(count, -(-count // engine.width)))
    solved = engine.stream(engine.submit(Unblinding.solve, part) for part in parts)
    return np.concatenate(list(solved)).reshape(array.shape)


def receive_quota(peer: Peer) -> int:
    """The openings that the peer is due in each step: one for each of its columns."""
    columns = peer.receive("columns")
    if type(columns) is not int or not 0 <= columns <= MAX_OPENINGS:
        raise PeerError(
            f"{peer.name} asks for more than {MAX_OPENINGS} openings a step. It must drop columns."
        )
    return columns


def answer_opening(secret: SecretKey, peer: Peer, due: int) -> None:
    try:
        reply = secret.open(peer.receive_bytes("opening", Type.OPENING), at_most=due)
    except fastahe.Error as error:
        raise PeerError(f"{peer.name} was refused an opening. {error}") from None
    peer.send_bytes("opened", Type.OPENING, reply)
