"""A sealed table as a file: a line of JSON, all tags in order, and then their entries.

It is named after its SHA-256.
"""

import hashlib
import os
import secrets
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from cryptography.exceptions import InvalidTag
from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from vfl.arrays import Bits
from vfl.data import shards
from vfl.role.answers import Answers
from vfl.serving import entries
from vfl.serving.entries import OVERHEAD, SECRET_BYTES, TAG_BYTES
from vfl.serving.messages import MaskKeys
from vfl.storage import atomic

SUFFIX = ".table"
_TAG = np.dtype(f"S{TAG_BYTES}")
_SECRET = np.dtype([("tag", _TAG), ("key", f"V{SECRET_BYTES - TAG_BYTES}")])
_LONGEST_LABEL = 1 << 26


class DamagedError(Exception):
    """A table is not as its host sealed it."""


class Label(BaseModel, frozen=True):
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


def _parts(label: Label, secret_bytes: bytes, answers: Answers) -> Iterator[bytes]:
    tags = np.frombuffer(secret_bytes, _SECRET)["tag"]
    # In the order of the ids, an entry's place would tell the guest about ids that it never asked.
    order = np.argsort(tags)
    yield label.model_dump_json().encode() + b"\n"
    yield tags[order].tobytes()
    for run in shards.cut(len(order)):
        yield b"".join(
            entries.seal(_secret_at(secret_bytes, row), answers[row].tobytes())
            for row in order[run].tolist()
        )


def _secret_at(secret_bytes: bytes, row: int) -> bytes:
    return secret_bytes[row * SECRET_BYTES : (row + 1) * SECRET_BYTES]


def write_table(folder: Path, label: Label, secret_bytes: bytes, answers: Answers) -> str:
    """Takes each row's secret and answer, and returns the table's hash."""
    digest, nameless = hashlib.sha256(), path_of(folder, secrets.token_hex(8))
    with atomic(nameless, private=True) as file:
        for part in _parts(label, secret_bytes, answers):
            digest.update(part)
            file.write(part)
    nameless.replace(path_of(folder, digest.hexdigest()))
    return digest.hexdigest()


def hash_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def is_whole(folder: Path, table: str) -> bool:
    try:
        return hash_of(path_of(folder, table)) == table
    except FileNotFoundError:
        return False


class Table:
    """The guest's copy. Its tags are in memory, so that no later damage can hide a row."""

    def __init__(self, folder: Path, table: str) -> None:
        if not is_whole(folder, table):
            raise DamagedError
        self.id = table
        with path_of(folder, table).open("rb") as file:
            try:
                self.label = Label.model_validate_json(file.readline(_LONGEST_LABEL))
            except ValidationError:
                raise DamagedError from None
            rows, self._entry_bytes = self.label.rows, self.label.width + OVERHEAD
            self._first = file.tell() + rows * TAG_BYTES
            if os.fstat(file.fileno()).st_size != self._first + rows * self._entry_bytes:
                raise DamagedError
            self._tags = np.frombuffer(file.read(rows * TAG_BYTES), _TAG)
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def open(self, secret_bytes: bytes) -> tuple[Bits, Answers]:
        """Which of the secrets have an entry, and an answer for each. That of the others is 0."""
        tags = np.frombuffer(secret_bytes, _SECRET)["tag"]
        places = self._tags.searchsorted(tags)
        is_there = self._tags.take(places, mode="clip") == tags
        answers, size = [bytes(self.label.width)] * len(tags), self._entry_bytes
        try:
            for row, place in enumerate(places.tolist()):
                if is_there[row]:
                    entry = os.pread(self._descriptor, size, self._first + place * size)
                    answers[row] = entries.unseal(_secret_at(secret_bytes, row), entry)
        except (InvalidTag, OSError):
            raise DamagedError from None
        joined = np.frombuffer(b"".join(answers), np.uint8)
        return is_there, joined.reshape(len(tags), self.label.width)
