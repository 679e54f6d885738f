"""For a backend that owns whole vectors, in which the array layer cannot reach single values."""

from abc import abstractmethod

from fastahe._core.cipher import Cells, Cipher, Integers
from fastahe._errors import UsageError


class VectorCipher(Cipher):
    """One cell holds a whole vector. Plaintexts still have the shape (values, 1)."""

    width = 1

    @abstractmethod
    def product(self, weights: Integers, bound: int, cells: Cells) -> Cells:
        """Weights of shape (k, n) within `bound` give k cells of the backend's `singles`."""

    @abstractmethod
    def apart(self, cells: Cells) -> Cells:
        """A cell of the backend's `singles` for each value."""


def vector_error(backend: str, what: str) -> UsageError:
    return UsageError(
        f"The backend {backend!r} holds whole vectors, and cannot {what}. Use 'elgamal'."
    )
