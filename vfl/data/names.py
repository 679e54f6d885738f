"""What a job says about single columns, and what a host's columns are called outside its walls."""

from collections import Counter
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


def numbered(names: list[str | None]) -> list[str]:
    """A label for each of a host's columns, from its public name or None.

    Those without a name are #1, #2, …, and those that share one are `usage #1`, `usage #2`, ….
    """
    uses, last, labels = Counter(names), Counter[str | None](), []
    for name in names:
        label = name if uses[name] == 1 else None
        while label is None:
            last[name] += 1
            label = f"#{last[name]}" if name is None else f"{name} #{last[name]}"
            # A public name may itself look like a numbered one.
            if label in uses:
                label = None
        labels.append(label)
    return labels
