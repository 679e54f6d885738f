"""What a job says about single columns, and what a host's columns are called outside its walls."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from vfl.errors import InputError
from vfl.job.schema import PartySpec
from vfl_datasets.table import fold

T = TypeVar("T")


def by_column(listed: Mapping[str, T], columns: Collection[str]) -> dict[str, T]:
    """A job's entries under the file's spellings. Those of unused columns are left out."""
    spellings = {fold(column): column for column in columns}
    found: dict[str, T] = {}
    for name, value in listed.items():
        if fold(name) not in spellings:
            continue
        column = name if name in columns else spellings[fold(name)]
        if found.setdefault(column, value) != value:
            raise InputError(
                f"The job lists the column {column!r} in two spellings, which say different things "
                "under `monotone` or `disclose`. Keep one."
            )
    return found


def public_names(host: PartySpec, columns: Collection[str]) -> dict[str, str]:
    """By column, for those that the host discloses."""
    if isinstance(host.disclose, bool):
        return {column: column for column in columns} if host.disclose else {}
    return by_column(host.disclose, columns)
