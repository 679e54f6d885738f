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


def write_export(key: PublicKey, cells: Cells, atom: Atom, exponent: int) -> int:
    """`cells` are the atom's own and any note, both already re-randomised."""
    array = EncryptedArray(key._scheme, cells, Layout(), cells.shape, 0, None)
    array._fresh.append(os.getpid())
    # The scale of the mantissa, so that the program's exponent applies as it does in Paillier.
    scale, order = atom.frac_bits + 4 * exponent, atom.order - exponent
    # A blur near the last fractional bits is not worth telling.
    known = atom.blur.known * (atom.blur.known > 2.0 ** (4 - precision_bits()))
    blur = (
        round(math.log2(part)) - 4 * exponent if part else _SHARP
        for part in (known, atom.blur.per_integer)
    )
    return int.from_bytes(array.to_bytes() + _SCALES.pack(scale, order, atom.vague, *blur), "big")


def read_export(key: PublicKey, ciphertext: int, exponent: int) -> Atom:
    data = from_integer(max(ciphertext, 0))
    try:
        array = key.from_bytes(data[: -_SCALES.size])
    except FormatError:
        raise FormatError(
            f"On {key.backend!r} a ciphertext is an opaque integer, and this one is "
            "damaged or was computed on. Pass it on unchanged, or run with --backend paillier."
        ) from None
    scale, order, vague, *blur = _SCALES.unpack(data[-_SCALES.size :])
    frac_bits = scale - 4 * exponent
    if array.shape not in ((1,), (2,)) or array._layout != Layout() or abs(frac_bits) > 1000:
        raise UsageError("The ciphertext and the exponent do not belong together.")
    sizes = Blur(*(math.ldexp(1, min(part + 4 * exponent, 256)) for part in blur))
    order = min(max(0, order + exponent), 64)
    atom = Atom(array._cells[:1], frac_bits, order, vague, sizes if any(sizes) else SHARP)
    atom.note = array._cells[1:] if len(array) == 2 else None
    return atom
