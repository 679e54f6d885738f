"""The bytes on a stream. A frame is one gRPC message: a kind, then a body.

Frames of the kinds PART, LAST and BYE are counted, kept until acknowledged, and sent again over a
new stream. The parts of a message join into its type, the length of its name, the name, and the
payload. A position counts the bytes of their bodies, and one more for each LAST and BYE, so it does
not depend on how a message is cut.
"""

import json
from collections.abc import Iterator
from enum import IntEnum
from typing import Annotated, Any, NamedTuple

from pydantic import Field

# Raised when parties of different versions can no longer work together.
PROTOCOL_VERSION = 7
PART_BYTES = 1 << 18
MAX_FRAME_BYTES = 1 << 20
MAX_MESSAGE_BYTES = 1 << 32
# 32 bytes in JSON: a hash, a key or a point.
Hex = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class MalformedError(ValueError):
    """Bytes that no party sends."""


class Frame(IntEnum):
    HELLO = 1
    # Shows life. Its body has the positions up to which its sender has received and written.
    BEAT = 2
    ABORT = 3
    PART = 4
    LAST = 5
    BYE = 6

    def wrap(self, *body: bytes | memoryview) -> bytes:
        return b"".join([bytes([self]), *body])

    def span(self, body: memoryview) -> int:
        """By how much a counted frame moves the position."""
        return len(body) + (self is not Frame.PART)


class Type(IntEnum):
    JSON = 1
    NUMBERS = 2
    CIPHERTEXT = 3
    KEY = 4
    OPENING = 5
    POINTS = 6


class Packet(NamedTuple):
    """One message as it travels: its name and its content in bytes."""

    name: str
    type: Type
    payload: bytes

    @property
    def size(self) -> int:
        """On the stream, with a byte for the kind of each frame of full size."""
        return 2 + len(self.name) + len(self.payload) + max(1, -(-len(self.payload) // PART_BYTES))

    @property
    def head(self) -> bytes:
        return bytes([self.type, len(self.name)]) + self.name.encode("ascii")

    def frames(self) -> Iterator[bytes]:
        head, view = self.head, memoryview(self.payload)
        for start in range(0, max(1, len(view)), PART_BYTES):
            kind = Frame.PART if start + PART_BYTES < len(view) else Frame.LAST
            yield kind.wrap(b"" if start else head, view[start : start + PART_BYTES])

    @classmethod
    def join(cls, parts: list[memoryview]) -> "Packet":
        first = parts[0]
        try:
            end = 2 + first[1]
            if end > len(first):
                raise IndexError
            name, kind = bytes(first[2:end]).decode("ascii"), Type(first[0])
        except (IndexError, ValueError):
            raise MalformedError("a message has no valid header") from None
        return cls(name, kind, b"".join([first[end:], *parts[1:]]))


def split(frame: bytes) -> tuple[Frame, memoryview]:
    try:
        return Frame(frame[0]), memoryview(frame)[1:]
    except (IndexError, ValueError):
        raise MalformedError("a frame is of no known kind") from None


def to_json(content: Any) -> bytes:
    return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def from_json(data: bytes | memoryview) -> Any:
    try:
        return json.loads(bytes(data))
    except (ValueError, RecursionError):
        raise MalformedError("a message is not JSON") from None


def printable(text: str) -> str:
    """A peer's words, safe for a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:2000])
