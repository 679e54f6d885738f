"""All that one party knows of the data that trained a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from vfl.data.columns import as_scale
from vfl.data.rows import Kind
from vfl.data.target import Target, objective_of
from vfl.drift.changes import FALSE_ALARMS
from vfl.drift.profiles import ColumnProfile, FileProfile, NumberProfile, Profile


class Offset(NamedTuple):
    name: str
    known: NumberProfile
    is_logarithm: bool


@dataclass(frozen=True)
class Baseline:
    kinds: dict[str, Kind]
    # The columns that the model reads.
    used: set[str]
    target: Target | None
    profile: Profile | None
    file: FileProfile | None

    @property
    def level(self) -> float:
        """The chance of a false alarm, for each column and for the scores."""
        return FALSE_ALARMS / (len(self.used) + 1)

    @cached_property
    def samples(self) -> dict[str, list[ColumnProfile]]:
        """For each used column: how it was in the rows that trained, and in their whole file."""
        known = [each.columns for each in (self.profile, self.file) if each is not None]
        names = [name for name in self.kinds if known and name in self.used]
        return {name: [columns[name] for columns in known] for name in names}

    @cached_property
    def dates(self) -> set[str]:
        return {name for name, kind in self.kinds.items() if as_scale(kind).kind == "date"}

    @property
    def offset(self) -> Offset | None:
        if self.file is None or self.file.offset is None:
            return None
        assert self.target is not None
        assert self.target.offset is not None
        is_logarithm = objective_of(self.target).has_log_margins
        return Offset(self.target.offset, self.file.offset, is_logarithm)
