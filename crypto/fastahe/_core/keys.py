"""Key pairs, and their bytes."""

from __future__ import annotations

import os
from typing import Any

from numpy.typing import ArrayLike, NDArray

from fastahe._core import opening, registry
from fastahe._core.array import EncryptedArray
from fastahe._core.encoding import encode, require_within
from fastahe._core.key_format import (
    MAX_BITS,
    check_options,
    describe_key,
    dump_public,
    load_public,
    loading_options,
    read_backend,
)
from fastahe._core.scheme import Scheme
from fastahe._core.settings import whole_number
from fastahe._core.wire import Kind, Reader, sized, wrap
from fastahe._errors import UsageError


class _Default(int):
    """Tells a number that was left out from the same one given."""


_DEFAULT_MAX_BITS = _Default(48)


class PublicKey:
    """Encrypts, and reads ciphertexts. It comes from `generate_keys` or `load_public_key`."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme

    @property
    def backend(self) -> str:
        """The backend's name."""
        return self._scheme.backend.name

    @property
    def max_bits(self) -> int:
        """The size of the integers that it takes, with their sign."""
        return self._scheme.backend.max_bits

    @property
    def key_bits(self) -> int | None:
        """Its size, on a backend whose keys come in several."""
        return self._scheme.backend.key_bits

    def encrypt(
        self,
        values: ArrayLike,
        frac_bits: int | None = None,
        bound: float | None = None,
        lanes: bool = False,
    ) -> EncryptedArray:
        """Encodes as `encode` does, and encrypts.

        With `lanes`, which needs a `bound`, the last axis holds pairs. The two values of a pair
        always move side by side, and on most backends cost less than two ciphertexts. You cannot
        index their axis, sum along it, or scale the two by different factors.
        """
        plain, scheme = encode(values, frac_bits, bound), self._scheme
        layout = scheme.new_layout(plain.shape, bool(lanes))
        if lanes and bound is None:
            raise UsageError("Lanes need a bound. Pass bound=, the largest magnitude.")
        require_within(
            plain._integers,
            scheme.limit,
            f"needs more than max_bits={self.max_bits} at frac_bits={plain.frac_bits}. "
            "Use fewer frac_bits, or keys with more max_bits",
        )
        cipher = scheme.cipher(layout)
        cells = cipher.encrypt(plain._integers.astype("int64").reshape(-1, cipher.width))
        if plain._bound is not None:
            cells = cipher.within(cells, plain._bound)
        cells = cells.reshape(layout.cell_shape(plain.shape))
        array = EncryptedArray(
            scheme, cells, layout, plain.shape, plain.frac_bits, plain._bound, plain._bound
        )
        array._fresh.append(os.getpid())
        return array

    def from_bytes(self, data: bytes) -> EncryptedArray:
        """Reads and validates what `EncryptedArray.to_bytes` wrote."""
        return EncryptedArray._from_bytes(self._scheme, data)

    def to_bytes(self) -> bytes:
        """What `load_public_key` reads. It carries a format version."""
        return dump_public(self._scheme)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, PublicKey) and self._scheme.fingerprint == other._scheme.fingerprint
        )

    def __hash__(self) -> int:
        return hash(self._scheme.fingerprint)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_public_key, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<PublicKey {self.backend} {self._scheme.fingerprint[:4].hex()}>"


class SecretKey:
    """Decrypts. It comes from `generate_keys` or `load_secret_key`, and has its `public_key`."""

    def __init__(self, scheme: Scheme, secret: Any) -> None:
        self._scheme, self._secret = scheme, secret
        self.public_key = PublicKey(self._scheme)

    def decrypt(self, array: EncryptedArray) -> NDArray[Any]:
        """The values, as int64 with no `frac_bits` and no divisor, and otherwise as float64.

        ElGamal searches for each value in a table, which depends on no key. The table grows with
        the work up to 25 bits, and all processes map it from a cache. A damaged one is built again,
        and a read-only cache only costs time. Each further bit of a value doubles its search, so
        values far over 48 bits need a larger table: set `table_bits` or `FASTAHE_TABLE_BITS`.
        """
        if not isinstance(array, EncryptedArray):
            raise UsageError("decrypt takes an encrypted array. Read bytes with from_bytes first.")
        self._scheme.require(array._scheme.fingerprint)
        cipher, cells = self._scheme.cipher(array._layout), array._cells.ravel()
        if array._scheme.backend.name != self._scheme.backend.name:
            cells = cipher.load(memoryview(array._cipher.dump(cells)))
        return array._output(None).finish(cipher.decrypt, self._secret, cells)

    def open(self, request: bytes, at_most: int | None = None) -> bytes:
        """Answers `EncryptedArray.blind`, unless it asks for more than `at_most` ciphertexts.

        Whoever gets an answer can decrypt that many of their choice. A pair of lanes counts twice.
        On `bfv`, one who crafts about 200 of them has the secret key.
        """
        return opening.answer(self._scheme, self._secret, request, at_most)

    def to_bytes(self) -> bytes:
        """What `load_secret_key` reads. No password protects it."""
        backend = self._scheme.backend
        return wrap(
            Kind.SECRET_KEY, describe_key(backend), sized(backend.dump_secret(self._secret))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return load_secret_key, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<SecretKey of {self.public_key!r}>"


def generate_keys(
    backend: str = "elgamal", *, max_bits: int = _DEFAULT_MAX_BITS, **options: Any
) -> tuple[PublicKey, SecretKey]:
    """A new key pair, whose scaled integers range over ±2^(`max_bits`−1).

    `max_bits` may be up to 64. Where the backend holds fewer than the default, that is the default.
    `options` are the backend's own, such as `key_bits=2048` on `paillier`.
    """
    kind = registry.find(backend)
    if max_bits is _DEFAULT_MAX_BITS:
        max_bits = min(max_bits, kind.plaintext_bits)
    check_options(backend, kind.generate, options)
    max_bits = whole_number("max_bits", max_bits, MAX_BITS[: kind.plaintext_bits - 1])
    made, secret = kind.generate(max_bits, **options)
    key = SecretKey(Scheme(made, loading_options(backend, options)), secret)
    return key.public_key, key


def load_public_key(data: bytes, *, backend: str | None = None, **options: Any) -> PublicKey:
    """Reads a key from the bytes of `PublicKey.to_bytes`.

    `backend` moves it to one of the same wire format, as from `elgamal` to `elgamal-bsgs`.
    `options` are those that are no part of the key, such as `table_bits`.
    """
    return PublicKey(load_public(data, backend, options))


def load_secret_key(data: bytes, *, backend: str | None = None, **options: Any) -> SecretKey:
    """Reads a secret key, with the arguments of `load_public_key`."""
    reader = Reader(Kind.SECRET_KEY, data)
    loaded = read_backend(reader, backend, options)
    secret = reader.sized()
    reader.rest(0)
    return SecretKey(Scheme(loaded, options), loaded.load_secret(secret))
