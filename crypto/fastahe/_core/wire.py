"""The envelope of all that fastahe turns into bytes: magic, version, kind, body and CRC-32."""

import struct
import zlib
from enum import IntEnum
from typing import Any

from fastahe._errors import FormatError

_MAGIC = b"FAHE"
_VERSION = 1
# The format of a ciphertext that was divided. Both are written, so neither needs converting.
WITH_DIVISOR = 2


class Kind(IntEnum):
    PUBLIC_KEY = 1
    SECRET_KEY = 2
    CIPHERTEXT = 3
    OPENING_REQUEST = 4
    OPENING_REPLY = 5

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


def wrap(kind: Kind, *parts: bytes, version: int = _VERSION) -> bytes:
    parts = (_MAGIC + bytes([version, kind]), *parts)
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, struct.pack("<I", checksum)])


def sized(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


class Reader:
    """Checks the envelope, then reads the body from the front."""

    def __init__(self, kind: Kind, data: bytes) -> None:
        self._label = kind.label
        if not isinstance(data, bytes | bytearray | memoryview):
            raise FormatError(
                f"Expected the bytes of the {self._label}, not {type(data).__name__}."
            )
        view = memoryview(bytes(data))
        if len(view) < 10 and _MAGIC.startswith(view[:4]):
            raise self.damaged()
        if view[:4] != _MAGIC:
            raise FormatError(f"These bytes are no fastahe {self._label}. Make them with to_bytes.")
        self.version = view[4]
        if view[4] != _VERSION and (kind, view[4]) != (Kind.CIPHERTEXT, WITH_DIVISOR):
            raise FormatError(f"The {self._label} has format {view[4]}. Upgrade vfl to read it.")
        if struct.pack("<I", zlib.crc32(view[:-4])) != view[-4:]:
            raise self.damaged()
        if view[5] != kind:
            found = next((other.label for other in Kind if other == view[5]), "unknown")
            raise FormatError(f"Expected bytes of the kind {self._label!r}, but got {found!r}.")
        self._rest = view[6:-4]

    def damaged(self) -> FormatError:
        return FormatError(f"The {self._label} is cut short or damaged. Copy it again, as binary.")

    def take(self, size: int) -> memoryview:
        if size > len(self._rest):
            raise self.damaged()
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def sized(self) -> bytes:
        return bytes(self.take(*self.unpack("<I")))

    def rest(self, size: int) -> memoryview:
        if size != len(self._rest):
            raise self.damaged()
        return self._rest
