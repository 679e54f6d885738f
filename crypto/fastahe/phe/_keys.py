"""Keys, under python-paillier's names."""

from __future__ import annotations

import math
import operator
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

from fastahe import raw_paillier
from fastahe._backends.moduli import KEY_BITS
from fastahe._backends.residue.residues import from_integer
from fastahe._core.keys import SecretKey, generate_keys
from fastahe._core.registry import require_general
from fastahe._core.settings import precision_bits, whole_number
from fastahe._errors import Error, UsageError
from fastahe.phe._engines import engine_for
from fastahe.phe._number import EncryptedNumber, operand, require_same
from fastahe.phe._tiny import LEADING_BITS, is_tiny
from fastahe.phe.encoding import EncodedNumber, require_scalar
from fastahe.phe.util import getprimeover

DEFAULT_KEYSIZE = 3072
# Two bits over the usual, since floats need them. An overflow is still found within seconds.
_MAX_BITS = 50


class _NotPaillierError(Error, AttributeError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"Only a Paillier key has {name}, and this one is of a faster backend. Compute with "
            "EncryptedNumber and store keys with pickle, or run with --backend paillier."
        )


class PaillierPublicKey:
    """Encrypts. `n` is the modulus on Paillier, and else an integer that stands for the key."""

    def __init__(self, n: int) -> None:
        self._engine = engine_for(operator.index(n))
        self.n = self._engine.n
        self.g, self.max_int = self.n + 1, self.n // 3 - 1

    @property
    def nsquare(self) -> int:
        if not self._engine.exact:
            raise _NotPaillierError("nsquare")
        return self.n**2

    def encrypt(
        self, value: Any, precision: float | None = None, r_value: int | None = None
    ) -> EncryptedNumber:
        if isinstance(value, EncodedNumber):
            return self.encrypt_encoded(value, r_value)
        if precision is not None or self._engine.exact:
            return self.encrypt_encoded(EncodedNumber.encode(self, value, precision), r_value)
        scalar = require_scalar(value)
        bits = 0 if isinstance(scalar, int) else precision_bits()
        return self._encrypt(scalar, r_value, bits, is_chosen=False)

    def encrypt_encoded(
        self, encoding: EncodedNumber, r_value: int | None = None
    ) -> EncryptedNumber:
        # In another base, only the mantissa has a meaning here.
        wanted = precision_bits() if encoding._frac_bits is None else encoding._frac_bits
        coarse = min(wanted, -4 * encoding.exponent) if encoding.BASE == 16 else None
        return self._encrypt(encoding, r_value, coarse, is_chosen=encoding._frac_bits is not None)

    def _encrypt(
        self, plain: Any, nonce: int | None, frac_bits: int | None, is_chosen: bool
    ) -> EncryptedNumber:
        found = operand(self, plain)
        assert found is not None
        value, exponent = found
        bits = -4 * exponent if frac_bits is None or self._engine.exact else frac_bits
        atom = self._engine.encrypt(value, bits, 1 if nonce == 0 else nonce, is_chosen)
        number = EncryptedNumber._of(self, atom, 0, exponent)
        if self._engine.exact and nonce is None:
            # A new encryption needs no second randomness.
            number._exported = int(atom.cell)
        elif self._engine.exact:
            number._given = int(atom.cell)
        return number

    def raw_encrypt(self, plaintext: int, r_value: int | None = None) -> int:
        number = self.encrypt_encoded(
            EncodedNumber(self, operator.index(plaintext) % self.n, 0), r_value or None
        )
        return number.ciphertext(be_secure=False)

    def get_random_lt_n(self) -> int:
        return 1 + secrets.randbelow(self.n - 1)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PaillierPublicKey) and self.n == other.n

    def __hash__(self) -> int:
        return hash(self.n)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.n,)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Reads what stock python-paillier has pickled."""
        PaillierPublicKey.__init__(self, state["n"])

    def __repr__(self) -> str:
        return f"<PaillierPublicKey {self._engine.key!r}>"


_State = dict[str, Any] | tuple[PaillierPublicKey, SecretKey]


class PaillierPrivateKey:
    """Decrypts. Only a Paillier key can be built from `p` and `q`."""

    def __init__(self, public_key: PaillierPublicKey, p: int, q: int) -> None:
        if not public_key._engine.exact:
            raise _NotPaillierError("p and q")
        if p * q != public_key.n:
            raise UsageError("p and q are not the factors of this public key.")
        scheme = public_key._engine.key._scheme
        self.public_key = public_key
        self._secret = SecretKey(scheme, scheme.backend.load_secret(from_integer(abs(int(p)))))

    @classmethod
    def _of(cls, public_key: PaillierPublicKey, secret: SecretKey) -> PaillierPrivateKey:
        key = cls.__new__(cls)
        key.public_key, key._secret = public_key, secret
        return key

    @staticmethod
    def from_totient(public_key: PaillierPublicKey, totient: int) -> PaillierPrivateKey:
        total = public_key.n + 1 - totient
        gap = math.isqrt(max(0, total**2 - 4 * public_key.n))
        return PaillierPrivateKey(public_key, (total - gap) // 2, (total + gap) // 2)

    def _primes(self, name: str) -> tuple[int, int]:
        if not self.public_key._engine.exact:
            raise _NotPaillierError(name)
        return raw_paillier.primes(self._secret)

    @property
    def p(self) -> int:
        return min(self._primes("p"))

    @property
    def q(self) -> int:
        return max(self._primes("q"))

    @property
    def psquare(self) -> int:
        return min(self._primes("psquare")) ** 2

    @property
    def qsquare(self) -> int:
        return max(self._primes("qsquare")) ** 2

    @property
    def p_inverse(self) -> int:
        p, q = sorted(self._primes("p_inverse"))
        return pow(p, -1, q)

    @property
    def hp(self) -> int:
        return self.h_function(min(self._primes("hp")), self.psquare)

    @property
    def hq(self) -> int:
        return self.h_function(max(self._primes("hq")), self.qsquare)

    def l_function(self, x: int, p: int) -> int:
        return (x - 1) // p

    def h_function(self, x: int, xsquare: int) -> int:
        return pow(self.l_function(pow(self.public_key.g, x - 1, xsquare), x), -1, x)

    def crt(self, mp: int, mq: int) -> int:
        return mp + (mq - mp) * self.p_inverse % self.q * self.p

    def _value(self, number: EncryptedNumber) -> Fraction:
        if not isinstance(number, EncryptedNumber):
            raise TypeError(f"Expected an EncryptedNumber, not {type(number).__name__}.")
        require_same(self.public_key, number.public_key)
        return self.public_key._engine.decrypt(self._secret, *number._sum())

    def decrypt(self, encrypted_number: EncryptedNumber) -> int | float:
        if self.public_key._engine.exact:
            return self.decrypt_encoded(encrypted_number).decode()
        value = self._value(encrypted_number)
        return round(value) if encrypted_number.exponent >= 0 else float(value)

    def decrypt_encoded(
        self, encrypted_number: EncryptedNumber, Encoding: type[EncodedNumber] | None = None
    ) -> EncodedNumber:
        value, kind, key = self._value(encrypted_number), Encoding or EncodedNumber, self.public_key
        exponent = encrypted_number.exponent
        if exponent < 0 and value % Fraction(16) ** exponent and is_tiny(value, -4 * exponent):
            exponent = (math.frexp(value)[1] - 1 - LEADING_BITS) // 4
        mantissa = round(value / Fraction(16) ** exponent)
        return (
            kind(key, mantissa % key.n, exponent)
            if key._engine.exact
            else kind._of(key, mantissa, exponent)
        )

    def raw_decrypt(self, ciphertext: int) -> int:
        return self.decrypt_encoded(EncryptedNumber(self.public_key, ciphertext)).encoding

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PaillierPrivateKey) and self.public_key == other.public_key

    def __hash__(self) -> int:
        return hash(self.public_key)

    def __getstate__(self) -> _State:
        if self.public_key._engine.exact:
            return {"public_key": self.public_key, "p": self.p, "q": self.q}
        return self.public_key, self._secret

    def __setstate__(self, state: _State) -> None:
        """A dictionary is also what stock python-paillier pickles."""
        if isinstance(state, dict):
            PaillierPrivateKey.__init__(self, state["public_key"], state["p"], state["q"])
        else:
            self.public_key, self._secret = state

    def __repr__(self) -> str:
        return f"<PaillierPrivateKey for {self.public_key!r}>"


class PaillierPrivateKeyring(Mapping[PaillierPublicKey, PaillierPrivateKey]):
    """Private keys by their public ones."""

    def __init__(self, private_keys: Iterable[PaillierPrivateKey] | None = None) -> None:
        self._keys = {key.public_key: key for key in private_keys or ()}

    def __getitem__(self, key: PaillierPublicKey) -> PaillierPrivateKey:
        return self._keys[key]

    def __delitem__(self, public_key: PaillierPublicKey) -> None:
        del self._keys[public_key]

    def __iter__(self) -> Iterator[PaillierPublicKey]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Stock python-paillier has another name for the keys."""
        self._keys = state.pop("_PaillierPrivateKeyring__keyring", {})
        vars(self).update(state)

    def add(self, private_key: PaillierPrivateKey) -> None:
        if not isinstance(private_key, PaillierPrivateKey):
            raise TypeError(f"Expected a PaillierPrivateKey, not {type(private_key).__name__}.")
        self._keys[private_key.public_key] = private_key

    def decrypt(self, encrypted_number: EncryptedNumber) -> int | float:
        return self[encrypted_number.public_key].decrypt(encrypted_number)


