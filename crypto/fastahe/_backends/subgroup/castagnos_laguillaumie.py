"""Castagnos and Laguillaumie (2015): (gʳ, fᵐ·hʳ) in the class group of the discriminant −pq·F².

The conductor F = pᵗ is the plaintext modulus, and the order of the form f = (F², F). p is a prime
or, in the extended scheme, a product of N primes. They are public, and so is the prime q.

`conductor_primes` is N, and each has at least 16 bits. `conductor_power` is t. F has about
`conductor_bits` bits: at least 32 more than `max_bits`, and under half of `key_bits`, the size of
the fundamental discriminant −pq. With the defaults, an overflow passes for a value in range with a
chance of 2⁻²⁰⁷.
"""

from __future__ import annotations

import itertools
import math
import secrets
from typing import Any

import gmpy2

from fastahe._backends.moduli import centred, random_unit, warn_if_weak, write_numbers
from fastahe._backends.subgroup.base import LiftedElGamal, invalid_key, key_numbers
from fastahe._backends.subgroup.forms import ClassGroup, Form
from fastahe._core.settings import whole_number
from fastahe._errors import UsageError

_KEY_BITS = range(128, 8193)
# The conductor is at least this much wider than the range, so that an overflow shows.
_MARGIN_BITS = 32
_LEAST_PRIME_BITS = 16
_PRIME_COUNTS = range(1, 10)


def _conductor_primes(bits: int, count: int, power: int) -> list[int]:
    """Each is 1 modulo 4, and a square modulo the others."""
    smallest, primes = int(gmpy2.iroot(2 ** (bits - 1), count * power)[0]), list[int]()
    prime = smallest + secrets.randbelow(smallest // (2 * count * power))
    while len(primes) < count:
        prime = int(gmpy2.next_prime(prime))
        if prime % 4 == 1 and all(gmpy2.jacobi(prime, other) == 1 for other in primes):
            primes.append(prime)
    return primes


def _squares_have_odd_order(primes: list[int], q: int) -> bool:
    """The paper's conditions on the symbols, under which squaring removes the group's even part."""
    return (
        q % 4 == 3
        and all(prime % 4 == 1 and gmpy2.jacobi(q, prime) == -1 for prime in primes)
        and all(gmpy2.jacobi(a, b) == 1 for a, b in itertools.combinations(primes, 2))
    )


class CastagnosLaguillaumie(LiftedElGamal):
    name = wire_name = "cl"
    group: ClassGroup

    def __init__(self, max_bits: int, primes: list[int], q: int, t: int) -> None:
        self.primes, p = primes, math.prod(primes)
        self.key_bits = bits = (p * q).bit_length()
        warn_if_weak(bits, enough=1348)
        self.max_bits, self.p, self.q, self.t, self.conductor = max_bits, p, q, t, p**t
        self.group = ClassGroup(-p * q * self.conductor**2, ramified=primes)
        self.f = self.group.form(self.conductor**2, self.conductor)
        # The class number of −pq is below ln(pq)·√(pq).
        self.order_bits = self.conductor.bit_length() + bits.bit_length() + -(-bits // 2)

    @classmethod
    def generate(
        cls,
        max_bits: int,
        *,
        key_bits: int = 1828,
        conductor_bits: int = 256,
        conductor_primes: int = 1,
        conductor_power: int = 1,
    ) -> tuple[CastagnosLaguillaumie, int]:
        least = max_bits + _MARGIN_BITS
        sizes = range(max(_KEY_BITS.start, 2 * least + 4), _KEY_BITS.stop)
        bits = whole_number("key_bits", key_bits, sizes)
        width = whole_number("conductor_bits", conductor_bits, range(least, bits // 2 - 1))
        factors = width // _LEAST_PRIME_BITS
        count = whole_number("conductor_primes", conductor_primes, _PRIME_COUNTS[:factors])
        t = whole_number("conductor_power", conductor_power, range(1, factors // count + 1))
        primes = _conductor_primes(width, count, t)
        if 4 * math.prod(primes) ** (2 * t) >= 2 ** (bits - 1):
            raise UsageError("These primes make the conductor too wide. Raise key_bits.")
        share = 2 ** (bits - 1) // math.prod(primes)
        while True:
            q = share + 1 + secrets.randbelow(share - 1)
            if _squares_have_odd_order(primes, q) and gmpy2.is_prime(q, 40):
                break
        key = cls(max_bits, primes, q, t)
        key.g = key._generator()
        return key, key.draw_secret()

    def _generator(self) -> Form:
        """The square of a small prime ideal, lifted from the maximal order, times a power of f."""
        group, small = self.group, 3
        while gmpy2.kronecker(group.discriminant, small) != 1:
            small = int(gmpy2.next_prime(small))
        b = next(b for b in range(1, 2 * small, 2) if (b * b - group.discriminant) % small == 0)
        lifted = group.power(group.form(small, b), 2 * self.conductor)
        return group.times(lifted, self.exponential(random_unit(self.conductor)))

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> CastagnosLaguillaumie:
        if not data or data[0] not in _PRIME_COUNTS:
            raise invalid_key()
        *primes, q, t, g, h = key_numbers(data[1:], data[0] + 4)
        p = math.prod(primes)
        if not (
            (p * q).bit_length() in _KEY_BITS
            and min(primes).bit_length() >= _LEAST_PRIME_BITS
            and 0 < t < _KEY_BITS.stop // p.bit_length()
            and (p**t).bit_length() >= max_bits + _MARGIN_BITS
            and q > 4 * p ** (2 * t - 1)
            and all(gmpy2.is_prime(each) for each in (*primes, q))
            and _squares_have_odd_order(primes, q)
        ):
            raise invalid_key()
        key = cls(max_bits, primes, q, t)
        key.load_bases(g, h)
        return key

    def dump(self) -> bytes:
        bases = [self.group.to_number(base) for base in (self.g, self.h)]
        return bytes([len(self.primes)]) + write_numbers([*self.primes, self.q, self.t, *bases])

    def exponential(self, value: int) -> Form:
        return self.group.power(self.f, value)

    def logarithm(self, element: Form) -> int | None:
        """A power of f is a form (d², d·L) with d dividing F. It stands for 1 + z·√(−pq) modulo F,
        where z = F / (d·L), and f itself for z = 1.
        """
        d, rest = gmpy2.isqrt_rem(element.a)
        if rest or self.conductor % d or element.b % d:
            return None
        z = self.conductor // d * pow(int(element.b // d), -1, int(d))
        value = self._artanh(z) * gmpy2.invert(self._artanh(1), self.conductor)
        return centred(value, self.conductor)

    def _artanh(self, z: int) -> Any:
        """artanh(z·√Δ) / √Δ for Δ = −pq, which turns those products into sums. Δᵗ is 0 modulo F."""
        modulus, square = self.conductor, -self.p * self.q * z * z
        return sum(
            z * gmpy2.powmod(square, term, modulus) * gmpy2.invert(2 * term + 1, modulus)
            for term in range(self.t)
        )
