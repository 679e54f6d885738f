"""Blind opening over a link: a party decrypts its own result, and the key's holder sees nothing."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import fastahe
from fastahe import EncryptedArray, SecretKey, workers
from vfl.data import shards
from vfl.engine.base import Engine
from vfl.errors import PeerError
from vfl.role.contents import Json, Opening
from vfl.role.messages import Message, Natural, Route
from vfl.role.peer import Peer

MAX_OPENINGS = 20_002


class Asked(NamedTuple):
    """An opening whose answer is still to come."""

    blinding: fastahe.Blinding
    shape: tuple[int, ...]


class Openings:
    """The three messages of blind opening on one route, and the steps that use them."""

    def __init__(self, to_holder: Route, reveals: str) -> None:
        """`reveals` is what the party that asks learns from the opened values."""
        self.quota = Message[int](
            "columns",
            to_holder,
            Json(Natural),
            "The openings that it is due in each step.",
            reveals="The number of columns of each party that it opens for.",
        )
        self.request = Message(
            "opening", to_holder, Opening(), "Its gradient, under a one-time mask.", reveals=None
        )
        self.reply = Message(
            "opened", to_holder.back(), Opening(), "The answer to an opening.", reveals
        )
        self.messages = (self.quota, self.request, self.reply)

    def receive_quota(self, peer: Peer) -> int:
        quota = peer.receive(self.quota)
        if quota > MAX_OPENINGS:
            raise PeerError(
                f"{peer.name} asks for more than {MAX_OPENINGS} openings a step. It must drop "
                "columns."
            )
        return quota

    def request_opening(
        self, holder: Peer, array: EncryptedArray, bound: float, engine: Engine
    ) -> NDArray[Any]:
        """Sends the array blinded, and returns its values once the holder has answered."""
        return self.receive_opened(holder, self.send_blinded(holder, array, bound), engine)

    def send_blinded(self, holder: Peer, array: EncryptedArray, bound: float) -> Asked:
        request, blinding = array.blind(bound)
        holder.send(self.request, request)
        return Asked(blinding, array.shape)

    def receive_opened(self, holder: Peer, asked: Asked, engine: Engine) -> NDArray[Any]:
        reply, count = holder.receive(self.reply), math.prod(asked.shape)
        try:
            whole = workers.begin_unblinding(asked.blinding, reply)
            parts = map(whole.part, shards.cut(count, math.ceil(count / engine.width)))
            tasks = (engine.submit(workers.Unblinding.solve, part) for part in parts)
            return np.concatenate(list(engine.stream(tasks))).reshape(asked.shape)
        except fastahe.FormatError:
            raise holder.malformed(self.reply) from None
        except fastahe.RangeError:
            raise PeerError(
                f"What {holder.name} has opened is past the protocol's bound, so it, or a party "
                "whose ciphertexts went into the sum, sent wrong numbers. Check that all parties "
                "run the same version."
            ) from None

    def answer_opening(self, peer: Peer, secret: SecretKey, quota: int) -> None:
        try:
            reply = secret.open(peer.receive(self.request), at_most=quota)
        except fastahe.Error as error:
            raise PeerError(f"{peer.name} was refused an opening. {error}") from None
        peer.send(self.reply, reply)
