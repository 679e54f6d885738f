"""Sizes past which a file is refused before it can use up time or memory."""

import gzip
from pathlib import Path

from vfl_datasets.errors import DataError

MAX_COLUMNS = 20_000
MAX_LINE = 4 << 20
MAX_UNPACKED = 2 << 30
# Past this size, a file may unpack to no more than MAX_RATIO times its own.
ANY_RATIO_UP_TO = 256 << 20
MAX_RATIO = 200
# Past this many cells from A1 to its last one, a sheet must have one in MAX_SPREAD filled.
ANY_SPREAD_UP_TO = 5_000_000
MAX_SPREAD = 20


def require_width(source: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{source} has over {MAX_COLUMNS} columns. Export fewer of them.")


def require_short_lines(source: str, data: bytes) -> None:
    start = 0
    while (end := start + MAX_LINE + 1) <= len(data):
        line_end = max(data.rfind(b"\n", start, end), data.rfind(b"\r", start, end))
        if line_end < 0:
            require_width(source, max(data.count(mark, start, end) for mark in b",;\t|"))
            raise DataError(
                f"{source} has a line of over {MAX_LINE >> 20} MiB, which is the limit. Export it "
                "with a line for each row."
            )
        start = line_end + 1


def require_unpacked_size(source: str, size: int, packed: int) -> None:
    if size > MAX_UNPACKED:
        limit = f"{MAX_UNPACKED >> 30} GiB"
    elif size > max(ANY_RATIO_UP_TO, MAX_RATIO * packed):
        limit = f"{ANY_RATIO_UP_TO >> 20} MiB and {MAX_RATIO} times its own size"
    else:
        return
    raise DataError(
        f"{source} unpacks to over {limit}, which is the limit. Export it as Parquet or plain CSV."
    )


def gunzip(path: Path) -> bytes:
    """A large file is measured first, without being held."""
    # Arrow's gzip stream refuses a file that is padded with zeros, which gzip itself allows.
    with gzip.open(path) as file:
        size = len(data := file.read(ANY_RATIO_UP_TO))
        if size < ANY_RATIO_UP_TO:
            return data
        del data
        while chunk := file.read(1 << 22):
            size += len(chunk)
            require_unpacked_size(str(path), size, path.stat().st_size)
        file.seek(0)
        return file.read(size)
