"""A ciphertext of any backend but Paillier as an opaque integer, with what travels beside it."""

import math
import os
import struct

from fastahe._backends.residue.residues import from_integer
from fastahe._core.array import EncryptedArray
from fastahe._core.cipher import Cells
from fastahe._core.keys import PublicKey
from fastahe._core.scheme import Layout
from fastahe._core.settings import precision_bits
from fastahe._errors import FormatError, UsageError
from fastahe.phe._forms import SHARP, Atom, Blur

# What follows an exported ciphertext: its scale, order and vagueness, and its blur's exponents.
_SCALES = struct.Struct(">ii?ii")
_SHARP = -(2**31)
# Ends an export of two halves, of which the second is a twin. No blur has such an exponent.
_TWINNED = b"TWIN"


def write_export(key: PublicKey, hidden: list[tuple[Cells, Atom]], exponent: int) -> int:
    """An atom and any twin of it, each with a cell that is already re-randomised."""
    halves = [_write_half(key, cell, atom, exponent) for cell, atom in hidden]
    return int.from_bytes(b"".join(halves) + _TWINNED * (len(halves) == 2), "big")


def _write_half(key: PublicKey, cell: Cells, atom: Atom, exponent: int) -> bytes:
    array = EncryptedArray(key._scheme, cell, Layout(), (1,), 0, None)
    array._fresh.append(os.getpid())
    # The scale of the mantissa, so that the program's exponent applies as it does in Paillier.
    scale, order = atom.frac_bits + 4 * exponent, atom.order - exponent
    # A blur near the last fractional bits is not worth telling.
    known = atom.blur.known * (atom.blur.known > 2.0 ** (4 - precision_bits()))
    blur = (
        round(math.log2(part)) - 4 * exponent if part else _SHARP
        for part in (known, atom.blur.per_integer)
    )
    return array.to_bytes() + _SCALES.pack(scale, order, atom.vague, *blur)


def read_export(key: PublicKey, ciphertext: int, exponent: int) -> Atom:
    data = from_integer(max(ciphertext, 0))
    if not data.endswith(_TWINNED):
        return _read_half(key, data, exponent, least_order=0)
    half = (len(data) - len(_TWINNED)) // 2
    atom = _read_half(key, data[:half], exponent, least_order=0)
    atom.twin = _read_half(key, data[half : -len(_TWINNED)], exponent, least_order=-256)
    return atom


def _read_half(key: PublicKey, data: bytes, exponent: int, least_order: int) -> Atom:
    try:
        array = key.from_bytes(data[: -_SCALES.size])
    except FormatError:
        raise FormatError(
            f"On {key.backend!r} a ciphertext is an opaque integer, and this one is "
            "damaged or was computed on. Pass it on unchanged, or run with --backend paillier."
        ) from None
    scale, order, vague, *blur = _SCALES.unpack(data[-_SCALES.size :])
    frac_bits = scale - 4 * exponent
    if array.shape != (1,) or array._layout != Layout() or abs(frac_bits) > 1000:
        raise UsageError("The ciphertext and the exponent do not belong together.")
    sizes = Blur(*(math.ldexp(1, min(part + 4 * exponent, 256)) for part in blur))
    order = min(max(least_order, order + exponent), 64)
    return Atom(array._cells, frac_bits, order, vague, sizes if any(sizes) else SHARP)
