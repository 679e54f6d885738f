"""The bytes of an encrypted array: the key's fingerprint, the layout, a header and the cells."""

import math
import struct
from typing import NamedTuple

from fastahe._core.encoding import FRAC_BITS, INT64_MAX
from fastahe._core.scheme import Layout, Scheme
from fastahe._core.wire import WITH_DIVISOR, Kind, Reader, wrap

# frac_bits, the declared bound or −1, and the number of axes. The axes' lengths follow.
_FIXED = "<HqB"


class Header(NamedTuple):
    layout: Layout
    shape: tuple[int, ...]
    frac_bits: int
    bound: int | None
    divisor: int = 1


def write_array(scheme: Scheme, header: Header, payload: bytes) -> bytes:
    layout, shape, frac_bits, bound, divisor = header
    told = -1 if bound is None or bound > INT64_MAX else bound
    front = scheme.prefix(layout)
    front += struct.pack(f"{_FIXED}{len(shape)}Q", frac_bits, told, len(shape), *shape)
    if divisor == 1:
        return wrap(Kind.CIPHERTEXT, front, payload)
    return wrap(Kind.CIPHERTEXT, front, struct.pack("<q", divisor), payload, version=WITH_DIVISOR)


def read_header(scheme: Scheme, data: bytes) -> tuple[Header, Reader]:
    """With a reader that stands at the cells."""
    reader = Reader(Kind.CIPHERTEXT, data)
    layout = scheme.read_prefix(reader)
    frac_bits, told, ndim = reader.unpack(_FIXED)
    shape = reader.unpack(f"<{ndim}Q")
    [divisor] = reader.unpack("<q") if reader.version == WITH_DIVISOR else [1]
    plausible = ndim <= 32 and math.prod(max(size, 1) for size in shape) < 2**40 and divisor > 0
    fits = (not layout.lanes or shape[-1:] == (2,)) and (not layout.whole or ndim == 1)
    if not plausible or not fits or frac_bits not in FRAC_BITS:
        raise reader.damaged()
    return Header(layout, shape, frac_bits, None if told < 0 else told, divisor), reader
