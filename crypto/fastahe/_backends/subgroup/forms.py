"""The class group of a negative discriminant, as reduced binary quadratic forms ax² + bxy + cy².

Composition is Dirichlet's, followed by a whole reduction.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import gmpy2

from fastahe._backends.groups import Group, T


class Form(NamedTuple):
    a: Any
    b: Any
    c: Any


def reduced(a: Any, b: Any, c: Any) -> Form:
    while True:
        # The shift brings b into (−a, a].
        shift = (a - b) // (2 * a)
        halfway = b + shift * a
        b, c = 2 * halfway - b, c + shift * halfway
        if a < c or (a == c and b >= 0):
            return Form(a, b, c)
        a, b, c = c, -b, a


class ClassGroup(Group):
    """The discriminant is 1 modulo 4. Only forms that are squares at the `ramified` primes load."""

    def __init__(self, discriminant: int, ramified: list[int]) -> None:
        self.discriminant, self._ramified = gmpy2.mpz(discriminant), ramified
        self.one = self.form(1, 1)
        # A reduced form has |b| ≤ a ≤ √(|Δ|/3), and since b is odd, its last bit holds its sign.
        self._half_bits = int(gmpy2.isqrt(-self.discriminant // 3)).bit_length()
        self.element_bytes = -(-2 * self._half_bits // 8)

    def form(self, a: int, b: int) -> Form:
        return reduced(gmpy2.mpz(a), gmpy2.mpz(b), (b * b - self.discriminant) // (4 * a))

    def times(self, left: Form, right: Form) -> Form:
        mean = (left.b + right.b) // 2
        shared, of_right, _ = gmpy2.gcdext(right.a, left.a)
        common, of_mean, of_shared = gmpy2.gcdext(mean, shared)
        left_a, right_a = left.a // common, right.a // common
        shift = (of_right * of_shared * (mean - right.b) - of_mean * right.c) % left_a
        return self.form(left_a * right_a, right.b + 2 * right_a * shift)

    def power(self, base: Form, exponent: int) -> Form:
        """By signed digits, since an inverse costs nothing."""
        inverse, result = reduced(base.a, -base.b, base.c), self.form(1, 1)
        if exponent < 0:
            base, inverse, exponent = inverse, base, -exponent
        triple = 3 * exponent
        for place in range(triple.bit_length() - 1, 0, -1):
            result = self.times(result, result)
            if digit := (triple >> place & 1) - (exponent >> place & 1):
                result = self.times(result, base if digit > 0 else inverse)
        return result

    def to_number(self, element: Form) -> int:
        size = abs(element.b) - (element.b > 0)
        return int(element.a << self._half_bits | size)

    def from_number(self, number: int) -> Form | None:
        a, low = divmod(gmpy2.mpz(number), 2**self._half_bits)
        b = -low if low % 2 else low + 1
        if a == 0 or (b * b - self.discriminant) % (4 * a):
            return None
        form = Form(a, b, (b * b - self.discriminant) // (4 * a))
        characters = {gmpy2.jacobi(a, p) or gmpy2.jacobi(form.c, p) for p in self._ramified}
        valid = reduced(*form) == form and gmpy2.gcd(*form) == 1 and characters == {1}
        return form if valid else None

    def map(self, function: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
        """Reduction is many short steps, which threads would only slow down."""
        return [function(item) for item in items]
