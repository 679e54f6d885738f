"""What BGV and CKKS share: keys and ciphertexts that are pairs of polynomials.

A ciphertext holds one value, or on BGV one pair, so that rows can be picked and summed by bin.
"""

import copyreg
import re
import secrets
from abc import abstractmethod
from functools import partial

import numpy as np
import openfhe

from fastahe import FormatError, RangeError
from fastahe.plugin import Backend, objects
from fastahe_openfhe.cells import BoundedCipher, Cell, require_own_randomness
from fastahe_openfhe.forms import Form

# OpenFHE cuts its errors off at 12 deviations of 3.19.
_ERROR_BOUND = 39
# fastahe tells keys apart by their fingerprints, so all have one tag.
_TAG = "fastahe"


def fresh_noise(degree):
    """The worst case of e·u + e₁·s + e₂, for ternary u and s."""
    return (2 * degree + 1) * _ERROR_BOUND


def _write(item):
    return openfhe.Serialize(item, openfhe.BINARY)


def _read(function, data):
    return function(data, openfhe.BINARY)


def _read_ciphertext(data):
    return _read(openfhe.DeserializeCiphertextString, data)


def _primes(context):
    """Those of the modulus, in their order. OpenFHE shows them only in its JSON."""
    modulus, text = (
        context.GetElementParams().GetModulus(),
        openfhe.Serialize(context, openfhe.JSON),
    )
    numbers = dict.fromkeys(map(int, re.findall(r'"v": (\d+)', text)))
    return [each for each in numbers if each > 1 and modulus % each == 0]


# For a party's own processes, which pass cells on with their bounds.
copyreg.pickle(openfhe.Ciphertext, lambda raw: (_read_ciphertext, (_write(raw),)))


class Ring:
    """OpenFHE's context for one scheme, and the forms of its keys and ciphertexts."""

    def __init__(self, parameters, degree, encode):
        parameters.SetSecurityLevel(openfhe.HEStd_128_classic)
        # OpenFHE raises an error if this degree is too small for that level.
        parameters.SetRingDim(degree)
        parameters.SetSecretKeyDist(openfhe.UNIFORM_TERNARY)
        # Nothing is rescaled, and no key is switched, so the modulus needs no room for either.
        parameters.SetScalingTechnique(openfhe.FIXEDMANUAL)
        parameters.SetKeySwitchTechnique(openfhe.BV)
        self.context = openfhe.GenCryptoContext(parameters)
        self.context.Enable(openfhe.PKE)
        self.context.Enable(openfhe.LEVELEDSHE)
        self.encode = partial(encode, self.context)

        public, secret = self.new_keys()
        sample = self.context.Encrypt(public, self.encode([0]))
        self.zero = self.context.EvalSub(sample, sample)
        self.primes = _primes(self.context)

        def form(function, item, polynomials):
            return Form(_write, partial(_read, function), item, degree, self.primes * polynomials)

        self.public_form = form(openfhe.DeserializePublicKeyString, public, 2)
        self.secret_form = form(openfhe.DeserializePrivateKeyString, secret, 1)
        self.ciphertext_form = form(openfhe.DeserializeCiphertextString, sample, 2)

    def new_keys(self):
        require_own_randomness()
        pair = self.context.KeyGen()
        for key in (pair.publicKey, pair.secretKey):
            key.SetKeyTag(_TAG)
        return pair.publicKey, pair.secretKey


class RingCipher(BoundedCipher):
    """An export says only whether it is fresh or a result. All results claim the same noise."""

    _pickles_cells = True
    fresh_noise: int
    # The most noise that a result may have before its export, and what it claims afterwards.
    exportable_noise: int
    exported_noise: int

    def __init__(self, backend):
        super().__init__(backend)
        self._ring = backend.ring()
        self._context = self._ring.context
        self.cell_bytes = 1 + self._ring.ciphertext_form.size

    @abstractmethod
    def _decode(self, plaintext):
        """A list of `width` integers."""

    def _hiding(self):
        """What an export adds to a result."""
        return self._encrypt([0]).raw

    def _sum(self, a, b):
        return self._context.EvalAdd(a, b)

    def _negative(self, raw):
        return self._context.EvalNegate(raw)

    def _constant(self, values):
        zero = self._ring.zero
        return self._context.EvalAdd(zero, self._ring.encode(values)) if any(values) else zero

    def _encrypt(self, values):
        require_own_randomness()
        raw = self._context.Encrypt(self._backend.public, self._ring.encode(values))
        return Cell(raw, max(map(abs, values)), self.fresh_noise)

    def encrypt(self, values):
        return objects(map(self._encrypt, values.tolist()))

    def rerandomize(self, cells):
        if any(cell.noise + self.fresh_noise > self.exportable_noise for cell in cells):
            raise RangeError(
                f"A result has too much noise to be sent on {self._backend.name!r}. Use smaller "
                "factors or 'elgamal'. One that was received can be decrypted, but not sent on."
            )
        return objects(
            Cell(self._sum(cell.raw, self._hiding()), cell.size, self.exported_noise)
            for cell in cells
        )

    def dump(self, cells):
        form = self._ring.ciphertext_form
        return b"".join(
            bytes([cell.noise > self.fresh_noise]) + form.dump(cell.raw) for cell in cells
        )

    def _load(self, piece):
        if piece[0] > 1:
            raise FormatError("A ciphertext is neither fresh nor a result. Ask for a new one.")
        noise = self.exported_noise if piece[0] else self.fresh_noise
        return Cell(self._ring.ciphertext_form.load(piece[1:]), self._undeclared_size, noise)

    def load(self, data):
        return objects(map(self._load, self._pieces(data)))

    def decrypt(self, secret, cells, search):
        rows = [self._decode(self._context.Decrypt(secret, cell.raw)) for cell in cells]
        return np.array(rows, object).reshape(-1, self.width)


class RingBackend(Backend):
    opens = False

    def __init__(self, max_bits, public):
        self.max_bits, self.public = max_bits, public

    @staticmethod
    @abstractmethod
    def ring(): ...

    @classmethod
    def generate(cls, max_bits):
        public, secret = cls.ring().new_keys()
        return cls(max_bits, public), secret

    @classmethod
    def load(cls, max_bits, data):
        """Under a key of zeros, say, a new encryption would hide nothing."""
        form = cls.ring().public_form
        if not form.is_spread_evenly(data):
            raise FormatError("The key is invalid: it is far from uniform. Generate a new pair.")
        return cls(max_bits, form.load(data))

    def dump(self):
        return self.ring().public_form.dump(self.public)

    def load_secret(self, data):
        secret, cipher = self.ring().secret_form.load(data), self.singles()
        probes = np.array([[secrets.randbits(self.plaintext_bits - 1)] for _ in range(3)])
        if not np.array_equal(cipher.decrypt(secret, cipher.encrypt(probes), None), probes):
            raise FormatError(
                "The secret key does not fit its public half. Restore it from a copy."
            )
        return secret

    def dump_secret(self, secret):
        return self.ring().secret_form.dump(secret)
