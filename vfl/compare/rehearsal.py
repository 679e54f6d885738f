"""Computes in the clear, and keeps the bill that a slow backend would run up.

Each kind of operation is timed on a sample with the real backend, and charged by the element.
`vfl compare` extrapolates runs that would take hours from these charges.
"""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np

from fastahe import plugin
from fastahe.plugin import Backend, Cells, Cipher, Integers, Packing, Search

_SAMPLE = 8
_SAMPLE_SECONDS = 0.2
# A run draws at least so much noise, so a sample must neither lack its tables nor pay for them.
_LEAST_ENCRYPTIONS = 64
_ANY = Search(2**20, bounded=False)
_charges: list[tuple[float, int]] = []


def take_charges() -> tuple[float, int]:
    """The seconds, and the bytes beyond those really sent, since the last call."""
    taken = _charges[:]
    _charges.clear()
    return sum(seconds for seconds, _ in taken), sum(size for _, size in taken)


def _clock(call: Callable[[], object]) -> float:
    """Processor time, which the other parties' work does not lengthen."""
    start = time.thread_time()
    call()
    return time.thread_time() - start


def _spread(count: int, most: int) -> Integers:
    return np.linspace(0, count - 1, min(count, most)).astype(int)


class RehearsalCipher(Cipher):
    def __init__(self, plain: Cipher, real: Cipher, secret: Any) -> None:
        self._plain, self._real, self._secret = plain, real, secret
        self.width, self.cell_bytes = plain.width, plain.cell_bytes
        # One byte for each, so that the key holder can count them.
        self.request_bytes = self.reply_bytes = 1
        self._prices: dict[Hashable, float] = {}
        self._packed: dict[Packing, Cipher | None] = {}

    @cached_property
    def _pool(self) -> Cells:
        return self._real.rerandomize(self._real.zeros(_SAMPLE))

    def _real_count(self, count: int) -> int:
        return -(-count * self.width // self._real.width)

    def _charge(
        self, kind: str, count: int, operation: Callable[[Cells], object], size: int = 0
    ) -> None:
        if count and kind not in self._prices:
            pool = self._pool
            self._prices[kind] = _clock(lambda: operation(pool)) / _SAMPLE
        _charges.append((self._prices.get(kind, 0) * self._real_count(count), size))

    def _charge_by_rows(
        self, kind: str, rows: int, others: int, operation: Callable[[Integers, Cells], int]
    ) -> None:
        """For work that depends on the data. The sample grows until it takes long enough."""
        key, count = (kind, rows.bit_length()), 64
        while rows * others and key not in self._prices:
            chosen = _spread(rows, count)
            cells, start = np.resize(self._pool, (len(chosen), 1)), time.thread_time()
            elements, seconds = operation(chosen, cells), time.thread_time() - start
            if seconds > _SAMPLE_SECONDS or count >= rows:
                self._prices[key] = seconds / elements
            count *= 4
        _charges.append((self._prices.get(key, 0) * rows * others, 0))

    def embed(self, values: Integers) -> Cells:
        return self._plain.embed(values)

    def encrypt(self, values: Integers) -> Cells:
        self._charge(
            "encrypt",
            len(values),
            lambda _: self._real.encrypt(np.ones((_SAMPLE, self.width), np.int64)),
        )
        return self.embed(values)

    def rerandomize(self, cells: Cells) -> Cells:
        self._charge("rerandomize", len(cells), self._real.rerandomize)
        return cells

    def add(self, a: Cells, b: Cells) -> Cells:
        self._charge("add", len(a), lambda pool: self._real.add(pool, pool[::-1]))
        return self._plain.add(a, b)

    def multiply(self, cells: Cells, factors: Integers) -> Cells:
        def sample(chosen: Integers, pool: Cells) -> int:
            return len(self._real.multiply(pool.ravel(), factors[chosen]))

        self._charge_by_rows("multiply", len(cells), 1, sample)
        return self._plain.multiply(cells, factors)

    def matmul(self, weights: Integers, cells: Cells) -> Cells:
        def sample(chosen: Integers, pool: Cells) -> int:
            part = weights[_spread(len(weights), 16)][:, chosen]
            self._real.matmul(part, pool)
            return int(part.size)

        self._charge_by_rows("matmul", len(cells), len(weights) * cells.shape[1], sample)
        return self._plain.matmul(weights, cells)

    def bucket_sum(self, cells: Cells, bins: Integers, n_bins: int) -> Cells:
        def sample(chosen: Integers, pool: Cells) -> int:
            part = bins[chosen][:, _spread(bins.shape[1], 16)]
            self._real.bucket_sum(pool, part, n_bins)
            return int(part.size)

        self._charge_by_rows("bucket_sum", len(cells), bins.shape[1] * cells.shape[1], sample)
        return self._plain.bucket_sum(cells, bins, n_bins)

    def dump(self, cells: Cells) -> bytes:
        extra = self._real_count(len(cells)) * self._real.cell_bytes - len(cells) * self.cell_bytes
        self._charge(
            "dump",
            len(cells),
            lambda pool: self._real.load(memoryview(self._real.dump(pool))),
            extra,
        )
        return self._plain.dump(cells)

    def load(self, data: memoryview) -> Cells:
        return self._plain.load(data)

    def _decrypt_pool(self, pool: Cells) -> object:
        return self._real.decrypt(self._secret, pool, _ANY)

    def decrypt(self, secret: None, cells: Cells, search: Search) -> Integers:
        self._charge("decrypt", len(cells), self._decrypt_pool)
        return self._plain.decrypt(secret, cells, search)

    def blind(self, cells: Cells) -> tuple[bytes, Cells]:
        extra = self._real_count(len(cells)) * self._real.request_bytes - len(cells)
        self._charge("blind", len(cells), self._real.blind, extra)
        return bytes(len(cells)), cells

    def open(self, secret: None, request: memoryview) -> bytes:
        extra = self._real_count(len(request)) * self._real.reply_bytes - len(request)
        self._charge("decrypt", len(request), self._decrypt_pool, extra)
        return bytes(request)

    def unblind(self, secrets: Cells, reply: memoryview, search: Search) -> Integers:
        return self._plain.decrypt(None, secrets, search)

    def packed(self, packing: Packing) -> Cipher | None:
        if packing not in self._packed:
            real = self._real.packed(packing)
            self._packed[packing] = real and RehearsalCipher(self._plain, real, self._secret)
        return self._packed[packing]

    def pack(self, cells: Cells, packing: Packing) -> Cells:
        def sample(chosen: Integers, pool: Cells) -> int:
            self._real.pack(pool.ravel(), packing)
            return len(pool)

        self._charge_by_rows("pack", len(cells), 1, sample)
        return cells


class Rehearsal(Backend):
    name = wire_name = "rehearsal"
    encrypts = False

    def __init__(self, max_bits: int, description: bytes) -> None:
        self.max_bits, self._description = max_bits, description
        plain, _ = plugin.find("plain").generate(max_bits)
        name, public, secret = json.loads(description)
        self._real = plugin.find(name).load(max_bits, bytes.fromhex(public))
        secret = self._real.load_secret(bytes.fromhex(secret))
        self._singles = RehearsalCipher(plain.singles(), self._real.singles(), secret)
        self._pairs = RehearsalCipher(plain.pairs(), self._real.pairs(), secret)

    @classmethod
    def generate(
        cls, max_bits: int, *, of: str = "phe", options: str = "{}"
    ) -> tuple[Rehearsal, None]:
        """The real key pair only ever encrypts samples, so all parties may hold it."""
        real, secret = plugin.find(of).generate(max_bits, **json.loads(options))
        parts = [of, real.dump().hex(), real.dump_secret(secret).hex()]
        return cls(max_bits, json.dumps(parts).encode()), None

    @classmethod
    def load(cls, max_bits: int, data: bytes) -> Rehearsal:
        return cls(max_bits, data)

    def dump(self) -> bytes:
        return self._description

    def load_secret(self, data: bytes) -> None:
        return None

    def dump_secret(self, secret: None) -> bytes:
        return b""

    def can_open(self) -> bool:
        return self._real.can_open()

    def singles(self) -> Cipher:
        return self._singles

    def pairs(self) -> Cipher:
        return self._pairs

    def prepare(self, encryptions: int, decryptions: int, bound: int) -> None:
        self._real.prepare(max(encryptions, _LEAST_ENCRYPTIONS), 0, 0)
