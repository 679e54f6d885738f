"""One nonce for a row, under a new key in each round. Nothing here is public.

The first part of a ciphertext, ElGamal's r·G or BFV's a, does not depend on the key. So a sender
that keeps its nonce sends that part once, and from then on *bare* ciphertexts, which lack it. The
receiver keeps the first parts, or its own sums of them, and *completes* the bare results.

Two messages under one nonce and one key would give away their difference. So no caller ever names a
nonce: `KeptNonces` counts those that each key has had, and hands it the next ones. That is
multi-recipient encryption, and docs/cryptography.md has its argument and its conditions.
"""

import math
import os
import secrets
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastahe._core import registry
from fastahe._core.array import EncryptedArray
from fastahe._core.cipher import Cipher
from fastahe._core.encoding import encode, require_within
from fastahe._core.keeping import BareScheme, KeepingBackend, KeepingCipher
from fastahe._core.keys import PublicKey
from fastahe._core.settings import whole_number
from fastahe._errors import UsageError

__all__: list[str] = []

T = TypeVar("T")
# The first part of each ciphertext of an array.
Firsts: TypeAlias = NDArray[Any]


def can_keep(backend: str) -> bool:
    return issubclass(registry.find(backend), KeepingBackend)


def _keeping(cipher: Cipher) -> KeepingCipher:
    assert isinstance(cipher, KeepingCipher)
    return cipher


def bare(key: PublicKey) -> PublicKey:
    """The same key, for writing and reading bare ciphertexts."""
    return PublicKey(BareScheme(key._scheme))


def firsts_of(whole: EncryptedArray) -> Firsts:
    if not can_keep(whole._scheme.backend.name) or isinstance(whole._scheme, BareScheme):
        raise UsageError("Only a whole array on 'elgamal' or 'bfv' has nonces to keep.")
    return _keeping(whole._cipher).firsts(whole._items)


def complete(array: EncryptedArray, firsts: Firsts) -> EncryptedArray:
    """With the wrong `firsts`, the result decrypts to noise."""
    scheme = array._scheme
    if not isinstance(scheme, BareScheme) or firsts.shape != array._items.shape:
        raise UsageError("Only a bare array can be completed, with a nonce for each ciphertext.")
    cells = _keeping(scheme.whole.cipher(array._layout)).completed(array._items, firsts)
    return replace(array, _scheme=scheme.whole, _cells=cells)


class KeptNonces:
    """A sender's sequence of nonces. Each new bare key gets them again from the start.

    The work goes to `submit`, which is trusted with the seed. It takes a function and its
    arguments, and may run that call anywhere within the party. Run twice, it gives the same bytes.
    Those must not go to the key's holder.
    """

    def __init__(self) -> None:
        self._seed, self._owner = secrets.token_bytes(32), os.getpid()
        self._spent, self._lock = Counter[bytes](), threading.Lock()

    def encrypt(
        self,
        submit: Callable[..., T],
        key: PublicKey,
        values: NDArray[Any],
        bound: int | None = None,
    ) -> T:
        """The bytes of a vector of integers, or of pairs in lanes."""
        lanes = (2,) if values.ndim > 1 and bound is not None else ()
        if values.shape[1:] != lanes or values.dtype.kind not in "iu":
            raise UsageError("Kept nonces encrypt a vector of integers, or with a bound of pairs.")
        first = self._spend(key, len(values))
        return submit(_encrypt, self._seed, first, key, values.copy(), bound)

    def export(
        self,
        submit: Callable[..., T],
        key: PublicKey,
        count: int,
        array: object,
        bound: int | None = None,
    ) -> T:
        """The bytes of `count` computed ciphertexts, re-randomised. `submit` resolves `array`."""
        return submit(_export, self._seed, self._spend(key, count), key, count, array, bound)

    def _spend(self, key: PublicKey, count: int) -> int:
        """The number of the first of so many nonces that none of the key's parts has had.

        A part counts whatever the key's form or range. G, or BFV's A, is a part of every whole key:
        an r·G that went out twice could be taken off an export.
        """
        backend, count = key._scheme.backend, whole_number("count", count, range(2**40))
        if not isinstance(backend, KeepingBackend):
            raise UsageError(f"The backend {backend.name!r} cannot keep nonces. Use 'elgamal'.")
        if os.getpid() != self._owner:
            raise UsageError("Kept nonces stay in the process that drew them. Draw new ones.")
        points = backend.hiding_parts()
        if not isinstance(key._scheme, BareScheme):
            points.append(b"G")
        with self._lock:
            first = max(self._spent[point] for point in points)
            for point in points:
                self._spent[point] = first + count
        return first

    def __reduce__(self) -> NoReturn:
        raise UsageError("Kept nonces cannot be copied or stored. Draw new ones.")


def _encrypt(
    seed: bytes, first: int, key: PublicKey, values: NDArray[Any], bound: int | None
) -> bytes:
    plain, scheme = encode(values, 0, bound), key._scheme
    require_within(plain._integers, scheme.limit, f"needs more than max_bits={key.max_bits}")
    layout = scheme.new_layout(plain.shape, lanes=values.ndim == 2)
    cells = scheme.cipher(layout).embed(plain._integers.astype(np.int64))
    array = EncryptedArray(scheme, cells, layout, plain.shape, 0, plain._bound)
    return _hide_and_dump(seed, first, array, bound)


def _export(
    seed: bytes, first: int, key: PublicKey, count: int, array: EncryptedArray, bound: int | None
) -> bytes:
    key._scheme.require(array._scheme.fingerprint)
    if (size := math.prod(array.shape) // array._cipher.width) != count:
        raise UsageError(f"The array has {size} ciphertexts, not {count}.")
    own = replace(array, _cells=_keeping(array._cipher).copy(array._operands))
    return _hide_and_dump(seed, first, own, bound)


def _hide_and_dump(seed: bytes, first: int, own: EncryptedArray, bound: int | None) -> bytes:
    """Nothing else may refer to the array's cells."""
    hidden = replace(own, _cells=_keeping(own._cipher).add_kept_noise(own._cells, seed, first))
    hidden._fresh.append(os.getpid())
    return hidden.to_bytes(bound)
