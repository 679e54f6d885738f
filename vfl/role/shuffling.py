"""Orders that a peer cannot guess."""

import secrets

import numpy as np

from vfl.arrays import Positions


def secret_order(count: int) -> Positions:
    return np.argsort(np.frombuffer(secrets.token_bytes(8 * count), np.uint64))
