"""Key pairs, and their bytes."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike, NDArray

from fastahe import _opening, _registry
from fastahe._array import EncryptedArray
from fastahe._backends.base import Backend
from fastahe._encoding import encode, require_within
from fastahe._errors import FormatError, UsageError, suggest
from fastahe._scheme import Layout, Scheme
from fastahe._settings import whole_number
from fastahe._wire import Kind, Reader, seal, sized

MAX_BITS = range(2, 65)


class PublicKey:
    """Encrypts, and reads ciphertexts. It comes from `generate_keys` or `load_public_key`."""

    def __init__(self, scheme: Scheme) -> None:
        self._scheme = scheme

    @property
    def backend(self) -> str:
        return self._scheme.backend.name

    @property
    def max_bits(self) -> int:
        return self._scheme.backend.max_bits

    def encrypt(
        self,
        values: ArrayLike,
        frac_bits: int | None = None,
        bound: float | None = None,
        lanes: bool = False,
    ) -> EncryptedArray:
        """Encodes as `encode` does, and encrypts. With `lanes`, the last axis holds pairs."""
        plain, scheme, layout = encode(values, frac_bits, bound), self._scheme, Layout(bool(lanes))
        if lanes and plain.shape[-1:] != (2,):
            raise UsageError(f"Lanes need a last axis of length 2, but the shape is {plain.shape}.")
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
        cells = cells.reshape(plain.shape[:-1] if lanes else plain.shape)
        array = EncryptedArray(
            scheme, cells, layout, plain.shape, plain.frac_bits, plain._bound, plain._bound
        )
        array._fresh.append(os.getpid())
        return array

    def from_bytes(self, data: bytes) -> EncryptedArray:
        """Reads and validates what `EncryptedArray.to_bytes` wrote."""
        return EncryptedArray._from_bytes(self._scheme, data)

    def to_bytes(self) -> bytes:
        return seal(Kind.PUBLIC_KEY, _describe(self._scheme.backend))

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
    """Decrypts. It comes from `generate_keys` or `load_secret_key`."""

    def __init__(self, scheme: Scheme, secret: Any) -> None:
        self._scheme, self._secret = scheme, secret
        self.public_key = PublicKey(self._scheme)

    def decrypt(self, array: EncryptedArray) -> NDArray[Any]:
        """The values, as int64 if `frac_bits` is 0 and otherwise as float64."""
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
        """
        return _opening.answer(self._scheme, self._secret, request, at_most)

    def to_bytes(self) -> bytes:
        backend = self._scheme.backend
        return seal(Kind.SECRET_KEY, _describe(backend), sized(backend.dump_secret(self._secret)))

    def __reduce__(self) -> tuple[Any, ...]:
        return load_secret_key, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<SecretKey of {self.public_key!r}>"


def generate_keys(
    backend: str = "elgamal", *, max_bits: int = 48, **options: Any
) -> tuple[PublicKey, SecretKey]:
    """A new key pair, whose scaled integers range over ±2^(max_bits−1)."""
    generate = _registry.find(backend).generate
    check_options(backend, generate, options)
    made, secret = generate(whole_number("max_bits", max_bits, MAX_BITS), **options)
    key = SecretKey(Scheme(made, loading_options(backend, options)), secret)
    return key.public_key, key


def load_public_key(data: bytes, *, backend: str | None = None, **options: Any) -> PublicKey:
    """Reads a key. `backend` moves it to one of the same wire format, with local `options`."""
    reader = Reader(Kind.PUBLIC_KEY, data)
    loaded = _read_backend(reader, backend, options)
    reader.rest(0)
    return PublicKey(Scheme(loaded, options))


def load_secret_key(data: bytes, *, backend: str | None = None, **options: Any) -> SecretKey:
    """Reads a secret key, with the arguments of `load_public_key`."""
    reader = Reader(Kind.SECRET_KEY, data)
    loaded = _read_backend(reader, backend, options)
    secret = reader.sized()
    reader.rest(0)
    return SecretKey(Scheme(loaded, options), loaded.load_secret(secret))


def _option_names(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def loading_options(backend: str, options: dict[str, Any]) -> dict[str, Any]:
    """Those of `generate_keys` that a loaded key takes too."""
    known = _option_names(_registry.find(backend).load)
    return {name: value for name, value in options.items() if name in known}


def check_options(backend: str, function: Callable[..., object], options: dict[str, Any]) -> None:
    known = _option_names(function)
    for name in options:
        if name not in known:
            hint = suggest(name, ["max_bits", *known])
            raise UsageError(f"The backend {backend!r} has no option {name!r}. {hint}")


def _describe(backend: Backend) -> bytes:
    return sized(backend.name.encode()) + bytes([backend.max_bits]) + sized(backend.dump())


def _read_backend(reader: Reader, wanted: str | None, options: dict[str, Any]) -> Backend:
    name = reader.sized().decode(errors="replace")
    max_bits, public = reader.take(1)[0], reader.sized()
    if max_bits not in MAX_BITS:
        raise reader.damaged()
    if not _registry.is_known(name):
        raise FormatError(f"The key needs the backend {name[:40]!r}. Install it first.")
    kind = _registry.find(wanted or name)
    if kind.wire_name != _registry.find(name).wire_name:
        raise UsageError(f"A key of {name!r} cannot be used on {wanted!r}.")
    check_options(kind.name, kind.load, options)
    return kind.load(max_bits, public, **options)
