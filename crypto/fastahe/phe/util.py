"""python-paillier's helpers for base64 and modular arithmetic."""

import base64
import secrets

import gmpy2

from fastahe._backends.residue.residues import from_integer
from fastahe._errors import UsageError

__all__ = [
    "base64_to_int",
    "base64url_decode",
    "base64url_encode",
    "extended_euclidean_algorithm",
    "getprimeover",
    "improved_i_sqrt",
    "int_to_base64",
    "invert",
    "is_prime",
    "isqrt",
    "miller_rabin",
    "mulmod",
    "powmod",
]
HAVE_GMP = True


def base64url_encode(payload: bytes | str) -> str:
    data = payload.encode() if isinstance(payload, str) else payload
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def base64url_decode(payload: str) -> bytes:
    return base64.urlsafe_b64decode(payload + "=" * (-len(payload) % 4))


def int_to_base64(source: int) -> str:
    return base64url_encode(from_integer(source))


def base64_to_int(source: str) -> int:
    return int.from_bytes(base64url_decode(source), "big")


def powmod(a: int, b: int, c: int) -> int:
    return int(gmpy2.powmod(a, b, c))


def mulmod(a: int, b: int, c: int) -> int:
    return a * b % c


def invert(a: int, b: int) -> int:
    return int(gmpy2.invert(a, b))


def isqrt(N: int) -> int:
    return int(gmpy2.isqrt(N))


def is_prime(n: int, mr_rounds: int = 25) -> bool:
    return bool(gmpy2.is_prime(n, mr_rounds))


def miller_rabin(n: int, k: int) -> bool:
    return is_prime(n, k)


def improved_i_sqrt(n: int) -> int:
    return isqrt(n)


def extended_euclidean_algorithm(a: int, b: int) -> tuple[int, int, int]:
    """The greatest common divisor, and the factors of a and b that add up to it."""
    divisor, s, t = gmpy2.gcdext(a, b)
    return int(divisor), int(s), int(t)


def getprimeover(N: int) -> int:
    """A random prime of N bits."""
    if N < 2:
        raise UsageError("No prime has fewer than 2 bits.")
    while not is_prime(candidate := secrets.randbits(N - 1) | 1 << (N - 1), 40):
        pass
    return candidate
