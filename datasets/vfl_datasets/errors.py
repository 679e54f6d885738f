"""The error for data that cannot be used."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa


class DataError(ValueError):
    """Names the file, the place in it, and the cure."""

    # Counted from 0, if one row is at fault.
    row: int | None = None


def quote(cell: object) -> str:
    """A cell for a message, kept short."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:39] + "…")


@contextmanager
def explaining(path: Path) -> Iterator[None]:
    """Turns what reading this file raises into a DataError."""
    try:
        yield
    except FileNotFoundError:
        hint = "Paths are relative to the job file."
        if not str(path).isprintable():
            hint = "Its name holds a no-break space or an invisible character. Type it again."
        raise DataError(f"{path} does not exist. {hint}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        raise DataError(f"{path} is cut short or damaged. Export or copy it again.") from None
    except OSError as error:
        reason = error.strerror or "it is damaged"
        raise DataError(f"Cannot read {path}: {reason}. Check the file and its rights.") from None
