"""One nonce for a row, under a new key in each round. Nothing here is public.

A ciphertext's c₁ = r·G does not depend on the key. So a sender that keeps r sends c₁ once, and from
then on *bare* ciphertexts, which lack it. The receiver keeps c₁, or its own sums of them, and
*completes* the bare results.

Two messages under one nonce and one key would give away their difference. So no caller ever names a
nonce: `KeptNonces` counts those that each key has had, and hands it the next ones.
"""

import os
import secrets
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastahe._backends.curve import points as curve
from fastahe._backends.curve.bare import BareScheme
from fastahe._backends.curve.elgamal import ElGamal, ElGamalCipher
from fastahe._backends.curve.points import POINT, POINT_BYTES
from fastahe._core.array import EncryptedArray
from fastahe._core.encoding import encode, require_within
from fastahe._core.keys import PublicKey
from fastahe._core.scheme import Layout
from fastahe._core.settings import whole_number
from fastahe._errors import UsageError

__all__: list[str] = []

T = TypeVar("T")
# The c₁ of each ciphertext of an array.
Firsts: TypeAlias = NDArray[np.void]


def can_keep(backend: str) -> bool:
    return backend == ElGamal.name


def bare(key: PublicKey) -> PublicKey:
    """The same key, for writing and reading bare ciphertexts."""
    return PublicKey(BareScheme(key._scheme))


def firsts_of(whole: EncryptedArray) -> Firsts:
    if not can_keep(whole._scheme.backend.name) or isinstance(whole._scheme, BareScheme):
        raise UsageError("Only a whole array on 'elgamal' has nonces to keep.")
    points = whole._items.ravel().view(POINT).reshape(*whole._items.shape, whole._cipher.width + 1)
    return points[..., 0].copy()


def complete(array: EncryptedArray, firsts: Firsts) -> EncryptedArray:
    """With the wrong `firsts`, the result decrypts to no number in range."""
    scheme, lanes, shape = array._scheme, array._cipher.width, array._items.shape
    if not isinstance(scheme, BareScheme) or firsts.shape != shape:
        raise UsageError("Only a bare array can be completed, with a nonce for each ciphertext.")
    cells = curve.empty(shape, np.dtype(f"V{POINT.itemsize * (1 + lanes)}"))
    points = cells.ravel().view(POINT).reshape(-1, 1 + lanes)
    points[:, 0] = firsts.ravel()
    points[:, 1:] = array._items.ravel().view(POINT).reshape(-1, lanes)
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
        lanes_bound: int | None = None,
    ) -> T:
        """The bytes of a vector of integers, or with `lanes_bound` of a vector of pairs."""
        lanes = () if lanes_bound is None else (2,)
        if values.shape[1:] != lanes or values.dtype.kind not in "iu":
            raise UsageError("Kept nonces encrypt a vector of integers, or with a bound of pairs.")
        first = self._spend(key, len(values))
        return submit(_encrypt, self._seed, first, key, values.copy(), lanes_bound)

    def export(self, submit: Callable[..., T], key: PublicKey, count: int, array: object) -> T:
        """The bytes of `count` computed ciphertexts, re-randomised. `submit` resolves `array`."""
        return submit(_export, self._seed, self._spend(key, count), key, count, array)

    def _spend(self, key: PublicKey, count: int) -> int:
        """The number of the first of so many nonces that none of the key's points has had.

        A point is known by its x, whatever the key's form, range or lane, and whatever its sign.
        G counts as a point of a whole key: an r·G that went out twice could be taken off an export.
        """
        backend, count = key._scheme.backend, whole_number("count", count, range(2**40))
        if not can_keep(backend.name):
            raise UsageError(f"The backend {backend.name!r} cannot keep nonces. Use 'elgamal'.")
        if os.getpid() != self._owner:
            raise UsageError("Kept nonces stay in the process that drew them. Draw new ones.")
        public = backend.dump()
        points = [public[1:POINT_BYTES], public[POINT_BYTES + 1 :]]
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
    seed: bytes, first: int, key: PublicKey, values: NDArray[Any], lanes_bound: int | None
) -> bytes:
    plain, scheme = encode(values, 0, lanes_bound), key._scheme
    require_within(plain._integers, scheme.limit, f"needs more than max_bits={key.max_bits}")
    layout = Layout(lanes=lanes_bound is not None)
    cells = scheme.cipher(layout).embed(plain._integers.astype(np.int64))
    array = EncryptedArray(scheme, cells, layout, plain.shape, 0, plain._bound, plain._bound)
    return _hide_and_dump(seed, first, array)


def _export(seed: bytes, first: int, key: PublicKey, count: int, array: EncryptedArray) -> bytes:
    key._scheme.require(array._scheme.fingerprint)
    if array._items.size != count:
        raise UsageError(f"The array has {array._items.size} ciphertexts, not {count}.")
    return _hide_and_dump(seed, first, replace(array, _cells=curve.copy(array._items)))


def _hide_and_dump(seed: bytes, first: int, own: EncryptedArray) -> bytes:
    """Nothing else may refer to the array's cells."""
    cipher = own._cipher
    assert isinstance(cipher, ElGamalCipher)
    cipher.add_kept_noise(own._cells, seed, first)
    own._fresh.append(os.getpid())
    return own.to_bytes()
