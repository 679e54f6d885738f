"""Errors and warnings. Their messages show no plaintext and no secret."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """The base of every error that fastahe raises."""


class RangeError(Error, OverflowError):
    """A value is past its bound or past `max_bits`. It is also an `OverflowError`."""


class TooLargeError(RangeError, ValueError):
    """python-paillier raises ValueError for what its key cannot hold."""


class FormatError(Error, ValueError):
    """Bytes are cut short, damaged or of another kind. It is also a `ValueError`."""


class KeyMismatchError(Error, ValueError):
    """A ciphertext belongs to another key. It is also a `ValueError`."""


class UsageError(Error, ValueError):
    """An argument, a setting or an operation makes no sense. It is also a `ValueError`."""


class InsecureWarning(UserWarning):
    """A key protects little or nothing."""


class PrecisionWarning(UserWarning):
    """Rounding has taken much of a few tiny entries of a plain factor."""


def secret_mismatch() -> FormatError:
    return FormatError("The secret key does not fit its public half. Restore it from a copy.")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of the known words, or else all of them."""
    choices = list(known)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    more = ", …" if len(choices) > 20 else ""
    return f"Choose from: {', '.join(choices[:20])}{more}."
