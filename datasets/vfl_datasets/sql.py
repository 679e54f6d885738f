"""What the readers of all databases share. Each wraps the user's query in one of its own."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from vfl_datasets.errors import DataError
from vfl_datasets.limits import require_width
from vfl_datasets.table import require_distinct

_COMMENT = r"--[^\r\n]*|/\*.*?(?:\*/|\Z)"
# In these, a semicolon ends nothing.
_QUOTED = (
    r"""\b[eE]'(?:[^'\\]|\\.|'')*(?:'|\\?\Z)|'[^']*'?|"[^"]*"?|`[^`]*`?"""
    r"|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"
)
_TOKEN = re.compile(rf"(?P<comment>{_COMMENT})|{_QUOTED}|\w[\w$]*|\S", re.DOTALL)
_ECHO = re.compile(r"[Qq]uery(?: was)?: (?=(?:COPY|SELECT|WITH) )|\.? SQLSTATE: ")


class Unreachable(DataError):
    """The server is at fault, or the way to it. Another try may work."""


class Column(Protocol):
    """Makes cells as a driver gives them into those that Parquet would have."""

    def see(self, cells: pa.Array) -> None:
        """Gets every batch before any is converted, since the last row may decide the type."""

    def convert(self, cells: pa.Array) -> pa.Array: ...


class Fixed(NamedTuple):
    """A column whose type does not depend on its cells."""

    change: Callable[[pa.Array], pa.Array] = lambda cells: cells

    def see(self, cells: pa.Array) -> None:
        pass

    def convert(self, cells: pa.Array) -> pa.Array:
        return self.change(cells)


class Result(NamedTuple):
    columns: dict[str, Column]
    batches: Iterator[pa.RecordBatch]


def statement(source: str, query: str) -> str:
    """Without the semicolons and comments at its end, so that it can stand in brackets."""
    tokens = [token for token in _TOKEN.finditer(query) if not token["comment"]]
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    first = next((token[0].lower() for token in tokens if token[0] != "("), "")
    if first not in ("select", "with", "values", "table"):
        raise DataError(f"{source} is no SELECT. Write it like SELECT * FROM customers.")
    if any(token[0] == ";" for token in tokens):
        raise DataError(f"{source} has several statements. Keep one SELECT, and use WITH in it.")
    return query[: tokens[-1].end()]


def require_names(source: str, names: Sequence[str]) -> None:
    if not names:
        raise DataError(f"{source} gives no columns. Name them after SELECT.")
    require_width(source, len(names))
    require_distinct(source, names, cure="Give each its own name with AS, or leave one out.")


def cause_of(error: Exception) -> str:
    """A driver's message on one line, without its codes and its echo of the SQL."""
    text = _ECHO.split(str(error))[0]
    text = re.sub(r"(?m)^LINE \d+: .*\n *\^|^[A-Z_]+: |\[(libpq|SQLite)\] ", "", text)
    text = re.sub(r"^(Failed to [\w ]+: |could not begin COPY: |Execution error \S+ )+", "", text)
    # It may be the bracket that the query was put in.
    text = text.replace('near ")"', 'near ")" or the end of the query')
    return " ".join(text.replace("ERROR: ", "").split()).rstrip(".")


@contextmanager
def failing_as(
    failure: Callable[[str], DataError], of_the_driver: type[Exception]
) -> Iterator[None]:
    """`failure` gets the cause. Within the stream of batches, Arrow raises for the driver."""
    try:
        yield
    except MemoryError:
        raise
    except (of_the_driver, OSError, pa.ArrowException) as error:
        raise failure(cause_of(error)) from None


def batches(cursor: Any, failing: AbstractContextManager[None]) -> Iterator[pa.RecordBatch]:
    with failing:
        yield from cursor.fetch_record_batch()
