"""A backend's key together with the range of its integers, and the cipher for each layout."""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastahe._core.backend import Backend
from fastahe._core.cipher import Cipher, Packing, Search
from fastahe._core.encoding import INT64_MAX, decode, magnitude
from fastahe._core.vectors import VectorCipher, vector_error
from fastahe._core.wire import Reader
from fastahe._errors import KeyMismatchError, RangeError, UsageError

FINGERPRINT_BYTES = 16


class Layout(NamedTuple):
    """How values sit in ciphertexts."""

    lanes: bool = False
    packing: Packing | None = None
    # A vector in one cell, on a backend that owns such.
    whole: bool = False

    def to_bytes(self) -> bytes:
        return bytes([self.lanes + 2 * (self.packing or 0) + 8 * self.whole])

    def cell_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Before any packing."""
        return (1,) if self.whole else shape[: len(shape) - self.lanes]


class Scheme:
    def __init__(self, backend: Backend, options: dict[str, Any]) -> None:
        # The options that load this key again, such as the table's size.
        self.backend, self.options = backend, options
        self.limit = min(1 << (backend.max_bits - 1), INT64_MAX)
        identity = f"{backend.wire_name}/{backend.max_bits}/".encode() + backend.identity()
        self.fingerprint = hashlib.sha256(identity).digest()[:FINGERPRINT_BYTES]

    def cipher(self, layout: Layout) -> Cipher:
        if layout.whole:
            return self.vectors()
        cipher = self.backend.pairs() if layout.lanes else self.backend.singles()
        return (layout.packing and cipher.packed(layout.packing)) or cipher

    def vectors(self) -> VectorCipher:
        cipher = self.backend._vectors()
        assert cipher is not None
        return cipher

    def new_layout(self, shape: tuple[int, ...], lanes: bool) -> Layout:
        """For plain values of this shape that are to be encrypted."""
        name = self.backend.name
        if lanes and not self.backend.has_lanes:
            raise UsageError(f"The backend {name!r} has no lanes. Do without, or use 'elgamal'.")
        if lanes and shape[-1:] != (2,):
            raise UsageError(f"Lanes need a last axis of length 2, but the shape is {shape}.")
        if not shape or self.backend._vectors() is None:
            return Layout(lanes)
        if len(shape) > 1:
            raise vector_error(name, "encrypt a matrix")
        return Layout(whole=True)

    def require(self, fingerprint: bytes) -> None:
        if fingerprint != self.fingerprint:
            raise KeyMismatchError(
                f"The ciphertext belongs to key {fingerprint[:4].hex()}, not to key "
                f"{self.fingerprint[:4].hex()}. Use the key pair that encrypted it."
            )

    def prefix(self, layout: Layout) -> bytes:
        """The start of a ciphertext or a request."""
        return self.fingerprint + layout.to_bytes()

    def read_prefix(self, reader: Reader) -> Layout:
        self.require(bytes(reader.take(FINGERPRINT_BYTES)))
        whole, rest = divmod(reader.take(1)[0], 8)
        packing, lanes = divmod(rest, 2)
        most_whole = 0 if lanes or self.backend._vectors() is None else 1
        if packing > max(Packing) or whole > most_whole or lanes > self.backend.has_lanes:
            raise reader.damaged()
        return Layout(bool(lanes), Packing(packing) if packing else None, bool(whole))

    def search(self, bound: int | None) -> Search:
        if bound is None or bound > self.limit:
            return Search(self.limit, bounded=False)
        return Search(bound, bounded=True)

    def out_of_range(self, search: Search) -> RangeError:
        if search.bounded:
            return RangeError(
                "A value is past the bound that was declared for it. Raise the bound."
            )
        return RangeError(
            f"A result needs more than max_bits={self.backend.max_bits}. "
            "Use fewer frac_bits, or keys with more max_bits."
        )


class Output(NamedTuple):
    """Turns the integers that a cipher decrypts into the caller's array."""

    scheme: Scheme
    search: Search
    shape: tuple[int, ...]
    frac_bits: int
    divisor: int = 1

    def finish(self, decrypt: Any, *arguments: object) -> NDArray[Any]:
        try:
            integers = decrypt(*arguments, self.search)
        except RangeError:
            integers = None
        if integers is None or magnitude(integers) > self.search.limit:
            raise self.scheme.out_of_range(self.search)
        shaped = integers.ravel()[: np.prod(self.shape, dtype=int)].reshape(self.shape)
        return decode(shaped, self.frac_bits, self.divisor)
