"""Errors. A party shows its own message in full, and tells its peers only the public part."""

import difflib
from collections.abc import Iterable
from typing import ClassVar


class Error(Exception):
    """The base of every error that vfl raises."""

    exit_status: ClassVar[int] = 1
    _generic: ClassVar[str] = "it failed, and its own log has the cause."

    def __init__(self, message: str, *, public: bool | str = False) -> None:
        """`public` says that peers may hear the message, or is what they hear in its place."""
        super().__init__(message)
        self._public = message if public is True else public or self._generic


class InputError(Error, ValueError):
    """The job or the data is wrong, or a party refuses the run. It is also a `ValueError`."""

    exit_status = 2
    _generic = "its job or data is wrong, and its own log has the place."


class RefusalError(InputError):
    """A party will not do what is asked of it, and its peers hear why."""

    def __init__(self, message: str, *, public: bool | str = True) -> None:
        super().__init__(message, public=public)


class RunError(Error, RuntimeError):
    """The run failed, as when a peer has died. It is also a `RuntimeError`."""


class PeerError(RunError):
    """The run failed because of another party."""

    def __init__(self, message: str) -> None:
        super().__init__(message, public=True)


def public_part(error: Error) -> str:
    """All that a party's peers hear of its error."""
    return error._public


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of the known words, or else all of them."""
    nearest = difflib.get_close_matches(word, choices := list(known), n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {listing(choices, 20)}."


def listing(names: list[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown}, and {len(names) - most} more"


def how_to_install(extra: str) -> str:
    """The name vfl on PyPI is another's, so the advice names a checkout or a file."""
    return (
        f"Run pip install '.[{extra}]' in a checkout of vfl, "
        f"or install its wheel with [{extra}] after the file's name."
    )


def as_error(cause: BaseException) -> Error:
    """What to tell the user about any exception."""
    import fastahe
    from vfl_datasets.errors import DataError

    if isinstance(cause, Error):
        return cause
    if isinstance(cause, DataError | fastahe.UsageError):
        return InputError(str(cause))
    if isinstance(cause, fastahe.Error):
        return RunError(str(cause), public=True)
    if isinstance(cause, KeyboardInterrupt):
        return RunError("It was interrupted.", public=True)
    if isinstance(cause, MemoryError):
        return RunError("It ran out of memory. Give it more, or use fewer rows.", public=True)
    if isinstance(cause, OSError):
        place = f" ({cause.filename})" if cause.filename else ""
        return RunError(
            f"{cause.strerror or cause}{place}. Check the folder's rights and free space."
        )
    return RunError(f"Internal error, {type(cause).__name__}: {cause}. VFL_DEBUG=1 shows where.")
