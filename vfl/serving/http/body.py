"""A request's body as JSON, within its limits."""

import json
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from vfl.report.scores import MOST_REASONS
from vfl_datasets.errors import quote

MOST_BYTES = 16 << 20
MOST_ROWS = 10_000
# In a key, or in a cell that the model reads. Normalising a text can take quadratic time.
MOST_LETTERS, MOST_OUTSIDE_ASCII = 1000, 250
# These bound the memory for a body that is mostly structure.
MOST_DEPTH = 64
MOST_CONTAINERS = 500_000
# The values in one row, and the different keys in all.
MOST_FIELDS = 100_000
MOST_LETTERS_IN_KEYS = 1_000_000
_TOO_LONG = (
    f"has over {MOST_LETTERS:,} characters, or {MOST_OUTSIDE_ASCII} outside ASCII. Shorten it."
)
_JSON_TYPE = re.compile(r"\s*application/([\w.-]+\+)?json\s*(;.*)?", re.IGNORECASE)
_GZIP = b"\x1f\x8b"
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NO_SIGNS = bytes(set(range(256)) - set(b"[]{},"))
_SIGNS = re.compile(rb",+|.")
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


def is_too_long(text: str) -> bool:
    return len(text) > MOST_OUTSIDE_ASCII and (
        len(text) > MOST_LETTERS
        or len(text) - len(text.encode("ascii", "ignore")) > MOST_OUTSIDE_ASCII
    )


def too_long(row: int, field: str) -> RequestError:
    return field_error(row, field, f"the text {_TOO_LONG}")


def _too_large() -> RequestError:
    return RequestError(
        f"A request may have {MOST_ROWS:,} rows and {MOST_BYTES >> 20} MiB. Split it.", status=413
    )


def _too_intricate() -> RequestError:
    return RequestError(
        f"A request may have {MOST_FIELDS:,} values in a row, as many different keys of "
        f"{MOST_LETTERS_IN_KEYS:,} characters in all, and {MOST_CONTAINERS:,} lists and objects. "
        "Leave out what the model does not read.",
        status=413,
    )


def _compressed() -> RequestError:
    return RequestError("The body is compressed. Send it as it is.", status=415)


class _Outline:
    """Follows the structure of a body as its chunks arrive, and raises once it is past a limit."""

    def __init__(self) -> None:
        self.rows, self._depth, self._brackets, self._values = 0, 0, 0, 0
        self._in_text, self._rest = 0, b""

    def feed(self, chunk: bytes) -> None:
        plain = _ESCAPE.sub(b"", self._rest + chunk)
        self._rest = b"\\" if plain.endswith(b"\\") else b""
        pieces = plain.split(b'"')
        signs = b"".join(pieces[self._in_text :: 2]).translate(None, _NO_SIGNS)
        self._in_text = (self._in_text + len(pieces) - 1) % 2
        for sign in _SIGNS.findall(signs):
            self._follow(sign)

    def _follow(self, sign: bytes) -> None:
        if sign.startswith(b","):
            self._values += len(sign)
        else:
            if self._depth == _ROW_DEPTH and sign == b"{":
                self.rows, self._values = self.rows + 1, 0
            self._depth += 1 if sign in b"[{" else -1
            self._brackets += 1
        if self.rows > MOST_ROWS:
            raise _too_large()
        if self._depth > MOST_DEPTH:
            raise RequestError(f"The body is nested too deeply, past {MOST_DEPTH} levels. {_FORM}")
        if self._values > MOST_FIELDS or self._brackets > 2 * MOST_CONTAINERS:
            raise _too_intricate()


async def receive(chunks: AsyncIterator[bytes], headers: Mapping[str, str]) -> tuple[bytes, int]:
    """The body, and as many usual rows as it is worth. It stops as soon as a limit is passed."""
    # A browser lets any page send the types of a form.
    if not _JSON_TYPE.fullmatch(headers.get("content-type", "application/json")):
        raise RequestError("Send JSON, with `Content-Type: application/json`.", status=415)
    if headers.get("content-encoding", "").lower() not in ("", "identity"):
        raise _compressed()
    if int(headers.get("content-length", 0)) > MOST_BYTES:
        raise _too_large()
    body, outline = bytearray(), _Outline()
    async for chunk in chunks:
        body += chunk
        if body.startswith(_GZIP):
            raise _compressed()
        if len(body) > MOST_BYTES:
            raise _too_large()
        outline.feed(chunk)
    return bytes(body), max(outline.rows, len(body) // _USUAL_ROW_BYTES)


class _Repeated(NamedTuple):
    """In place of an object that has this key twice."""

    key: str


def _as_object(keys: set[str], pairs: list[tuple[str, Any]]) -> dict[str, Any] | _Repeated:
    """It adds its own to `keys`."""
    keys.update(found := dict(pairs))
    if len(keys) > MOST_FIELDS:
        raise _too_intricate()
    if len(found) == len(pairs):
        return found
    return _Repeated(Counter(key for key, _ in pairs).most_common(1)[0][0])


def _require_short(keys: set[str], content: Any) -> None:
    if key := min(filter(is_too_long, keys), default=None):
        rows = content.get("rows") if isinstance(content, dict) else None
        rows = rows if isinstance(rows, list) else []
        found = (("rows", at) for at, row in enumerate(rows) if type(row) is dict and key in row)
        raise RequestError(f"The key {quote(key)} {_TOO_LONG}", *next(found, ()))
    if sum(map(len, keys)) > MOST_LETTERS_IN_KEYS:
        raise _too_intricate()


def parse(body: bytes) -> tuple[list[dict[str, Any]], int]:
    """The rows, and how many reasons are wanted."""
    keys: set[str] = set()
    try:
        content = json.loads(
            body.removeprefix(BOM_UTF8).decode(), object_pairs_hook=partial(_as_object, keys)
        )
    except json.JSONDecodeError as error:
        raise RequestError(f"The body is not JSON: {error}. {_FORM}") from None
    except UnicodeError:
        raise RequestError("The body is not in UTF-8. Send it in that encoding.") from None
    except ValueError:
        raise RequestError("The body has too long a number. Send it as text.") from None
    _require_short(keys, content)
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
