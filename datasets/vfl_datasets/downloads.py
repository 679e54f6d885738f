"""Finds a data set's file: in VFL_DATA_DIR, then in the cache, and otherwise at its home."""

import gzip
import hashlib
import os
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from vfl_datasets.errors import DataError


class Remote(NamedTuple):
    path: str
    url: str
    # Of the content when unpacked and stripped of white space at its ends, since copies of one
    # data set are packed differently.
    sha256: str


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
    if _can_write_in(cached.parent):
        return _download(remote, cached)
    with tempfile.TemporaryDirectory() as scratch:
        return _download(remote, Path(scratch, cached.name))


def _verified(remote: Remote, data: bytes) -> bytes | None:
    with suppress(OSError, EOFError, zlib.error):
        content = gzip.decompress(data) if remote.path.endswith(".gz") else data
        if hashlib.sha256(content.strip()).hexdigest() == remote.sha256:
            return content
    return None


def _can_write_in(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def _download(remote: Remote, target: Path) -> bytes:
    # Imported here, since it is slow to import and most runs download nothing.
    import pooch

    cure = f"Put the file at {remote.path} in a folder, and name that folder in VFL_DATA_DIR."
    # pooch would check the packed bytes, which have no one checksum.
    store = pooch.create(
        target.parent, base_url="", registry={target.name: None}, urls={target.name: remote.url}
    )
    try:
        # Without a checksum, pooch would keep a damaged copy.
        target.unlink(missing_ok=True)
        store.fetch(target.name, downloader=pooch.HTTPDownloader(timeout=30))
        content = _verified(remote, target.read_bytes())
    except OSError as error:
        raise DataError(f"Cannot download {remote.url}: {error}. {cure}") from None
    if content is None:
        target.unlink(missing_ok=True)
        raise DataError(f"{remote.url} is not the file that was expected. {cure}")
    return content
