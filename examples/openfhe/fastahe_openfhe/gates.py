"""TFHE and FHEW, which encrypt single bits and bootstrap after each Boolean gate.

A value is 12 bits in two's complement, and an addition ripples through 54 gates. Anyone who
computes needs the bootstrapping key, so the public key includes it.

That key goes through OpenFHE's own reader, which trusts its sizes, so a crafted one can crash the
process. Load only keys that you made. Ciphertexts and secret keys are validated.
"""

import os
import warnings
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import openfhe

from fastahe import FormatError, InsecureWarning
from fastahe.plugin import Backend, objects
from fastahe_openfhe.cells import BoundedCipher, Cell, require_own_randomness
from fastahe_openfhe.forms import Form

BITS = 12
# Under a wrong key, each decrypts rightly one time in four.
_PROBES = 64


@contextmanager
def _file_in_memory():
    """OpenFHE serialises these schemes only to files, and a secret must not reach a disk."""
    with open(os.memfd_create("openfhe"), "w+b") as file:
        yield file, f"/proc/self/fd/{file.fileno()}"


def _write(item):
    with _file_in_memory() as (file, path):
        if not openfhe.SerializeToFile(path, item, openfhe.BINARY):
            raise MemoryError("OpenFHE could not serialise a key or a ciphertext.")
        return file.read()


def _reader(function):
    def read(data):
        with _file_in_memory() as (file, path):
            file.write(data)
            file.flush()
            return function(path, openfhe.BINARY)[0]

    return read


def _bits(value):
    return [bool(value >> place & 1) for place in range(BITS)]


class GateCipher(BoundedCipher):
    """A bit is a ciphertext, or a bool where it is known, and then needs no gate."""

    def __init__(self, backend):
        super().__init__(backend)
        self._context, self._form = backend.context, backend.bit_form
        self.cell_bytes = BITS * self._form.size

    def _not(self, bit):
        return not bit if isinstance(bit, bool) else self._context.EvalNOT(bit)

    def _gate(self, gate, a, b):
        if isinstance(a, bool):
            a, b = b, a
        if isinstance(b, bool):
            if gate == openfhe.XOR:
                return self._not(a) if b else a
            return a if b == (gate == openfhe.AND) else b
        if a is b:
            # OpenFHE refuses one ciphertext as both inputs.
            return False if gate == openfhe.XOR else a
        return self._context.EvalBinGate(gate, a, b)

    def _sum(self, a, b):
        bits, carry = [], False
        for x, y in zip(a, b, strict=True):
            odd = self._gate(openfhe.XOR, x, y)
            bits.append(self._gate(openfhe.XOR, odd, carry))
            if len(bits) < BITS:
                both, passed = self._gate(openfhe.AND, x, y), self._gate(openfhe.AND, odd, carry)
                carry = self._gate(openfhe.OR, both, passed)
        return bits

    def _double(self, raw):
        return [False, *raw[:-1]]

    def _negative(self, raw):
        return self._sum(list(map(self._not, raw)), _bits(1))

    def _constant(self, values):
        return _bits(*values)

    def _encrypt(self, value):
        return Cell(list(map(self._backend.encrypt_bit, _bits(value))), abs(value))

    def encrypt(self, values):
        return objects(map(self._encrypt, values.ravel().tolist()))

    def _renewed(self, bit):
        return self._gate(openfhe.XOR, bit, self._backend.encrypt_bit(False))

    def rerandomize(self, cells):
        """The noise that a gate leaves is not shown to be independent of its inputs."""
        return objects(Cell(list(map(self._renewed, cell.raw)), cell.size) for cell in cells)

    def _ciphertext(self, bit):
        return self._context.EvalConstant(bit) if isinstance(bit, bool) else bit

    def dump(self, cells):
        bits = (self._ciphertext(bit) for cell in cells for bit in cell.raw)
        return b"".join(map(self._form.dump, bits))

    def _load(self, piece):
        size = self._form.size
        bits = [self._form.load(piece[at : at + size]) for at in range(0, len(piece), size)]
        return Cell(bits, self._undeclared_size)

    def load(self, data):
        return objects(map(self._load, self._pieces(data)))

    def _decrypt(self, secret, cell):
        *low, sign = (self._context.Decrypt(secret, self._ciphertext(bit)) for bit in cell.raw)
        return sum(bit << place for place, bit in enumerate(low)) - (sign << len(low))

    def decrypt(self, secret, cells, search):
        return np.array([self._decrypt(secret, cell) for cell in cells], np.int64).reshape(-1, 1)


