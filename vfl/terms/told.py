"""What a host has told one guest about samples of its customers, over all runs.

Each time that it tells more, it writes a NumPy archive under `told`, whose `header` is JSON. The
file is named after its SHA-256, and the ledger has that name. Customers are keyed hashes there.
"""

import hashlib
import io
import json
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastahe.oprf import SALT_BYTES
from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Rows, digest_ids
from vfl.errors import InputError
from vfl.exposure.evidence import COLUMN_ROWS, Figures
from vfl.ledger.chain import Ledger
from vfl.storage import atomic

FORMAT = 1
Hashes: TypeAlias = NDArray[np.uint64]
# Of earlier samples, those that a new one goes on with.
_MOST_FOLLOWED = 2 * COLUMN_ROWS


def _find(wanted: Hashes, among: Hashes) -> tuple[Bits, Positions]:
    """Which are there, and their places. `among` is sorted, and not empty."""
    places = among.searchsorted(wanted).clip(max=len(among) - 1)
    is_there = among[places] == wanted
    return is_there, places[is_there]


@dataclass(frozen=True, eq=False)
class Sample:
    """Of one set of customers: those with the lowest hashes, and any that earlier samples have."""

    hashes: Hashes
    customers: int

    @property
    def lowest(self) -> int:
        """The first so many leave none out."""
        return min(self.customers, COLUMN_ROWS)

    @property
    def weights(self) -> Floats:
        """How many customers each stands for, at most."""
        return np.where(np.arange(len(self.hashes)) < self.lowest, self.customers / self.lowest, 1)

    def can_tell(self, hashes: Hashes) -> Bits:
        """Whether it would have each of these, if that were in its set."""
        return np.asarray(
            (hashes <= self.hashes[self.lowest - 1]) | (self.lowest == self.customers)
        )

    @cached_property
    def name(self) -> str:
        """It stands for the set, whatever the earlier samples were."""
        text = f"{self.customers} ".encode() + self.hashes[: self.lowest].tobytes()
        return hashlib.sha256(text).hexdigest()


class Numbers(NamedTuple):
    """With a row for each customer of the sample, and NaN where one was told nothing."""

    sample: Sample
    values: NDArray[Any]
    # For each column. Up to a slash, it is that of the score which the number belongs to.
    names: list[str]


class Sums(NamedTuple):
    """Encrypted vectors that the host has summed over a set of customers."""

    sample: Sample
    vectors: int
    # The same for a repeat of those.
    token: str


@dataclass
class Release:
    """What a host is about to tell, or has told since the last one."""

    numbers: list[Numbers] = field(default_factory=list)
    sums: list[Sums] = field(default_factory=list)
    # By name, the score that a number counts with, where that is not its own.
    counts_with: dict[str, str] = field(default_factory=dict)
    # The highest exposure so far, by column.
    total: Figures | None = None


class Matrix(NamedTuple):
    """All that some customers have been told, with NaN for the rest."""

    values: Floats
    names: list[str]