def _new_primes(bits: int) -> tuple[int, int]:
    if bits in KEY_BITS:
        return raw_paillier.primes(generate_keys("paillier", key_bits=bits)[1])
    while True:
        p, q = getprimeover(bits // 2), getprimeover(bits - bits // 2)
        if p != q and (p * q).bit_length() == bits:
            return p, q


def generate_paillier_keypair(
    private_keyring: PaillierPrivateKeyring | None = None,
    n_length: int = DEFAULT_KEYSIZE,
    *,
    backend: str | None = None,
) -> tuple[PaillierPublicKey, PaillierPrivateKey]:
    """A new key pair, on `backend`, or else on `FASTAHE_BACKEND` or `elgamal`.

    Only Paillier heeds `n_length`.
    """
    backend = backend or os.environ.get("FASTAHE_BACKEND") or "elgamal"
    if backend in ("paillier", "phe"):
        p, q = _new_primes(whole_number("n_length", n_length, range(8, KEY_BITS.stop)))
        public = PaillierPublicKey(p * q)
        private = PaillierPrivateKey(public, p, q)
    else:
        require_general(backend, _MAX_BITS, "python-paillier's API")
        key, secret = generate_keys(backend, max_bits=_MAX_BITS)
        public = PaillierPublicKey(int.from_bytes(key.to_bytes(), "big"))
        private = PaillierPrivateKey._of(public, secret)
    if private_keyring is not None:
        private_keyring.add(private)
    return public, private
