"""Textbook ElGamal with baby-step giant-step, a point at a time on libsecp256k1.

It shares no code with the native core, and has the same wire format. So it is both an oracle and
a baseline. Its search stops at the value, bound or no bound.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import TypeAlias

import coincurve

from fastahe._core.backend import Backend
from fastahe._core.cipher import Cells, Cipher, Integers, Search, objects
from fastahe._errors import FormatError, RangeError, secret_mismatch

# None is the identity, which libsecp256k1 cannot hold.
Point: TypeAlias = coincurve.PublicKey | None
ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_SIZE = 33


def _random_scalar() -> int:
    return 1 + secrets.randbelow(ORDER - 1)


def _add(a: Point, b: Point) -> Point:
    if a is None or b is None:
        return b if a is None else a
    try:
        return coincurve.PublicKey.combine_keys([a, b])
    except ValueError:
        return None


def _times(k: int, point: Point) -> Point:
    if point is None or k % ORDER == 0:
        return None
    return point.multiply((k % ORDER).to_bytes(32, "big"))


def _times_g(k: int) -> Point:
    return (
        coincurve.PublicKey.from_valid_secret((k % ORDER).to_bytes(32, "big"))
        if k % ORDER
        else None
    )


def _write(points: Sequence[Point]) -> bytes:
    return b"".join(bytes(_SIZE) if point is None else point.format() for point in points)


def _read(data: bytes | memoryview) -> list[Point]:
    pieces = (bytes(data[start : start + _SIZE]) for start in range(0, len(data), _SIZE))
    try:
        return [coincurve.PublicKey(piece) if any(piece) else None for piece in pieces]
    except ValueError:
        raise FormatError("A point is not on the curve. Ask the sender for new bytes.") from None


class _BabySteps:
    """The table grows until it has as many entries as there have been giant steps."""

    def __init__(self) -> None:
        self._table = {bytes(_SIZE): 0}
        self._giant_steps = 0

    def _grow(self) -> int:
        size, generator = len(self._table), _times_g(1)
        wanted = min(max(1024, self._giant_steps), 1 << 22)
        point = _times_g(size)
        for i in range(size, wanted):
            self._table[_write([point])] = i
            point = _add(point, generator)
        return max(size, wanted)

    def solve(self, point: Point, limit: int) -> int:
        done = 0
        while done <= limit:
            stride = self._grow()
            forth, back = _times_g(stride), _times_g(-stride)
            above, below = _add(point, _times_g(-done)), _add(point, _times_g(done))
            for start in range(done, min(done + stride * stride // 4, limit + 1), stride):
                self._giant_steps += 2
                below = _add(below, forth)
                for shifted, offset in (above, start), (below, -start - stride):
                    if (i := self._table.get(_write([shifted]))) is not None:
                        return offset + i
                above, done = _add(above, back), start + stride
        raise RangeError


_BABY_STEPS = _BabySteps()


class TextbookCipher(Cipher):
    """A cell is a tuple of points."""

    def __init__(self, keys: list[Point]) -> None:
        self._keys, self.width = keys, len(keys)
        self.cell_bytes = _SIZE * (self.width + 1)
        self.request_bytes, self.reply_bytes = _SIZE, _SIZE * self.width

    def embed(self, values: Integers) -> Cells:
        return objects((None, *map(_times_g, row)) for row in values.tolist())

    def rerandomize(self, cells: Cells) -> Cells:
        nonces = (_random_scalar() for _ in cells)
        zeros = objects((_times_g(r), *(_times(r, key) for key in self._keys)) for r in nonces)
        return self.add(cells, zeros)

    def add(self, a: Cells, b: Cells) -> Cells:
        return objects(tuple(map(_add, left, right)) for left, right in zip(a, b, strict=True))

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        pairs = zip(cells, factors.tolist(), strict=True)
        return objects(tuple(_times(factor, point) for point in cell) for cell, factor in pairs)

    def dump(self, cells: Cells) -> bytes:
        return b"".join(map(_write, cells))

    def load(self, data: memoryview) -> Cells:
        points, size = _read(data), self.width + 1
        return objects(tuple(points[at : at + size]) for at in range(0, len(points), size))

    def _shares(self, secret: list[int], firsts: list[Point]) -> list[Point]:
        return [_times(k, first) for first in firsts for k in secret[: self.width]]

    def _solve(self, cells: Cells, shares: list[Point], search: Search) -> Integers:
        pairs = zip((point for cell in cells for point in cell[1:]), shares, strict=True)
        messages = (_add(point, _times(-1, share)) for point, share in pairs)
        return objects(_BABY_STEPS.solve(m, search.limit) for m in messages).reshape(-1, self.width)

    def decrypt(self, secret: list[int], cells: Cells, search: Search) -> Integers:
        return self._solve(cells, self._shares(secret, [cell[0] for cell in cells]), search)

    def blind(self, cells: Cells) -> tuple[bytes, list[bytes]]:
        blinded = self.rerandomize(cells)
        return _write([cell[0] for cell in blinded]), [_write(cell) for cell in blinded]

    def open(self, secret: list[int], request: memoryview) -> bytes:
        return _write(self._shares(secret, _read(request)))

    def unblind(self, secrets: list[bytes], reply: memoryview, search: Search) -> Integers:
        return self._solve(self.load(memoryview(b"".join(secrets))), _read(reply), search)


class TextbookElGamal(Backend):
    name, wire_name = "elgamal-bsgs", "elgamal"

    def __init__(self, max_bits: int, keys: list[Point]) -> None:
        self.max_bits, self._keys = max_bits, keys

    @classmethod
    def generate(cls, max_bits: int) -> tuple[TextbookElGamal, list[int]]:
        secret = [_random_scalar(), _random_scalar()]
        return cls(max_bits, [_times_g(k) for k in secret]), secret

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> TextbookElGamal:
        keys = _read(data)
        if len(data) != 2 * _SIZE or any(key is None for key in keys) or keys[0] == keys[1]:
            raise FormatError("The key is invalid: it must hold two different points.")
        return cls(max_bits, keys)

    def dump(self) -> bytes:
        return _write(self._keys)

    def load_secret(self, data: bytes) -> list[int]:
        secret = [int.from_bytes(part, "big") for part in (data[:32], data[32:])]
        if len(data) != 64 or _write([_times_g(k) for k in secret]) != self.dump():
            raise secret_mismatch()
        return secret

    def dump_secret(self, secret: list[int]) -> bytes:
        return b"".join((k % ORDER).to_bytes(32, "big") for k in secret)

    def singles(self) -> Cipher:
        return TextbookCipher(self._keys[:1])

    def pairs(self) -> Cipher:
        return TextbookCipher(self._keys)
