"""What a host has told one guest about samples of its customers, over all runs.

Each time that it tells more, it writes a NumPy archive under `told`, whose `header` is JSON. The
file is named after its SHA-256, and the ledger has that name. Customers are keyed hashes there.
"""

import hashlib
import io
import json
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastahe.oprf import SALT_BYTES
from vfl.arrays import Bits, Floats, Positions
from vfl.data.rows import Rows
from vfl.errors import InputError
from vfl.exposure.evidence import Figures
from vfl.ledger.chain import Ledger
from vfl.storage import atomic
from vfl.terms.samples import Hashes, Sample, Versions, draw_sample, find

FORMAT = 1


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
        self.past.total = release.total or self.past.total

    def _read(self, name: str) -> Release:
        arrays = np.load(io.BytesIO(self._ledger.read_told(name)), allow_pickle=False)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(f"{self._ledger.told_path(name)} is of a later release. Upgrade vfl.")
        self._key = bytes.fromhex(header["key"])
        samples = [
            self._shared(Sample(arrays[f"hashes {at}"], arrays[f"versions {at}"], customers))
            for at, customers in enumerate(header["samples"])
        ]
        numbers = [
            Numbers(samples[sample], arrays[f"numbers {at}"], names)
            for at, (sample, names) in enumerate(header["numbers"])
        ]
        sums = [Sums(samples[sample], *rest) for sample, *rest in header["sums"]]
        return Release(numbers, sums, header["total"])

    def _shared(self, sample: Sample) -> Sample:
        """Most runs are about the same customers, whose hashes are then held once."""
        content = sample.name.encode() + sample.hashes.tobytes() + sample.versions.tobytes()
        return self._samples.setdefault(hashlib.sha256(content).digest(), sample)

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
            "total": release.total,
        }
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        for at, sample in enumerate(samples):
            arrays |= {f"hashes {at}": sample.hashes, f"versions {at}": sample.versions}
        arrays |= {f"numbers {at}": each.values for at, each in enumerate(release.numbers)}
        np.savez(archive := io.BytesIO(), **arrays)
        name = hashlib.sha256(archive.getbuffer()).hexdigest()
        with atomic(self._ledger.told_path(name)) as file:
            file.write(archive.getbuffer())
        self._take_in(name, release)
        return name

    def draw_sample(self, rows: Rows) -> tuple[Sample, Positions]:
        sample, places = draw_sample(self._key, rows, (each.sample for each in self.past.numbers))
        return self._shared(sample), places

    def is_news(self, told: Numbers) -> Bits:
        """For each of its customers, whether it has a number that the guest may not have had."""
        hashes, places = told.sample.hashes, {name: at for at, name in enumerate(told.names)}
        is_new = ~np.isnan(told.values)
        for old in self.past.numbers:
            if not (pairs := [(at, places[n]) for at, n in enumerate(old.names) if n in places]):
                continue
            theirs, own = map(list, zip(*pairs, strict=True))
            is_there, found = find(hashes, old.sample.hashes)
            # Where no sample has a customer, those that one has speak for it.
            is_old = np.repeat(~old.sample.can_tell(hashes)[:, None], len(own), axis=1)
            is_old[is_there] = old.values[found][:, theirs] == told.values[is_there][:, own]
            is_new[:, own] &= ~is_old
        return np.asarray(is_new.any(axis=1))

    def matrix(self, hashes: Hashes, versions: Versions, more: Sequence[Numbers] = ()) -> Matrix:
        """A number that was told only of another of a customer's rows has a column of its own.

        That row may be an earlier period, or from before the file changed. The latest counts.
        """
        every = [*self.past.numbers, *more]
        overlaps = {each: find(hashes, each.hashes) for each in {told.sample for told in every}}
        blank = partial(np.full, len(hashes), np.nan)
        same, other = defaultdict[str, Floats](blank), defaultdict[str, Floats](blank)
        for sample, values, names in every:
            is_there, found = overlaps[sample]
            is_same = sample.versions[found] == versions[is_there]
            for columns, chosen in ((same, is_same), (other, ~is_same)):
                rows, told = np.flatnonzero(is_there)[chosen], values[found[chosen]]
                for name, own in zip(names, told.T, strict=True) if len(rows) else ():
                    columns[name][rows] = np.where(np.isnan(own), columns[name][rows], own)
        for name, own in other.items():
            if name in same:
                own[~np.isnan(same[name])] = np.nan
            if not np.isnan(own).all():
                same[f"{name}/of another row"] = own
        return Matrix(np.array([*same.values()]).reshape(-1, len(hashes)).T, list(same))

    def vectors_for_a_customer(self, sample: Sample) -> float:
        """On average. A vector over n customers counts as an n-th for each of them."""
        hashes, load = sample.hashes[: sample.lowest], 0.0
        for old in self.past.sums:
            if len(asked := hashes[old.sample.can_tell(hashes)]):
                share = find(asked, old.sample.hashes)[0].mean()
                load += share * old.vectors / old.sample.customers
        return load
