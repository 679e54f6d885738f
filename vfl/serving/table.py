"""A sealed table: a host's answer for each of its rows, encrypted under that row's own secret.

A secret is a tag, which finds the row's entry, and a key, which opens it. How the parties come by
an id's secret is no concern of the table. Its file has a header as a line of JSON, all tags in
order, and then their entries. It is named after its SHA-256.
"""

import hashlib
import os
import secrets
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from fastahe import FormatError
from fastahe.oprf import (
    OVERHEAD,
    SECRET_BYTES,
    TAG_BYTES,
    Strings,
    order,
    require_distinct,
    seal,
    unseal,
)
from vfl.arrays import Bits
from vfl.data import shards
from vfl.role.answers import Answers
from vfl.role.tags import as_text
from vfl.storage import atomic, hash_of
from vfl.transport.frames import Hex

# By host, its X25519 key. Empty where no scores are masked.
MaskKeys = dict[str, Hex]

SUFFIX = ".table"
_LONGEST_HEADER = 1 << 26


class DamagedError(Exception):
    """A table is not as its host sealed it."""


class Header(BaseModel, frozen=True):
    """All that a table tells without a lookup."""

    format: Literal[1] = 1
    run: str
    host: str
    rows: PositiveInt
    # Of `Answering`.
    width: NonNegativeInt
    players: list[int]
    names: list[str]
    mask_keys: MaskKeys
    # Whether the host's data is unlike that of training.
    has_changed: bool
    # In seconds since 1970.
    sealed: NonNegativeInt


def path_of(folder: Path, table: str) -> Path:
    return folder / f"{table}{SUFFIX}"


def _each(secret_bytes: bytes) -> Strings:
    return np.frombuffer(secret_bytes, np.uint8).reshape(-1, SECRET_BYTES)


def _pieces(header: Header, own: Strings, answers: Answers) -> Iterator[bytes]:
    """Every key seals one answer, once, since each table has new secrets."""
    # In the order of the ids, an entry's place would tell the guest about ids that it never asked.
    rows = order(own)
    require_distinct(tags := own[rows, :TAG_BYTES])
    yield header.model_dump_json().encode() + b"\n"
    yield tags.tobytes()
    for run in shards.cut(len(rows)):
        yield seal(own[rows[run]], answers[rows[run]]).tobytes()


def write_table(folder: Path, header: Header, secret_bytes: bytes, answers: Answers) -> str:
    """Takes each row's secret and answer, and returns the table's hash."""
    digest, nameless = hashlib.sha256(), path_of(folder, secrets.token_hex(8))
    with atomic(nameless) as file:
        for piece in _pieces(header, _each(secret_bytes), answers):
            digest.update(piece)
            file.write(piece)
    nameless.replace(path_of(folder, digest.hexdigest()))
    return digest.hexdigest()


def is_whole(folder: Path, table: str) -> bool:
    try:
        return hash_of(path_of(folder, table)) == table
    except FileNotFoundError:
        return False


def _header_in(file: BinaryIO) -> Header:
    try:
        return Header.model_validate_json(file.readline(_LONGEST_HEADER))
    except ValidationError:
        raise DamagedError from None


def model_of(folder: Path, table: str) -> str | None:
    """The run that trained it, since models can share a folder. None if the file does not say."""
    with suppress(DamagedError, FileNotFoundError), path_of(folder, table).open("rb") as file:
        return _header_in(file).run
    return None


class Table:
    """The guest's copy. Its tags are in memory, so that no later damage can hide a row."""

    def __init__(self, folder: Path, table: str) -> None:
        if not is_whole(folder, table):
            raise DamagedError
        self.id = table
        with path_of(folder, table).open("rb") as file:
            self.header = _header_in(file)
            rows, self._entry_bytes = self.header.rows, self.header.width + OVERHEAD
            self._first = file.tell() + rows * TAG_BYTES
            if os.fstat(file.fileno()).st_size != self._first + rows * self._entry_bytes:
                raise DamagedError
            self._tags = np.frombuffer(file.read(rows * TAG_BYTES), f"S{TAG_BYTES}")
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def open(self, secret_bytes: bytes) -> tuple[Bits, Answers]:
        """Which of the secrets have an entry, and an answer for each. That of the others is 0."""
        own, size = _each(secret_bytes), self._entry_bytes
        tags = as_text(own[:, :TAG_BYTES])
        places = self._tags.searchsorted(tags)
        is_there = self._tags.take(places, mode="clip") == tags
        starts = [self._first + place * size for place in places[is_there].tolist()]
        has_all = len(starts) == len(own)
        try:
            entries = b"".join([os.pread(self._descriptor, size, start) for start in starts])
            if len(entries) < len(starts) * size:
                raise DamagedError
            entries_by_row = np.frombuffer(entries, np.uint8).reshape(-1, size)
            opened = unseal(own if has_all else own[is_there], entries_by_row)
        except (FormatError, OSError):
            raise DamagedError from None
        if has_all:
            return is_there, opened
        answers = np.zeros((len(own), self.header.width), np.uint8)
        answers[is_there] = opened
        return is_there, answers
