"""Only the residues of a key or a ciphertext travel.

OpenFHE's own form also holds parameters, lengths and a count of products. Its reader trusts them,
and the count would tell of the computation. So a receiver puts the residues into a form of its own.
"""

import numpy as np

from fastahe import FormatError

_WORD = np.dtype("<u8")
# Before the first modulus in a form, OpenFHE writes the version of its class.
_VERSION_BYTES = 4


def _word(number):
    return number.to_bytes(_WORD.itemsize, "little")


class Form:
    """For objects like `sample`. Each vector in them is a length, residues and their modulus."""

    def __init__(self, write, read, sample, length, moduli, extra=0):
        """`moduli` has one for each vector. `extra` more residues follow each modulus."""
        self._write, self._read, self._template = write, read, write(sample)
        self._length, self._moduli, self._extra = length, moduli, extra
        self._dtype = np.min_scalar_type(max(moduli) - 1).newbyteorder("<")
        self.size = len(moduli) * (length + extra) * self._dtype.itemsize

    def _residues(self, data):
        """For each vector, views of its residues and of the extra ones."""
        start, length = 0, _word(self._length)
        for modulus in map(_word, self._moduli):
            found = -1
            while found < 0:
                start = data.index(length, start) + len(length)
                end = start + self._length * _WORD.itemsize
                found = data.find(modulus, end, end + _VERSION_BYTES + len(modulus))
            yield (
                np.frombuffer(data, _WORD, self._length, start),
                np.frombuffer(data, _WORD, self._extra, found + len(modulus)),
            )
            start = found

    def dump(self, item):
        parts = [part for vector in self._residues(self._write(item)) for part in vector]
        return np.concatenate(parts).astype(self._dtype).tobytes()

    def _vectors(self, data):
        if len(data) != self.size:
            raise FormatError("The bytes are invalid: their length is wrong. Ask for new ones.")
        vectors = np.frombuffer(data, self._dtype).reshape(len(self._moduli), -1)
        if np.any(vectors.max(axis=1) >= np.array(self._moduli, _WORD)):
            raise FormatError("The bytes are invalid: a residue is too large. Ask for new ones.")
        return vectors

    def is_spread_evenly(self, data):
        """Each quarter of the range holds at least a fifth of each vector's residues."""
        steps = np.array([[modulus // 4 + 1] for modulus in self._moduli], _WORD)
        quarters = self._vectors(data) // steps
        return all(np.all((quarters == each).mean(axis=1) >= 1 / 5) for each in range(4))

    def load(self, data):
        vectors, filled = self._vectors(data), bytearray(self._template)
        for (residues, extra), vector in zip(list(self._residues(filled)), vectors, strict=True):
            residues[:], extra[:] = np.split(vector, [self._length])
        return self._read(bytes(filled))
