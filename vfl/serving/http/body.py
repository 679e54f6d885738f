"""A request's body as JSON, within its limits."""

import json
import re
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from vfl.report.scores import MOST_REASONS
from vfl_datasets.errors import quote

MOST_BYTES = 16 << 20
MOST_ROWS = 10_000
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NO_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_ROW_DEPTH = 2
_USUAL_ROW_BYTES = 2000
_FORM = 'Send {"rows": [{…}, …]}, with an object of fields for each applicant.'


class RequestError(Exception):
    def __init__(self, message: str, *place: str | int, status: int = 422) -> None:
        """`place` leads from the body to the fault, like "rows", 2, "income"."""
        super().__init__(message)
        self.place, self.status = place, status


def field_error(row: int, field: str, problem: str) -> RequestError:
    return RequestError(f"The request, row {row}, column {field!r}: {problem}", "rows", row, field)


def _too_large() -> RequestError:
    return RequestError(
        f"A request may have {MOST_ROWS:,} rows and {MOST_BYTES >> 20} MiB. Split it.", status=413
    )


class _Rows:
    """Counts the rows that have begun in a body, as its chunks arrive."""

    def __init__(self) -> None:
        self.count, self._depth, self._in_text, self._rest = 0, 0, 0, b""

    def feed(self, chunk: bytes) -> None:
        plain = _ESCAPE.sub(b"", self._rest + chunk)
        self._rest = b"\\" if plain.endswith(b"\\") else b""
        pieces = plain.split(b'"')
        for sign in b"".join(pieces[self._in_text :: 2]).translate(None, _NO_BRACKETS):
            self.count += self._depth == _ROW_DEPTH and sign == ord("{")
            self._depth += 1 if sign in b"[{" else -1
        self._in_text = (self._in_text + len(pieces) - 1) % 2


async def receive(chunks: AsyncIterator[bytes], announced: str | None) -> tuple[bytes, int]:
    """The body, and as many usual rows as it is worth. It stops as soon as a limit is passed."""
    if announced is not None and int(announced) > MOST_BYTES:
        raise _too_large()
    body, rows = bytearray(), _Rows()
    async for chunk in chunks:
        body += chunk
        rows.feed(chunk)
        if len(body) > MOST_BYTES or rows.count > MOST_ROWS:
            raise _too_large()
    return bytes(body), max(rows.count, len(body) // _USUAL_ROW_BYTES)


class _Repeated(NamedTuple):
    """In place of an object that has this key twice."""

    key: str


def _as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any] | _Repeated:
    if len(found := dict(pairs)) == len(pairs):
        return found
    return _Repeated(Counter(key for key, _ in pairs).most_common(1)[0][0])


_DECODER = json.JSONDecoder(object_pairs_hook=_as_object)


def parse(body: bytes) -> tuple[list[dict[str, Any]], int]:
    """The rows, and how many reasons are wanted."""
    try:
        content = _DECODER.decode(body.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise RequestError(f"The body is not JSON: {error}. {_FORM}") from None
    except UnicodeError:
        raise RequestError("The body is not in UTF-8. Send it in that encoding.") from None
    except (ValueError, RecursionError):
        raise RequestError("The body has too long a number, or is nested too deeply.") from None
    if isinstance(content, _Repeated):
        raise RequestError(f"The key {quote(content.key)} is repeated. Keep one.", content.key)
    if not isinstance(content, dict) or not isinstance(rows := content.get("rows"), list):
        raise RequestError(f"The body has no list of rows. {_FORM}", "rows")
    for key in content.keys() - {"rows", "reasons"}:
        raise RequestError(f"The key {quote(key)} is unknown. Use `rows` and `reasons`.", key)
    if len(rows) > MOST_ROWS:
        raise _too_large()
    for at, row in enumerate(rows):
        if isinstance(row, _Repeated):
            raise field_error(at, row.key, "the key is repeated. Keep one.")
        if not isinstance(row, dict):
            raise RequestError(f"The request, row {at} is no object. {_FORM}", "rows", at)
    reasons = content.get("reasons", 0)
    if isinstance(reasons, bool) or reasons not in range(MOST_REASONS + 1):
        raise RequestError(f"`reasons` must be a number from 0 to {MOST_REASONS}.", "reasons")
    return rows, int(reasons)
