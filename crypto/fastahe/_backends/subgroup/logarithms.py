"""A secret key as the logarithm that it takes to the base g, once its exponent has removed the
noise.
"""

import threading
from typing import Any

import gmpy2

_MOST_BABY_STEPS = 2**20


class ModuloSquare:
    """Modulo p², where (1 + x·p)ᵐ is 1 + m·x·p. The exponent must take g to such a number."""

    def __init__(self, p: int, exponent: int, g: int) -> None:
        self.p, self.exponent, self._square = gmpy2.mpz(p), exponent, gmpy2.mpz(p) ** 2
        self._scale = gmpy2.invert(gmpy2.powmod(g, exponent, self._square) // p, p)

    def logarithm(self, ciphertext: Any) -> Any | None:
        """Modulo p. None if there is noise that the exponent does not remove."""
        value, rest = divmod(gmpy2.powmod(ciphertext, self.exponent, self._square), self.p)
        return value * self._scale % self.p if rest == 1 else None


class TableSearch:
    """Modulo p, by baby and giant steps. The table grows with the work done."""

    # The range that it covers in about as many steps as its largest table has.
    BITS = 40

    def __init__(self, p: int, exponent: int, g: int) -> None:
        self.p, self.exponent, self.base = gmpy2.mpz(p), exponent, gmpy2.powmod(g, exponent, p)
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

    def logarithm(self, ciphertext: Any, limit: int) -> int | None:
        """Searches outward from zero, and has covered −reach to reach − 1."""
        element = gmpy2.powmod(ciphertext, self.exponent, self.p)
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
