"""Paillier keys and ciphertexts as bare integers, as python-paillier and others hold them."""

from collections.abc import Iterable

from fastahe._backends.residue.paillier import Paillier
from fastahe._backends.residue.residues import Modulus, Primes, from_integer
from fastahe._core.array import EncryptedArray
from fastahe._core.encoding import FRAC_BITS
from fastahe._core.key_format import MAX_BITS
from fastahe._core.keys import PublicKey, SecretKey
from fastahe._core.scheme import Layout, Scheme
from fastahe._core.settings import whole_number
from fastahe._errors import FormatError, UsageError

__all__ = ["from_integers", "modulus", "primes", "public_key", "secret_key", "to_integers"]


def public_key(n: int, max_bits: int = 48) -> PublicKey:
    """The key with modulus n and generator n + 1."""
    return PublicKey(
        Scheme(Paillier.load(whole_number("max_bits", max_bits, MAX_BITS), from_integer(n)), {})
    )


def secret_key(p: int, q: int, max_bits: int = 48) -> SecretKey:
    """The key whose modulus is the product of the primes p and q."""
    backend = public_key(p * q, max_bits)._scheme.backend
    return SecretKey(Scheme(backend, {}), backend.load_secret(from_integer(p)))


def modulus(key: PublicKey) -> int:
    """The n of a key of `paillier` or `phe`."""
    backend = key._scheme.backend
    if not isinstance(backend, Modulus):
        raise UsageError(f"Expected a Paillier key, not one of {backend.name!r}.")
    return int(backend.n)


def primes(key: SecretKey) -> tuple[int, int]:
    """The two factors of that n."""
    modulus(key.public_key)
    assert isinstance(key._secret, Primes)
    return int(key._secret.p), int(key._secret.q)


def from_integers(key: PublicKey, ciphertexts: Iterable[int], frac_bits: int = 0) -> EncryptedArray:
    """Validates the ciphertexts. Each plaintext is a signed integer times 2^−frac_bits."""
    modulus(key)
    cipher = key._scheme.cipher(Layout())
    try:
        data = b"".join(int(each).to_bytes(cipher.cell_bytes, "big") for each in ciphertexts)
    except OverflowError:
        raise FormatError("A ciphertext is not between 0 and n². Check the key.") from None
    cells, scale = cipher.load(memoryview(data)), whole_number("frac_bits", frac_bits, FRAC_BITS)
    return EncryptedArray(key._scheme, cells, Layout(), cells.shape, scale, None)


def to_integers(array: EncryptedArray) -> list[int]:
    """The ciphertexts, flattened and re-randomised."""
    modulus(PublicKey(array._scheme))
    if array._layout != Layout():
        raise UsageError("Lanes and compacted arrays have no ciphertext for each value.")
    if array._divisor != 1:
        raise UsageError("A bare ciphertext has no divisor. Divide after decrypting.")
    return [int(cell) for cell in array._cipher.rerandomize(array._cells.ravel())]
