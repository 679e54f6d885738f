"""Blind opening: a party decrypts with the key holder's help, and shows it nothing."""

from __future__ import annotations

import secrets
import struct
from typing import Any, NamedTuple, NoReturn

from numpy.typing import NDArray

from fastahe._core.cipher import Cells
from fastahe._core.scheme import Layout, Output, Scheme
from fastahe._core.wire import Kind, Reader, wrap
from fastahe._errors import FormatError, UsageError

# A ticket that ties the reply to its request, and the count of ciphertexts or a vector's length.
_HEADER = "<8sQ"


def _require_opening(scheme: Scheme) -> None:
    if not scheme.backend.can_open():
        raise UsageError(
            f"The backend {scheme.backend.name!r} offers no blind opening. Use 'elgamal' or "
            "'paillier'."
        )


class Unblinding(NamedTuple):
    """A reply with the secrets of its request. What is left to do takes the most time."""

    output: Output
    layout: Layout
    secrets: Any
    payload: bytes

    def part(self, values: slice) -> Unblinding:
        """Of the flattened values, which are neither in lanes nor packed."""
        size = self.output.scheme.cipher(self.layout).reply_bytes
        return Unblinding(
            self.output._replace(shape=(values.stop - values.start,)),
            self.layout,
            self.secrets[values],
            self.payload[values.start * size : values.stop * size],
        )

    def solve(self) -> NDArray[Any]:
        cipher = self.output.scheme.cipher(self.layout)
        return self.output.finish(cipher.unblind, self.secrets, memoryview(self.payload))


class Blinding:
    """The one-time secrets of a request. `EncryptedArray.blind` makes it."""

    def __init__(self, cells: Cells, layout: Layout, output: Output) -> None:
        _require_opening(output.scheme)
        self._cipher, self._output, self._layout = output.scheme.cipher(layout), output, layout
        count = output.shape[0] if layout.whole else len(cells)
        self._header = (secrets.token_bytes(8), count)
        payload, self._secrets = self._cipher.blind(cells)
        header = struct.pack(_HEADER, *self._header)
        self._request = wrap(Kind.OPENING_REQUEST, output.scheme.prefix(layout), header, payload)

    def unblind(self, reply: bytes) -> NDArray[Any]:
        """The plaintext, from the key holder's reply."""
        return self._begin(reply).solve()

    def _begin(self, reply: bytes) -> Unblinding:
        reader = Reader(Kind.OPENING_REPLY, reply)
        if reader.unpack(_HEADER) != self._header:
            raise FormatError("The reply answers another request. Pair each with its own blinding.")
        payload = reader.rest(self._header[1] * self._cipher.reply_bytes)
        return Unblinding(self._output, self._layout, self._secrets, bytes(payload))

    def __reduce__(self) -> NoReturn:
        raise UsageError("A blinding is secret, and stays in the process that made it.")


def answer(scheme: Scheme, secret: object, request: bytes, at_most: int | None) -> bytes:
    _require_opening(scheme)
    reader = Reader(Kind.OPENING_REQUEST, request)
    layout = scheme.read_prefix(reader)
    cipher = scheme.cipher(layout)
    ticket, count = reader.unpack(_HEADER)
    if at_most is not None and (asked := count * (1 + layout.lanes)) > at_most:
        raise UsageError(f"The request asks for {asked} openings, but only {at_most} are due.")
    payload = cipher.open(secret, reader.rest(cipher._request_size(count)))
    return wrap(Kind.OPENING_REPLY, struct.pack(_HEADER, ticket, count), payload)
