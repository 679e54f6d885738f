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
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from vfl.arrays import Bits
from vfl.data import shards
from vfl.role.answers import Answers
from vfl.storage import atomic

# 32 bytes: a hash or a key.
Hex = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
# By host, its X25519 key. Empty where no scores are masked.
MaskKeys = dict[str, Hex]

SUFFIX = ".table"
_TAG_BYTES, _KEY_BYTES = 16, 32
# A tag, and then a key of AES-256.
SECRET_BYTES = _TAG_BYTES + _KEY_BYTES
# What sealing adds to an answer.
_OVERHEAD = 16
# Every key seals one answer, once: ids do not repeat in a table, and each table has new secrets.
_NONCE = bytes(12)
_TAG = np.dtype(f"S{_TAG_BYTES}")
_SECRET = np.dtype([("tag", _TAG), ("key", f"V{SECRET_BYTES - _TAG_BYTES}")])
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


def _seal(secret: bytes, answer: bytes) -> bytes:
    return AESGCM(secret[_TAG_BYTES:]).encrypt(_NONCE, answer, None)


def _unseal(secret: bytes, entry: bytes) -> bytes:
    """Raises InvalidTag unless the entry is whole, and was sealed with this secret."""
    return AESGCM(secret[_TAG_BYTES:]).decrypt(_NONCE, entry, None)


def _pieces(header: Header, secret_bytes: bytes, answers: Answers) -> Iterator[bytes]:
    tags = np.frombuffer(secret_bytes, _SECRET)["tag"]
    # In the order of the ids, an entry's place would tell the guest about ids that it never asked.
    order = np.argsort(tags)
    yield header.model_dump_json().encode() + b"\n"
    yield tags[order].tobytes()
    for run in shards.cut(len(order)):
        yield b"".join(
            _seal(_secret_at(secret_bytes, row), answers[row].tobytes())
            for row in order[run].tolist()
        )


def _secret_at(secret_bytes: bytes, row: int) -> bytes:
    return secret_bytes[row * SECRET_BYTES : (row + 1) * SECRET_BYTES]


def write_table(folder: Path, header: Header, secret_bytes: bytes, answers: Answers) -> str:
    """Takes each row's secret and answer, and returns the table's hash."""
    digest, nameless = hashlib.sha256(), path_of(folder, secrets.token_hex(8))
    with atomic(nameless) as file:
        for piece in _pieces(header, secret_bytes, answers):
            digest.update(piece)
            file.write(piece)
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
                self.header = Header.model_validate_json(file.readline(_LONGEST_HEADER))
            except ValidationError:
                raise DamagedError from None
            rows, self._entry_bytes = self.header.rows, self.header.width + _OVERHEAD
            self._first = file.tell() + rows * _TAG_BYTES
            if os.fstat(file.fileno()).st_size != self._first + rows * self._entry_bytes:
                raise DamagedError
            self._tags = np.frombuffer(file.read(rows * _TAG_BYTES), _TAG)
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def open(self, secret_bytes: bytes) -> tuple[Bits, Answers]:
        """Which of the secrets have an entry, and an answer for each. That of the others is 0."""
        tags = np.frombuffer(secret_bytes, _SECRET)["tag"]
        places = self._tags.searchsorted(tags)
        is_there = self._tags.take(places, mode="clip") == tags
        answers, size = [bytes(self.header.width)] * len(tags), self._entry_bytes
        try:
            for row, place in enumerate(places.tolist()):
                if is_there[row]:
                    entry = os.pread(self._descriptor, size, self._first + place * size)
                    answers[row] = _unseal(_secret_at(secret_bytes, row), entry)
        except (InvalidTag, OSError):
            raise DamagedError from None
        joined = np.frombuffer(b"".join(answers), np.uint8)
        return is_there, joined.reshape(len(tags), self.header.width)
