"""What these schemes share: a ciphertext is one or two elements of a group, and a key is numbers.

None offers blind opening. The decryption of a chosen ciphertext tells of the secret key: of its
exponent modulo the subgroup's order, or of the residues modulo its prime.
"""

from __future__ import annotations

import secrets
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from fastahe._backends.groups import FixedBase, Group
from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._errors import FormatError, RangeError, secret_mismatch

Ciphertext = tuple[Any, ...]
# A random exponent is this much longer than a bound on its base's order, which makes it uniform.
SPARE_BITS = 128


def write_numbers(numbers: Sequence[int], size: int | None = None) -> bytes:
    size = size or max(number.bit_length() for number in numbers) // 8 + 1
    return b"".join(int(number).to_bytes(size, "big") for number in numbers)


def read_numbers(data: bytes | memoryview, size: int) -> list[int]:
    return [int.from_bytes(data[at : at + size], "big") for at in range(0, len(data), size)]


def invalid_key() -> FormatError:
    return FormatError("The key is invalid. Generate a new pair.")


def key_numbers(data: bytes, count: int) -> list[int]:
    if not data or len(data) % count:
        raise invalid_key()
    return read_numbers(data, len(data) // count)


def key_element(group: Group, number: int) -> Any:
    element = group.from_number(number)
    if element is None or group.to_number(group.power(element, 2)) == group.to_number(group.one):
        raise invalid_key()
    return element


def centred(residue: int, modulus: int) -> int:
    return int((residue + modulus // 2) % modulus - modulus // 2)


class NoiseTables:
    """The powers of some bases to one new exponent, which is uniform modulo their orders."""

    def __init__(self, group: Group, bases: Iterable[Any], order_bits: int) -> None:
        self._bytes = -(-(order_bits + SPARE_BITS) // 8)
        self._tables = [FixedBase(base, group, self._bytes, digit_bits=4) for base in bases]

    def draw(self) -> Ciphertext:
        exponent = secrets.token_bytes(self._bytes)
        return tuple(table.power(exponent) for table in self._tables)


class SubgroupBackend(Backend):
    opens = False
    # The elements in a ciphertext.
    parts: ClassVar[int] = 1
    group: Group

    @abstractmethod
    def embed(self, value: int) -> Ciphertext:
        """Without noise."""

    @abstractmethod
    def noise(self) -> Ciphertext:
        """A uniform encryption of zero."""

    @abstractmethod
    def solve(self, secret: Any, ciphertext: Ciphertext, limit: int) -> int | None:
        """The plaintext. It may be None if that is past the limit."""

    def singles(self) -> Cipher:
        return _GroupCipher(self)


class LiftedElGamal(SubgroupBackend):
    """(gʳ, fᵐ·hʳ), where h = gˣ, and anyone can take logarithms to the base f."""

    parts = 2
    g: Any
    h: Any
    # The size of a bound on the order of g.
    order_bits: int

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

    @cached_property
    def _tables(self) -> NoiseTables:
        return NoiseTables(self.group, (self.g, self.h), self.order_bits)

    def embed(self, value: int) -> Ciphertext:
        return self.group.one, self.exponential(value)

    def noise(self) -> Ciphertext:
        return self._tables.draw()

    def solve(self, secret: int, ciphertext: Ciphertext, limit: int) -> int | None:
        first, second = ciphertext
        return self.logarithm(self.group.times(second, self.group.power(first, -secret)))


class _GroupCipher(Cipher):
    width = 1
    _pickles_cells = True

    def __init__(self, key: SubgroupBackend) -> None:
        self._key, self._group = key, key.group
        self.cell_bytes = key.parts * key.group.element_bytes

    def _times(self, left: Ciphertext, right: Ciphertext) -> Ciphertext:
        return tuple(map(self._group.times, left, right))

    def embed(self, values: Integers) -> Cells:
        return objects(map(self._key.embed, values.ravel().tolist()))

    def rerandomize(self, cells: Cells) -> Cells:
        # The first one builds the tables, which the threads then share.
        noise = [self._key.noise() for _ in cells[:1]]
        noise += self._group.map(lambda _: self._key.noise(), cells[1:])
        return self.add(cells, objects(noise))

    def add(self, a: Cells, b: Cells) -> Cells:
        return objects(self._times(left, right) for left, right in zip(a, b, strict=True))

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        pairs = zip(cells, factors.tolist(), strict=True)
        power = self._group.power
        return objects(tuple(power(part, factor) for part in cell) for cell, factor in pairs)

    def dump(self, cells: Cells) -> bytes:
        numbers = [self._group.to_number(part) for cell in cells for part in cell]
        return write_numbers(numbers, self._group.element_bytes)

    def load(self, data: memoryview) -> Cells:
        group, parts = self._group, self._key.parts
        elements = [group.from_number(each) for each in read_numbers(data, group.element_bytes)]
        if any(element is None for element in elements):
            raise FormatError(
                "A ciphertext is out of range for its key. Ask the sender for new bytes."
            )
        return objects(tuple(elements[at : at + parts]) for at in range(0, len(elements), parts))

    def decrypt(self, secret: Any, cells: Cells, search: Search) -> Integers:
        def decrypt(cell: Ciphertext) -> int:
            value = self._key.solve(secret, cell, search.limit)
            if value is None:
                raise RangeError("A value is out of range.")
            return value

        return objects(self._group.map(decrypt, cells)).reshape(-1, 1)
