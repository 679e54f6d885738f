"""Tar archives, which is how files go to and from Docker."""

import io
import tarfile
from collections.abc import Iterable, Iterator


def pack(files: dict[str, bytes], mode: int, owner: int = 0) -> bytes:
    """The same files always give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in sorted(files.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.uid = len(content), mode, owner
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def unpack(chunks: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
        for entry in archive:
            if entry.isfile() and (file := archive.extractfile(entry)):
                yield entry.name, file.read()
