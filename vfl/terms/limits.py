"""The value of each term: the one that the host has written, or else its default."""

from dataclasses import dataclass

from vfl.job.schema import PartySpec

MIN_OVERLAP = 200
IDS_FOR_A_ROW, LEAST_IDS = 10, 5_000_000
MAX_EXPOSURE = 0.7
# The default limit would else lock out a host with a single column.
SPARED_SCORES = 2
# HeteroLR tells a few on the way to its score, and two dozen if the classes are nearly separable.
SPARED_ROUGH_SCORES = 32
MAX_SCREENINGS = 1
LEAST_LOOKUPS = 10_000
# Each sum of a vector is one equation about which rows went into it.
CUSTOMERS_FOR_A_VECTOR = 8


def _or(written: int | None, default: int) -> int:
    return default if written is None else written


@dataclass(frozen=True)
class Limits:
    host: PartySpec

    @property
    def min_overlap(self) -> int:
        return _or(self.host.min_overlap, MIN_OVERLAP)

    def max_ids(self, own_rows: int) -> int:
        return _or(self.host.max_ids, max(IDS_FOR_A_ROW * own_rows, LEAST_IDS))

    @property
    def max_exposure(self) -> float | None:
        """None if there is no limit."""
        if (written := self.host.max_exposure) is not None:
            return written if written < 1 else None
        return None if self.host.accept_column_leakage else MAX_EXPOSURE

    @property
    def spared_scores(self) -> int:
        return SPARED_SCORES if self.host.max_exposure is None else 0

    @property
    def max_screenings(self) -> int:
        return _or(self.host.max_screenings, MAX_SCREENINGS)

    def max_lookups(self, customers_trained: int) -> int:
        return _or(self.host.max_lookups, max(customers_trained, LEAST_LOOKUPS))
