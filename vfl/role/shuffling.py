"""Orders that a peer cannot guess."""

import secrets

import numpy as np

from vfl.data.rows import Positions


def secret_order(count: int) -> Positions:
    return np.argsort(np.frombuffer(secrets.token_bytes(16 * count), "S16"))
