"""The folder in which a party keeps its files from one start to the next."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from vfl.errors import InputError
from vfl.storage import locked, make_folder
from vfl.terms.lookups import serving_folder


@contextmanager
def claim_folder(name: str, model: Path, out: Path | None) -> Iterator[Path]:
    folder = serving_folder(name, model, out)
    with ExitStack() as lock:
        try:
            make_folder(folder)
            lock.enter_context(locked(folder / ".lock"))
        except BlockingIOError:
            raise InputError(
                f"{folder} is in use by another vfl serve. Stop that, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. Name a lasting folder with --out."
            ) from None
        for partial in folder.glob(".*.partial"):
            partial.unlink(missing_ok=True)
        yield folder.absolute()
