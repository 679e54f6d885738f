"""Named lists that only grow, in a file that only grows. Each line has their new items, as JSON."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from vfl.storage import append, atomic


class Extent(NamedTuple):
    """The start of a journal, which holds the lists as they once were."""

    size: int
    sha256: str


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._forget()

    def _forget(self) -> None:
        self._lengths: dict[str, int] = {}
        self._size, self._hash = 0, hashlib.sha256()

    def _leads_up_to(self, lists: Mapping[str, list[Any]]) -> bool:
        return (
            self._path.exists()
            and self._path.stat().st_size == self._size
            and self._lengths.keys() == lists.keys()
            and all(len(lists[name]) >= length for name, length in self._lengths.items())
        )

    def record(self, lists: Mapping[str, list[Any]]) -> Extent:
        """The first call replaces the file, which may be damaged or ahead of a resumed run."""
        if not self._leads_up_to(lists):
            self._forget()
        new = {name: items[self._lengths.get(name, 0) :] for name, items in lists.items()}
        line = json.dumps(new, default=to_jsonable_python).encode() + b"\n"
        if self._size:
            append(self._path, line)
        else:
            with atomic(self._path, private=True, durable=False) as file:
                file.write(line)
        self._lengths = {name: len(items) for name, items in lists.items()}
        self._size += len(line)
        self._hash.update(line)
        return Extent(self._size, self._hash.hexdigest())


def read_journal(path: Path, extent: Extent) -> dict[str, list[Any]] | None:
    """None if that part of the file is damaged or gone."""
    try:
        data = path.read_bytes()[: extent.size]
    except OSError:
        return None
    if hashlib.sha256(data).hexdigest() != extent.sha256:
        return None
    lists: dict[str, list[Any]] = {}
    for line in data.splitlines():
        for name, items in json.loads(line).items():
            lists.setdefault(name, []).extend(items)
    return lists
