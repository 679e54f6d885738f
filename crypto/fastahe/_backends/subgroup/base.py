"""What these schemes share: a ciphertext is one or two elements of a group, and a key is numbers.

None offers blind opening. The decryption of a chosen ciphertext tells of the secret key: of its
exponent modulo the subgroup's order, or of the residues modulo its prime.
"""

from __future__ import annotations

import secrets
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from fastahe._backends.group_cipher import GroupCipher
from fastahe._backends.groups import FixedBase, Group, Pairs
from fastahe._backends.moduli import read_numbers, write_numbers
from fastahe._backends.slots import Slots
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._errors import FormatError, RangeError, secret_mismatch

# A random exponent is this much longer than a bound on its base's order, which makes it uniform.
SPARE_BITS = 128


def invalid_key() -> FormatError:
    return FormatError("The key is invalid. Generate a new pair.")


def key_numbers(data: bytes, count: int) -> list[int]:
    if not data or len(data) % count:
        raise invalid_key()
    return read_numbers(data, len(data) // count)


def secret_numbers(data: bytes, count: int) -> list[int]:
    if not data or len(data) % count:
        raise secret_mismatch()
    return key_numbers(data, count)


def key_element(group: Group, number: int) -> Any:
    element = group.from_number(number)
    if element is None or group.to_number(group.power(element, 2)) == group.to_number(group.one):
        raise invalid_key()
    return element


class SubgroupBackend(Backend):
    opens = False
    group: Group
    # The size of the plaintext modulus, where it is wide enough to hold several values.
    room_bits = 0

    @property
    def ciphertexts(self) -> Group:
        return self.group

    @abstractmethod
    def embed(self, value: int) -> Any:
        """A ciphertext without noise."""

    def embed_digits(self, digits: Sequence[int], places: Sequence[int]) -> Any:
        return self.embed(sum(map(int.__mul__, digits, places)))

    @abstractmethod
    def noise(self, count: int) -> list[Any]:
        """Uniform encryptions of zero."""

    @abstractmethod
    def solve(self, secret: Any, ciphertext: Any, limit: int) -> int | None:
        """The signed plaintext. It may be None if that is past the limit."""

    def singles(self) -> Cipher:
        return _SubgroupCipher(self, Slots(self.max_bits, self.room_bits))

    def pairs(self) -> Cipher:
        if not self.room_bits:
            return super().pairs()
        return _SubgroupCipher(self, Slots(self.max_bits, self.room_bits).pairs())


class PowerNoise(SubgroupBackend):
    """Its noise is a power of one base, to an exponent that is uniform modulo the base's order."""

    # The size of a bound on that order.
    order_bits: int
    # Of the exponent, for each row of the base's table.
    digit_bits: ClassVar[int] = 8
    _table: FixedBase | None = None
    _draws = 0

    @property
    @abstractmethod
    def noise_base(self) -> Any: ...

    @property
    def _exponent_bytes(self) -> int:
        return -(-(self.order_bits + SPARE_BITS) // 8)

    def prepare(self, encryptions: int, decryptions: int, bound: int) -> None:
        """Builds the table once it costs no more than so many plain powers."""
        if self._table is None and encryptions >= 2**self.digit_bits // self.digit_bits:
            size = self._exponent_bytes
            self._table = FixedBase(self.noise_base, self.ciphertexts, size, self.digit_bits)

    def noise(self, count: int) -> list[Any]:
        self._draws += count
        self.prepare(self._draws, 0, 0)
        group, base = self.ciphertexts, self.noise_base
        exponents = [secrets.token_bytes(self._exponent_bytes) for _ in range(count)]
        if self._table is not None:
            return group.map(self._table.power, exponents)
        return group.map(lambda each: group.power(base, int.from_bytes(each, "little")), exponents)


class LiftedElGamal(PowerNoise):
    """(gʳ, fᵐ·hʳ), where h = gˣ, and anyone can take logarithms to the base f."""

    digit_bits = 4
    g: Any
    h: Any

    @abstractmethod
    def exponential(self, value: int) -> Any: ...

    @abstractmethod
    def logarithm(self, element: Any) -> int | None:
        """None if it is no power of f."""

    def draw_secret(self) -> int:
        """Also sets h."""
        secret = secrets.randbits(self.order_bits + SPARE_BITS)
        self.h = self.group.power(self.g, secret)
        return secret

    def load_bases(self, g: int, h: int) -> None:
        self.g, self.h = key_element(self.group, g), key_element(self.group, h)
        if self.logarithm(self.g) is not None or self.logarithm(self.h) is not None:
            raise invalid_key()

    def dump_secret(self, secret: int) -> bytes:
        return write_numbers([secret])

    def load_secret(self, data: bytes) -> int:
        secret = int.from_bytes(data, "big")
        too_long = secret.bit_length() > self.order_bits + SPARE_BITS
        if too_long or self.group.power(self.g, secret) != self.h:
            raise secret_mismatch()
        return secret

    @property
    def ciphertexts(self) -> Group:
        return Pairs(self.group)

    @property
    def noise_base(self) -> Any:
        return self.g, self.h

    def embed(self, value: int) -> Any:
        return self.group.one, self.exponential(value)

    def solve(self, secret: int, ciphertext: Any, limit: int) -> int | None:
        first, second = ciphertext
        return self.logarithm(self.group.times(second, self.group.power(first, -secret)))


class _SubgroupCipher(GroupCipher):
    _pickles_cells = True

    def __init__(self, key: SubgroupBackend, slots: Slots) -> None:
        self._key, self._group, self._slots = key, key.ciphertexts, slots
        self.width, self.cell_bytes = slots.width, self._group.element_bytes

    def _with_slots(self, slots: Slots) -> Cipher:
        return _SubgroupCipher(self._key, slots)

    def embed(self, values: Integers) -> Cells:
        places = self._slots.places()
        return objects(self._key.embed_digits(row, places) for row in values.tolist())

    def rerandomize(self, cells: Cells) -> Cells:
        return self.add(cells, objects(self._key.noise(len(cells))))

    def dump(self, cells: Cells) -> bytes:
        return self._group.dump(cells)

    def load(self, data: memoryview) -> Cells:
        return objects(self._group.load(data))

    def decrypt(self, secret: Any, cells: Cells, search: Search) -> Integers:
        limit = search.limit * sum(self._slots.places())

        def decrypt(cell: Any) -> int:
            value = self._key.solve(secret, cell, limit)
            if value is None:
                raise RangeError("A value is out of range.")
            return value

        return self._slots.split(self._group.map(decrypt, cells))
