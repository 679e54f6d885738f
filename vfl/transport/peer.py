"""Another party, as a protocol sees it: typed messages by name."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastahe import EncryptedArray, PublicKey
from vfl.errors import PeerError
from vfl.transport import frames
from vfl.transport.frames import Message, Type
from vfl.transport.link import Link
from vfl.transport.meter import Meter


class Peer:
    def __init__(self, own_name: str, link: Link, meter: Meter) -> None:
        self.name, self._link, self._meter = link.peer, link, meter
        self._out, self._in = f"{own_name}->{link.peer}", f"{link.peer}->{own_name}"

    def _scoped(self, name: str) -> str:
        return name if self._meter.round is None else f"{self._meter.round}/{name}"

    def malformed(self, name: str) -> PeerError:
        return PeerError(
            f"{self.name} sent {name!r} out of turn or in a wrong form. Check that all parties run "
            f"the same version."
        )

    def send_bytes(self, name: str, kind: Type, payload: bytes) -> None:
        message = Message(self._scoped(name), kind, payload)
        with self._meter.waiting():
            self._link.send(message)
        self._meter.count(self._out, message)

    def receive_bytes(self, name: str, kind: Type) -> bytes:
        with self._meter.waiting(self._in, name):
            message = self._link.receive()
        if (message.name, message.type) != (self._scoped(name), kind):
            raise self.malformed(message.name)
        self._meter.count(self._in, message)
        return message.payload

    @property
    def has_message(self) -> bool:
        return bool(self._link.inbox)

    def next_name(self) -> str:
        """Waits for a message, and leaves it to be received."""
        with self._meter.waiting():
            return self._link.peek().name.rpartition("/")[2]

    def send(self, name: str, content: Any) -> None:
        self.send_bytes(name, Type.JSON, frames.to_json(content))

    def receive(self, name: str) -> Any:
        try:
            return frames.from_json(self.receive_bytes(name, Type.JSON))
        except frames.MalformedError:
            raise self.malformed(name) from None

    def send_numbers(self, name: str, numbers: NDArray[Any], dtype: DTypeLike) -> None:
        self.send_bytes(
            name, Type.NUMBERS, numbers.astype(np.dtype(dtype).newbyteorder("<")).tobytes()
        )

    def receive_numbers(
        self, name: str, dtype: DTypeLike, count: int | None = None
    ) -> NDArray[Any]:
        payload, kind = self.receive_bytes(name, Type.NUMBERS), np.dtype(dtype).newbyteorder("<")
        if len(payload) % kind.itemsize or count not in (None, len(payload) // kind.itemsize):
            raise self.malformed(name)
        return np.frombuffer(payload, kind)

    def send_bits(self, name: str, bits: NDArray[np.bool_]) -> None:
        self.send_numbers(name, np.packbits(bits), np.uint8)

    def receive_bits(self, name: str, *shape: int) -> NDArray[np.bool_]:
        packed = self.receive_numbers(name, np.uint8, -(-math.prod(shape) // 8))
        return np.unpackbits(packed, count=math.prod(shape)).view(bool).reshape(shape)

    def send_encrypted(self, name: str, array: EncryptedArray, bound: float | None = None) -> None:
        self.send_bytes(name, Type.CIPHERTEXT, array.to_bytes(bound))

    def receive_encrypted(self, name: str, key: PublicKey, *shape: int) -> EncryptedArray:
        data = self.receive_bytes(name, Type.CIPHERTEXT)
        return load_encrypted(key, data, shape, self.malformed(name))


def load_encrypted(
    key: PublicKey, data: bytes, shape: tuple[int, ...], wrong: PeerError
) -> EncryptedArray:
    array = key.from_bytes(data)
    if array.shape != shape:
        raise wrong
    return array
