"""Ma, Han and Lei (2021): (1 + m·n)·(hⁿ)ʳ modulo n², where n = pq and h has the order 2·v_p·v_q.

v_p and v_q are secret primes of 256 bits, which divide p − 1 and q − 1. Decryption raises to 2·v_p
where Paillier raises to p − 1. The assumption is Paillier's, within the subgroup that h generates.

There is no blind opening. Only the key's holder can tell whether a ciphertext's noise is in that
subgroup, and its answer to a chosen ciphertext, or its refusal, would tell others. And new noise
hides only old noise in the subgroup: a holder who had sent other ciphertexts could read a product's
weights from the request. The cure for both is uniform noise and the full exponent, which is the
backend `paillier`.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import gmpy2

from fastahe._backends.groups import Units
from fastahe._backends.moduli import (
    DEFAULT_KEY_BITS,
    KEY_BITS,
    centred,
    check_modulus,
    joined,
    random_prime,
    random_unit,
    warn_if_weak,
    write_numbers,
)
from fastahe._backends.subgroup.base import PowerNoise, key_element, key_numbers, secret_numbers
from fastahe._backends.subgroup.logarithms import ModuloSquare
from fastahe._core.settings import whole_number
from fastahe._errors import secret_mismatch

_KEY_BITS = range(1024, KEY_BITS.stop)
_V_BITS = 256
# One prime decrypts alone if it is this much wider than the range, so that an overflow shows.
_MARGIN_BITS = 256

_Secret = tuple[ModuloSquare, ModuloSquare]


class OptPaillier(PowerNoise):
    name = wire_name = "opt-paillier"
    order_bits = 2 * _V_BITS + 1

    def __init__(self, max_bits: int, n: int, h: int) -> None:
        self.key_bits = self.room_bits = n.bit_length()
        warn_if_weak(self.key_bits)
        self.max_bits, self.n, self.group = max_bits, gmpy2.mpz(n), Units(n, degree=2)
        self.h = key_element(Units(n), h)

    @classmethod
    def generate(
        cls, max_bits: int, *, key_bits: int = DEFAULT_KEY_BITS
    ) -> tuple[OptPaillier, _Secret]:
        bits = whole_number("key_bits", key_bits, _KEY_BITS)
        v_p, v_q = random_prime(_V_BITS), random_prime(_V_BITS)
        # Each is 2·v times an odd number, plus 1.
        p = q = random_prime(bits // 2, step=4 * v_p, residue=2 * v_p + 1)
        while gmpy2.gcd(p - 1, q - 1) != 2:
            q = random_prime(bits - bits // 2, step=4 * v_q, residue=2 * v_q + 1)
        n, rest = p * q, (p - 1) * (q - 1) // (2 * v_p * v_q)
        key = cls(max_bits, n, n - gmpy2.powmod(random_unit(n), rest, n))
        return key, (ModuloSquare(p, 2 * v_p, 1 + n), ModuloSquare(q, 2 * v_q, 1 + n))

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> OptPaillier:
        n, h = key_numbers(data, 2)
        check_modulus(n, _KEY_BITS)
        return cls(max_bits, n, h)

    def dump(self) -> bytes:
        return write_numbers([self.n, self.h])

    def load_secret(self, data: bytes) -> _Secret:
        p, of_p, q, of_q = secret_numbers(data, 4)
        if p * q != self.n or not all(
            gmpy2.is_prime(prime) and 0 < order < prime and gmpy2.powmod(self.h, order, prime) == 1
            for prime, order in ((p, of_p), (q, of_q))
        ):
            raise secret_mismatch()
        return ModuloSquare(p, of_p, 1 + self.n), ModuloSquare(q, of_q, 1 + self.n)

    def dump_secret(self, secret: _Secret) -> bytes:
        return write_numbers([number for half in secret for number in (half.p, half.exponent)])

    @cached_property
    def noise_base(self) -> Any:
        return self.group.power(self.h, self.n)

    def embed(self, value: int) -> Any:
        return 1 + value % self.n * self.n

    def solve(self, secret: _Secret, ciphertext: Any, limit: int) -> int | None:
        p, q, low = secret[0].p, secret[1].p, secret[0].logarithm(ciphertext)
        if low is None:
            return None
        if limit << _MARGIN_BITS < p:
            return centred(low, p)
        high = secret[1].logarithm(ciphertext)
        return None if high is None else centred(joined(low, p, high, q), self.n)
