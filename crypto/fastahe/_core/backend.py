"""A backend: one public key of a scheme, and the declaration of what the scheme can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from fastahe._core.cipher import Cipher
from fastahe._core.side_by_side import SideBySide
from fastahe._core.vectors import VectorCipher


class Backend(ABC):
    """One public key. Keyword-only parameters of `generate` and `load` are the options."""

    # What a job file and `generate_keys` call it.
    name: ClassVar[str]
    # Backends that share it can read each other's keys and ciphertexts.
    wire_name: ClassVar[str]
    # False if its openings could endanger the key.
    opens: ClassVar[bool] = True
    # False if it cannot hold pairs of values that move side by side.
    has_lanes: ClassVar[bool] = True
    # False if it cannot pick single values out of an array, or sum them by bin.
    indexes: ClassVar[bool] = True
    # False if it cannot multiply each value of an array by a factor of its own.
    multiplies_elements: ClassVar[bool] = True
    # False if anyone can read its ciphertexts.
    encrypts: ClassVar[bool] = True
    # The largest `max_bits` that its plaintext modulus has room for.
    plaintext_bits: ClassVar[int] = 64
    # The size that a result must stay under by its operands' bounds alone, if there is one.
    worst_case_limit: ClassVar[int | None] = None
    # If its ciphertexts are so large, the most rows on which trees may train.
    most_rows: ClassVar[int | None] = None
    # If no job and no drop-in may use it, the reason, as a clause that follows "because".
    why_no_training: ClassVar[str | None] = None
    # This key's integers range over ±2^(max_bits−1).
    max_bits: int
    # With an option of this name, the size that this key really has, also if it was loaded.
    key_bits: int | None = None

    @classmethod
    @abstractmethod
    def generate(cls, max_bits: int) -> tuple[Backend, Any]:
        """A new public key, and its secret."""

    @classmethod
    @abstractmethod
    def load(cls, max_bits: int, data: bytes) -> Backend:
        """Reads what `dump` wrote, and raises FormatError for an invalid key."""

    @abstractmethod
    def dump(self) -> bytes:
        """The public key."""

    def identity(self) -> bytes:
        """What its fingerprint covers. A key too large for `dump` to be quick gives a part."""
        return self.dump()

    @abstractmethod
    def load_secret(self, data: bytes) -> Any:
        """Raises FormatError unless the secret belongs to this key."""

    @abstractmethod
    def dump_secret(self, secret: Any) -> bytes:
        """What `load_secret` reads."""

    @abstractmethod
    def singles(self) -> Cipher:
        """The cipher with one value in each ciphertext."""

    def pairs(self) -> Cipher:
        """The cipher for lanes. By default, a pair is two ciphertexts."""
        return SideBySide(self.singles())

    def _vectors(self) -> VectorCipher | None:
        """With one, all that is encrypted must be a vector or a single value."""
        return None

    def prepare(self, encryptions: int, decryptions: int, bound: int) -> None:  # noqa: B027
        """Builds ahead of time any tables that this much work would call for."""

    def can_open(self) -> bool:
        """Whether it declares blind opening, and its cipher has the three methods for it."""
        cipher = type(self.singles())
        steps = ("blind", "open", "unblind")
        return self.opens and all(
            getattr(cipher, step) is not getattr(Cipher, step) for step in steps
        )
