"""Finds a data set's file: in VFL_DATA_DIR, then in the cache, and otherwise at its home."""

import gzip
import hashlib
import os
import tempfile
import urllib.request
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from vfl_datasets.errors import DataError


class Remote(NamedTuple):
    path: str
    url: str
    # Of the content when unpacked and stripped of white space at its ends.
    sha256: str


def _verified(remote: Remote, data: bytes) -> bytes | None:
    with suppress(OSError, EOFError, zlib.error):
        content = gzip.decompress(data) if remote.path.endswith(".gz") else data
        if hashlib.sha256(content.strip()).hexdigest() == remote.sha256:
            return content
    return None


def fetch(remote: Remote) -> bytes:
    """The unpacked content."""
    folder = os.environ.get("VFL_DATA_DIR")
    if folder and (own := Path(folder, remote.path)).is_file():
        content = _verified(remote, own.read_bytes())
        if content is None:
            raise DataError(f"{own} is not the published file. Get it again from {remote.url}")
        return content
    cached = Path(platformdirs.user_cache_dir("vfl"), remote.path)
    with suppress(OSError):
        if content := _verified(remote, cached.read_bytes()):
            return content
    cure = f"Put the file at {remote.path} in a folder, and name that folder in VFL_DATA_DIR."
    try:
        with urllib.request.urlopen(remote.url, timeout=30) as response:
            data = response.read(1 << 26)
    except OSError as error:
        raise DataError(f"Cannot download {remote.url}: {error}. {cure}") from None
    content = _verified(remote, data)
    if content is None:
        raise DataError(f"{remote.url} is not the file that was expected. {cure}")
    with suppress(OSError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cached.parent, delete=False) as file:
            file.write(data)
        Path(file.name).replace(cached)
    return content
