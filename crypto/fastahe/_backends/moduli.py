"""Secret primes, and the checks on a product of them."""

import secrets
import warnings
from typing import Any

import gmpy2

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


def random_unit(n: int) -> Any:
    while gmpy2.gcd(unit := secrets.randbelow(int(n)), n) != 1:
        pass
    return gmpy2.mpz(unit)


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
