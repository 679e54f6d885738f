"""The guest learns the sum of the hosts' scores, and no single host's.

Each pair of hosts agrees on a key by X25519 through the guest. One adds its stream and the other
subtracts it, modulo 2⁶⁴, so the masks cancel in the sum (Bonawitz et al., 2017).
"""

import hashlib

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from vfl.logistic.features import Integers
from vfl.party.context import Party


def collect(party: Party, rows: int) -> Integers:
    if len(party.hosts) > 1:
        keys = {host.name: host.receive("mask key") for host in party.hosts}
        for host in party.hosts:
            host.send("mask keys", keys)
    total = np.zeros(rows, np.int64)
    for host in party.hosts:
        total += host.receive_numbers("final scores", np.int64, rows)
    return total


def contribute(party: Party, scores: Integers) -> None:
    others = [host for host in party.job.hosts if host != party.name]
    if others:
        secret = X25519PrivateKey.generate()
        party.guest.send("mask key", secret.public_key().public_bytes_raw().hex())
        keys = party.guest.receive("mask keys")
        for other in others:
            shared = secret.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(keys[other])))
            mask = np.frombuffer(
                hashlib.shake_256(b"vfl mask" + shared).digest(8 * len(scores)), "<i8"
            )
            scores = scores + mask if party.name < other else scores - mask
    party.guest.send_numbers("final scores", scores, np.int64)
