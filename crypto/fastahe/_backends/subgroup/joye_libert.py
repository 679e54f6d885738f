"""Joye and Libert (2013): yᵐ·x^(2ᵏ) modulo n = pq, where 2ᵏ divides p − 1 and q is 3 modulo 4.

k is a sixth of the key's bits. At a quarter, less the security level, n could be factored.

A result that could reach 2^(k/2) is refused, since a multiple of 2ᵏ would decrypt to 0. That count
starts again at 2⁶⁴ when a ciphertext is loaded, so factors that together hold 2ᵏ, over several
exports, still wrap.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import gmpy2

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    centred,
    check_modulus,
    random_prime,
    random_unit,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.subgroup.base import SubgroupBackend, key_element, key_numbers
from fastahe._core.settings import whole_number
from fastahe._errors import RangeError, secret_mismatch

_KEY_BITS = range(1536, KEY_BITS.stop)
# What a plaintext that was encrypted or received is taken to stay under.
_GIVEN_SIZE = 2**64


class _Sized(NamedTuple):
    unit: Any
    size: int


class _SizedUnits(Units):
    """Carries a bound on each plaintext, since one that is doubled k times would decrypt to 0."""

    def __init__(self, n: int, k: int) -> None:
        super().__init__(n)
        self.one, self._largest = _Sized(gmpy2.mpz(1), 0), 2 ** (k // 2)

    def _sized(self, unit: Any, size: int) -> _Sized:
        if size > self._largest:
            raise RangeError(
                "A result could grow so far past max_bits that 'joye-libert' would not show it. "
                "Multiply fewer times in a row, or use 'elgamal'."
            )
        return _Sized(unit, size)

    def times(self, left: _Sized, right: _Sized) -> _Sized:
        return self._sized(super().times(left.unit, right.unit), left.size + right.size)

    def power(self, base: _Sized, exponent: int) -> _Sized:
        return self._sized(super().power(base.unit, exponent), base.size * abs(exponent))

    def to_number(self, element: _Sized) -> int:
        return int(element.unit)

    def from_number(self, number: int) -> _Sized | None:
        unit = super().from_number(number)
        return None if unit is None else _Sized(unit, _GIVEN_SIZE)


class _Secret:
    def __init__(self, p: int, y: int, k: int) -> None:
        # The root has order 2ᵏ modulo p.
        self.p, self.root = gmpy2.mpz(p), gmpy2.powmod(y, p >> k, p)


class JoyeLibert(SubgroupBackend):
    name = wire_name = "joye-libert"

    def __init__(self, max_bits: int, n: int, y: int) -> None:
        self.key_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.k = max_bits, gmpy2.mpz(n), n.bit_length() // 6
        self.group = _SizedUnits(n, self.k)
        self.y = key_element(self.group, y).unit

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[JoyeLibert, _Secret]:
        bits = whole_number("key_bits", key_bits, _KEY_BITS)
        p = random_prime(bits // 2, step=2 ** (bits // 6), residue=1)
        q = random_prime(bits - bits // 2)
        while gmpy2.jacobi(y := random_unit(p * q), p) + gmpy2.jacobi(y, q) != -2:
            pass
        key = cls(max_bits, p * q, y)
        return key, _Secret(p, y, key.k)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> JoyeLibert:
        n, y = key_numbers(data, 2)
        check_modulus(n, _KEY_BITS)
        return cls(max_bits, n, y)

    def dump(self) -> bytes:
        return write_numbers([self.n, self.y])

    def load_secret(self, data: bytes) -> _Secret:
        p = int.from_bytes(data, "big")
        divides = p % 2**self.k == 1 and self.n % p == 0 and gmpy2.is_prime(p)
        if not divides or gmpy2.jacobi(self.y, p) != -1:
            raise secret_mismatch()
        return _Secret(p, self.y, self.k)

    def dump_secret(self, secret: _Secret) -> bytes:
        return write_numbers([secret.p])

    def embed(self, value: int) -> _Sized:
        return _Sized(gmpy2.powmod(self.y, value, self.n), _GIVEN_SIZE)

    def noise(self, count: int) -> list[_Sized]:
        def draw(_: int) -> _Sized:
            return _Sized(gmpy2.powmod(random_unit(self.n), 2**self.k, self.n), 0)

        return self.group.map(draw, range(count))

    def solve(self, secret: _Secret, ciphertext: _Sized, limit: int) -> int | None:
        """Finds the low bits one by one, and then checks that they are the whole plaintext."""
        p, bits = secret.p, limit.bit_length() + 1
        whole = gmpy2.powmod(ciphertext.unit, p >> self.k, p)
        rest = gmpy2.powmod(whole, 2 ** (self.k - bits), p)
        undo, low = gmpy2.powmod(secret.root, -(2 ** (self.k - bits)), p), 0
        for place in range(bits):
            if gmpy2.powmod(rest, 2 ** (bits - 1 - place), p) != 1:
                rest, low = rest * undo % p, low | 1 << place
            undo = undo * undo % p
        value = centred(low, 2**bits)
        return value if gmpy2.powmod(secret.root, value, p) == whole else None
