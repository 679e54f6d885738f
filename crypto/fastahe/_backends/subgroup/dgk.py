"""Damgård, Geisler and Krøigaard (2007, as corrected in 2009): gᵐ·hʳ modulo n = pq.

h has the order v_p·v_q, of two secret primes, and g has u times that. The prime u is far wider than
any plaintext that the search can find, so an overflow does not wrap into the range.
"""

from __future__ import annotations

import threading
from functools import cached_property
from typing import Any

import gmpy2

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    check_modulus,
    random_prime,
    random_unit,
    warn_if_weak,
)
from fastahe._backends.subgroup.base import (
    Ciphertext,
    NoiseTables,
    SubgroupBackend,
    invalid_key,
    key_element,
    key_numbers,
    write_numbers,
)
from fastahe._core.settings import whole_number
from fastahe._errors import secret_mismatch

_KEY_BITS = range(1024, KEY_BITS.stop)
_U_BITS, _V_BITS = 192, 256
_MOST_BABY_STEPS = 2**20


class _Secret:
    """Takes logarithms modulo p by baby and giant steps. The table grows with the work done."""

    def __init__(self, p: int, v: int, g: int) -> None:
        self.p, self.v, self.base = gmpy2.mpz(p), gmpy2.mpz(v), gmpy2.powmod(g, v, p)
        self._babies, self._giant_steps = {hash(1): 0}, 0
        self._width, self._lock = 1, threading.Lock()

    def _strides(self) -> tuple[Any, Any]:
        """A giant step forth, and one back."""
        forth = gmpy2.powmod(self.base, self._width, self.p)
        return forth, gmpy2.invert(forth, self.p)

    def _grow(self) -> None:
        """The width changes last, so an interruption leaves a sound table."""
        power, _ = self._strides()
        for exponent in range(self._width, 2 * self._width):
            self._babies[hash(power)] = exponent
            power = power * self.base % self.p
        self._width, self._giant_steps = 2 * self._width, 0

    def logarithm(self, element: Any, limit: int) -> int | None:
        """Searches outward from zero, and has covered −reach to reach − 1."""
        above, below, reach, p = element, element, 0, self.p
        with self._lock:
            forth, back = self._strides()
            while reach <= limit:
                if self._giant_steps > self._width and self._width < _MOST_BABY_STEPS:
                    self._grow()
                    forth, back = self._strides()
                below = below * forth % p
                for shifted, start in ((above, reach), (below, -reach - self._width)):
                    found = self._babies.get(hash(shifted))
                    if found is not None and gmpy2.powmod(self.base, found, p) == shifted:
                        return start + found
                above, reach = above * back % p, reach + self._width
                self._giant_steps += 2
        return None


def _of_order(prime: Any, *factors: Any) -> Any:
    """A unit whose order is the product of the factors, unless with a chance of 2⁻¹⁹⁰."""
    exponent = prime - 1
    for factor in factors:
        exponent //= factor
    return gmpy2.powmod(random_unit(prime), exponent, prime)


class Dgk(SubgroupBackend):
    name = wire_name = "dgk"
    plaintext_bits = 40

    def __init__(self, max_bits: int, n: int, u: int, g: int, h: int) -> None:
        self.key_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.u, self.group = max_bits, n, u, Units(n)
        self.g, self.h = key_element(self.group, g), key_element(self.group, h)

    @classmethod
    def generate(cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS) -> tuple[Dgk, _Secret]:
        bits = whole_number("key_bits", key_bits, _KEY_BITS)
        u, v_p, v_q = random_prime(_U_BITS), random_prime(_V_BITS), random_prime(_V_BITS)
        p = random_prime(bits // 2, step=2 * u * v_p, residue=1)
        q = random_prime(bits - bits // 2, step=2 * u * v_q, residue=1)

        def joined(modulo_p: Any, modulo_q: Any) -> Any:
            return modulo_p + (modulo_q - modulo_p) * gmpy2.invert(p, q) % q * p

        g = joined(_of_order(p, u, v_p), _of_order(q, u, v_q))
        h = joined(_of_order(p, v_p), _of_order(q, v_q))
        return cls(max_bits, p * q, u, g, h), _Secret(p, v_p, g)

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Dgk:
        n, u, g, h = key_numbers(data, 4)
        check_modulus(n, _KEY_BITS)
        if u.bit_length() != _U_BITS or not gmpy2.is_prime(u) or n % u != 1:
            raise invalid_key()
        return cls(max_bits, n, u, g, h)

    def dump(self) -> bytes:
        return write_numbers([self.n, self.u, self.g, self.h])

    def load_secret(self, data: bytes) -> _Secret:
        p, v = int.from_bytes(data[: len(data) // 2], "big"), data[len(data) // 2 :]
        if not 1 < p < self.n or self.n % p or not gmpy2.is_prime(p):
            raise secret_mismatch()
        secret = _Secret(p, int.from_bytes(v, "big"), self.g)
        vanishing = gmpy2.powmod(self.h, secret.v, p), gmpy2.powmod(secret.base, self.u, p)
        if vanishing != (1, 1) or secret.base == 1:
            raise secret_mismatch()
        return secret

    def dump_secret(self, secret: _Secret) -> bytes:
        return write_numbers([secret.p, secret.v])

    @cached_property
    def _tables(self) -> NoiseTables:
        return NoiseTables(self.group, [self.h], order_bits=2 * _V_BITS)

    def embed(self, value: int) -> Ciphertext:
        return (self.group.power(self.g, value),)

    def noise(self) -> Ciphertext:
        return self._tables.draw()

    def solve(self, secret: _Secret, ciphertext: Ciphertext, limit: int) -> int | None:
        return secret.logarithm(gmpy2.powmod(ciphertext[0], secret.v, secret.p), limit)
