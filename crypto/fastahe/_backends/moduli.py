"""Secret primes, the checks on a product of them, and the residues modulo it."""

import secrets
import warnings
from collections.abc import Sequence
from typing import Any

import gmpy2
import numpy as np

from fastahe._errors import FormatError, InsecureWarning

KEY_BITS = range(256, 16385)
DEFAULT_KEY_BITS = 3072


def random_prime(bits: int, step: int = 4, residue: int = 3) -> Any:
    """A uniform prime that is `residue` modulo `step`, and has its top two bits set."""
    least = (3 << (bits - 2)) // step + 1
    while True:
        candidate = gmpy2.mpz(least + secrets.randbelow(int((1 << bits) // step - least)))
        if gmpy2.is_prime(candidate := candidate * step + residue, 40):
            return candidate


def linked_prime(bits: int, factor: int) -> Any:
    """A prime s, with its top two bits set, for which factor·s + 1 is prime too.

    The factor is even, and has no small odd divisor. A sieve rules out most candidates.
    """
    while True:
        start = gmpy2.mpz(secrets.randbits(bits) | 3 << (bits - 2) | 1)
        alive, small = np.ones(bits * bits // 4, bool), 3
        while small < len(alive):
            # s = start + 2i may be neither 0 nor −1/factor modulo a small prime.
            for residue in (0, -gmpy2.invert(factor, small)):
                alive[int((residue - start) * (small // 2 + 1) % small) :: small] = False
            small = int(gmpy2.next_prime(small))
        for step in np.flatnonzero(alive).tolist():
            prime = start + 2 * step
            both = prime, factor * prime + 1
            likely = prime >> bits == 0 and all(gmpy2.is_strong_prp(each, 2) for each in both)
            if likely and all(gmpy2.is_prime(each, 40) for each in both):
                return prime


def random_unit(n: int) -> Any:
    while gmpy2.gcd(unit := secrets.randbelow(int(n)), n) != 1:
        pass
    return gmpy2.mpz(unit)


def centred(residue: int, modulus: int) -> int:
    return int((residue + modulus // 2) % modulus - modulus // 2)


def joined(modulo_p: Any, p: Any, modulo_q: Any, q: Any) -> Any:
    """The residue modulo pq."""
    return modulo_p + (modulo_q - modulo_p) * gmpy2.invert(p, q) % q * p


def write_numbers(numbers: Sequence[int], size: int | None = None) -> bytes:
    size = size or max(number.bit_length() for number in numbers) // 8 + 1
    return b"".join(number.to_bytes(size, "big") for number in numbers)


def read_numbers(data: bytes | memoryview, size: int, kind: Any = int) -> list[Any]:
    starts = range(0, len(data), size)
    return [kind.from_bytes(bytes(data[at : at + size]), "big") for at in starts]


def check_modulus(n: int, sizes: range = KEY_BITS) -> None:
    if (
        n.bit_length() not in sizes
        or gmpy2.gcd(n, gmpy2.primorial(1000)) != 1
        or gmpy2.is_power(n)
        or gmpy2.is_prime(n)
    ):
        raise FormatError("The key is no product of two large primes. Generate a new pair.")


def warn_if_weak(bits: int, enough: int = 2048) -> None:
    if bits < enough:
        message = f"A key of {bits} bits is weak. Use it for tests only."
        warnings.warn(message, InsecureWarning, stacklevel=5)
