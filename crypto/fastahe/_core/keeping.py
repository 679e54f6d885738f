"""For a backend whose ciphertexts have a first part that does not depend on the key.

`fastahe.nonces` is the only caller, and says what that is for.
"""

from abc import abstractmethod
from typing import Any

from numpy.typing import NDArray

from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher
from fastahe._core.scheme import Scheme
from fastahe._errors import UsageError


class KeepingCipher(Cipher):
    @abstractmethod
    def firsts(self, cells: Cells) -> NDArray[Any]:
        """The first parts, in the shape of the cells."""

    @abstractmethod
    def completed(self, bare: Cells, firsts: NDArray[Any]) -> Cells: ...

    @abstractmethod
    def add_kept_noise(self, own: Cells, seed: bytes, first: int) -> Cells:
        """Uses a nonce for each row, from the number `first`. It may change the cells."""

    def copy(self, cells: Cells) -> Cells:
        """Cells that `add_kept_noise` may change."""
        return cells.copy()


class KeepingBackend(Backend):
    @abstractmethod
    def bare(self) -> Backend:
        """The same key, with ciphertexts that lack their first part and a wire name of its own."""

    @abstractmethod
    def hiding_parts(self) -> list[bytes]:
        """The parts of the key, none of which may meet a nonce twice."""


class BareScheme(Scheme):
    """Its arrays take all arithmetic, but nothing can hide or decrypt them until they are whole.

    Its fingerprint is its own, so neither the whole key nor the secret takes them.
    """

    def __init__(self, whole: Scheme) -> None:
        assert isinstance(whole.backend, KeepingBackend)
        super().__init__(whole.backend.bare(), whole.options)
        self.whole = whole


def incomplete() -> UsageError:
    return UsageError("The array lacks its nonces. Complete it before it is sent or opened.")