class History:
    """Call its methods only while the ledger is held."""

    def __init__(self, ledger: Ledger, guest: str) -> None:
        self._ledger, self._guest, self._lines_read = ledger, guest, 0
        self._key = secrets.token_bytes(SALT_BYTES)
        self._files: set[str] = set()
        self._samples: dict[bytes, Sample] = {}
        self.past = Release()

    def catch_up(self) -> None:
        for line in self._ledger.lines[self._lines_read :]:
            for name in line.told if line.told and line.guest == self._guest else ():
                if name not in self._files:
                    self._take_in(name, self._read(name))
        self._lines_read = len(self._ledger.lines)

    def _take_in(self, name: str, release: Release) -> None:
        self._files.add(name)
        self.past.numbers += release.numbers
        self.past.sums += release.sums
        self.past.counts_with |= release.counts_with
        self.past.total = release.total or self.past.total

    def _read(self, name: str) -> Release:
        arrays = np.load(io.BytesIO(self._ledger.read_told(name)), allow_pickle=False)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(f"{self._ledger.told_path(name)} is of a later release. Upgrade vfl.")
        self._key = bytes.fromhex(header["key"])
        samples = [
            self._shared(Sample(arrays[f"sample {at}"], customers))
            for at, customers in enumerate(header["samples"])
        ]
        numbers = [
            Numbers(samples[sample], arrays[f"numbers {at}"], names)
            for at, (sample, names) in enumerate(header["numbers"])
        ]
        sums = [Sums(samples[sample], *rest) for sample, *rest in header["sums"]]
        return Release(numbers, sums, header["counts_with"], header["total"])

    def _shared(self, sample: Sample) -> Sample:
        """Most runs are about the same customers, whose hashes are then held once."""
        name = hashlib.sha256(sample.name.encode() + sample.hashes.tobytes()).digest()
        return self._samples.setdefault(name, sample)

    def write(self, release: Release) -> str:
        """Returns the name that the ledger must have next."""
        used = [each.sample for each in release.numbers] + [each.sample for each in release.sums]
        samples = list(dict.fromkeys(used))
        header = {
            "format": FORMAT,
            "key": self._key.hex(),
            "samples": [each.customers for each in samples],
            "numbers": [(samples.index(each.sample), each.names) for each in release.numbers],
            "sums": [(samples.index(sample), *rest) for sample, *rest in release.sums],
            "counts_with": release.counts_with,
            "total": release.total,
        }
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        arrays |= {f"sample {at}": each.hashes for at, each in enumerate(samples)}
        arrays |= {f"numbers {at}": each.values for at, each in enumerate(release.numbers)}
        np.savez(archive := io.BytesIO(), **arrays)
        name = hashlib.sha256(archive.getbuffer()).hexdigest()
        with atomic(self._ledger.told_path(name)) as file:
            file.write(archive.getbuffer())
        self._take_in(name, release)
        return name

    def draw_sample(self, rows: Rows) -> tuple[Sample, Positions]:
        """With the last row of each of its customers. Those told most often are followed."""
        every = digest_ids(self._key, rows.subjects)[::-1, :8].copy().view("<u8")
        hashes, from_the_end = np.unique(every, return_index=True)
        times = np.zeros(len(hashes), np.int64)
        for each, count in Counter(each.sample for each in self.past.numbers).items():
            times[_find(each.hashes, hashes)[1]] += count
        times[:COLUMN_ROWS] = 0
        followed = np.flatnonzero(times)
        followed = followed[np.argsort(-times[followed], kind="stable")[:_MOST_FOLLOWED]]
        kept = np.append(np.arange(min(len(hashes), COLUMN_ROWS)), np.sort(followed))
        return self._shared(Sample(hashes[kept], len(hashes))), len(rows) - 1 - from_the_end[kept]

    def is_news(self, told: Numbers) -> Bits:
        """For each of its customers, whether it has a number that the guest may not have had."""
        hashes, places = told.sample.hashes, {name: at for at, name in enumerate(told.names)}
        is_new = ~np.isnan(told.values)
        for old in self.past.numbers:
            if not (pairs := [(at, places[n]) for at, n in enumerate(old.names) if n in places]):
                continue
            theirs, own = map(list, zip(*pairs, strict=True))
            is_there, found = _find(hashes, old.sample.hashes)
            # Where no sample has a customer, those that one has speak for it.
            is_old = np.repeat(~old.sample.can_tell(hashes)[:, None], len(own), axis=1)
            is_old[is_there] = old.values[found][:, theirs] == told.values[is_there][:, own]
            is_new[:, own] &= ~is_old
        return np.asarray(is_new.any(axis=1))

    def matrix(self, hashes: Hashes, more: Sequence[Numbers] = ()) -> Matrix:
        """Of a score that was told again about changed data, the latest value counts."""
        columns: dict[str, Floats] = {}
        overlaps: dict[Sample, tuple[Bits, Positions]] = {}
        for sample, values, names in (*self.past.numbers, *more):
            if sample not in overlaps:
                overlaps[sample] = _find(hashes, sample.hashes)
            is_there, found = overlaps[sample]
            for name, own in zip(names, values[found].T, strict=True) if len(found) else ():
                if name not in columns:
                    columns[name] = np.full(len(hashes), np.nan)
                columns[name][is_there] = np.where(np.isnan(own), columns[name][is_there], own)
        return Matrix(np.array([*columns.values()]).reshape(-1, len(hashes)).T, list(columns))

    def vectors_for_a_customer(self, sample: Sample) -> float:
        """On average. A vector over n customers counts as an n-th for each of them."""
        hashes, load = sample.hashes[: sample.lowest], 0.0
        for old in self.past.sums:
            if len(asked := hashes[old.sample.can_tell(hashes)]):
                share = _find(asked, old.sample.hashes)[0].mean()
                load += share * old.vectors / old.sample.customers
        return load
