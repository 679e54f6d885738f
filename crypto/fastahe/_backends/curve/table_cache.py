"""Baby-step tables on disk. One process builds a table, and all of them map it."""

from contextlib import suppress
from pathlib import Path

from fastahe._core import settings
from fastahe._errors import FormatError
from fastahe._native import Table


def path(bits: int) -> Path:
    return settings.cache_folder() / f"secp256k1-v1-{bits}.table"


def is_stored(bits: int) -> bool:
    with suppress(OSError):
        return path(bits).is_file()
    return False


def open_stored(bits: int) -> Table | None:
    """None if the table is missing or damaged."""
    with suppress(OSError, FormatError):
        table = Table.open(path(bits))
        if table.bits == bits:
            return table
    return None


def obtain(bits: int) -> Table:
    """Maps the table, after building it if need be. A cache that cannot be written costs time."""
    table = open_stored(bits)
    if table is not None:
        return table
    from filelock import FileLock

    partial = path(bits).with_suffix(".partial")
    with suppress(OSError):
        partial.parent.mkdir(parents=True, exist_ok=True)
        # A timeout is an OSError too, so a stuck process delays the others and no more.
        with FileLock(partial.with_suffix(".lock"), timeout=30 + 2**bits / 1e7):
            table = open_stored(bits)
            if table is None:
                table = Table.build(settings.runtime(), bits)
                try:
                    table.write(partial)
                    partial.replace(path(bits))
                finally:
                    partial.unlink(missing_ok=True)
                table = open_stored(bits) or table
    return table or Table.build(settings.runtime(), bits)