class GateBackend(Backend):
    opens = has_lanes = False
    plaintext_bits = 8
    worst_case_limit = 2 ** (BITS - 1) - 1
    why_no_training = (
        "it adds by Boolean gates. One sum of two 8-bit numbers takes 54 bootstrapped gates, and "
        "a job needs millions of wider sums"
    )
    # OpenFHE's names for the 128-bit parameters, and for the way to bootstrap.
    parameters: openfhe.BINFHE_PARAMSET
    method: openfhe.BINFHE_METHOD

    def __init__(self, max_bits, context, is_toy):
        self.max_bits, self.context, self._is_toy = max_bits, context, is_toy
        self._public = context.GetPublicKey()

    @classmethod
    def _new_context(cls, is_toy):
        if is_toy:
            message = f"A toy key of {cls.name!r} protects nothing. Leave out `toy`."
            warnings.warn(message, InsecureWarning, stacklevel=4)
        context = openfhe.BinFHEContext()
        context.GenerateBinFHEContext(openfhe.TOY if is_toy else cls.parameters, cls.method)
        return context

    @classmethod
    def generate(cls, max_bits, *, toy=False):
        """A `toy` key is small and quick, for tests."""
        require_own_randomness()
        context = cls._new_context(toy)
        secret = context.KeyGen()
        context.BTKeyGen(secret, openfhe.PUB_ENCRYPT)
        return cls(max_bits, context, bool(toy)), secret

    @classmethod
    def load(cls, max_bits, data):
        unreadable = FormatError("OpenFHE cannot read the key. Generate a new pair.")
        if data[:1] not in (b"\0", b"\1"):
            raise unreadable
        context = cls._new_context(data[0])
        try:
            context.BTKeyLoad(_reader(openfhe.DeserializeBinFHEBTKey)(memoryview(data)[1:]))
        except (RuntimeError, ValueError, MemoryError):
            raise unreadable from None
        public = context.GetPublicKey()
        if public is None or public.GetLength() != context.GetN():
            raise unreadable
        return cls(max_bits, context, bool(data[0]))

    def dump(self):
        return bytes([self._is_toy]) + _write(self.context.GetBTKey())

    def identity(self):
        return _write(self._public)

    def encrypt_bit(self, bit):
        require_own_randomness()
        return self.context.Encrypt(self._public, int(bit))

    @cached_property
    def bit_form(self):
        context, read = self.context, _reader(openfhe.DeserializeLWECiphertext)
        return Form(_write, read, context.EvalConstant(False), context.Getn(), [context.Getq()], 1)

    @cached_property
    def _secret_form(self):
        sample, read = self.context.KeyGen(), _reader(openfhe.DeserializeLWEPrivateKey)
        return Form(_write, read, sample, sample.GetLength(), [sample.GetModulus()])

    def load_secret(self, data):
        secret = self._secret_form.load(data)
        if any(self.context.Decrypt(secret, self.encrypt_bit(False)) for _ in range(_PROBES)):
            raise FormatError(
                "The secret key does not fit its public half. Restore it from a copy."
            )
        return secret

    def dump_secret(self, secret):
        return self._secret_form.dump(secret)

    def singles(self):
        return GateCipher(self)


class Tfhe(GateBackend):
    """Chillotti, Gama, Georgieva and Izabachène's bootstrapping. Its key takes 0.9 GB."""

    name = wire_name = "tfhe"
    parameters, method = openfhe.STD128, openfhe.GINX


class Fhew(GateBackend):
    """Ducas and Micciancio's bootstrapping. Its key takes 3.5 GB."""

    name = wire_name = "fhew"
    parameters, method = openfhe.STD128_AP, openfhe.AP
