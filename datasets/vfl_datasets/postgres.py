"""A query's rows from PostgreSQL, in the types that the same table has in Parquet."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from urllib.parse import quote, urlencode

import adbc_driver_postgresql.dbapi as adbc  # type: ignore[import-untyped]
import pyarrow as pa
import pyarrow.compute as pc

from vfl_datasets.errors import DataError
from vfl_datasets.sql import (
    Column,
    Fixed,
    Result,
    Unreachable,
    batches,
    cause_of,
    failing_as,
    require_names,
    statement,
)

# The URL may change these. A query may take any time, but a server that is gone is noticed.
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "fallback_application_name": "vfl",
}
# The types that the driver gives as Parquet has them.
_SAFE = {"bool", "int2", "int4", "int8", "float4", "float8", "time", "bytea"}
_MOST_DIGITS = 76
# The driver turns infinity into some other day. Exports write these for "never".
_FINITE = (
    "CASE {0} WHEN 'infinity' THEN '9999-12-31 00:00Z' WHEN '-infinity' THEN '0001-01-01 00:00Z' "
    "ELSE {0} END"
)
_LOST = re.compile(
    r"closed the connection|terminating connection|no connection|connection (to server|not open)"
    r"|could not (receive|send) data|SSL (SYSCALL|connection|error)|lost synchronization"
)


class _Numeric:
    """The driver gives text, and without a declared scale each number has its own."""

    def __init__(self) -> None:
        self._whole, self._scale, self._is_infinite = 1, 0, False

    def see(self, cells: pa.Array) -> None:
        texts = self._texts(cells)
        lengths, points = pc.binary_length(texts), pc.find_substring(texts, ".")
        is_whole = pc.less(points, 0)
        wholes = pc.if_else(is_whole, lengths, points)
        scales = pc.subtract(pc.subtract(lengths, wholes), 1)
        self._whole = max(self._whole, pc.max(wholes).as_py() or 0)
        self._scale = max(self._scale, pc.max(scales).as_py() or 0)
        self._is_infinite |= bool(pc.ends_with(texts, "inf").true_count)

    def convert(self, cells: pa.Array) -> pa.Array:
        digits, texts = self._whole + self._scale, self._texts(cells)
        if self._is_infinite or digits > _MOST_DIGITS:
            return texts.cast(pa.float64())
        return texts.cast((pa.decimal128 if digits <= 38 else pa.decimal256)(digits, self._scale))

    @staticmethod
    def _texts(cells: pa.Array) -> pa.Array:
        texts = getattr(cells, "storage", cells)
        return pc.if_else(pc.equal(texts, "nan"), None, texts)


def _plain(kind: pa.DataType) -> pa.DataType:
    """Without the driver's own types within."""
    if pa.types.is_list(kind):
        return pa.list_(_plain(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct({each.name: _plain(each.type) for each in kind} or {"record": pa.null()})
    return pa.duration("us") if pa.types.is_interval(kind) else getattr(kind, "storage_type", kind)


def _plan(name: str, kind: pa.DataType) -> tuple[str, Column]:
    """The expression that the server is asked for, and what is then made of it.

    `name` is the server's for the type, and `kind` what the driver would make of it.
    """
    if name in _SAFE:
        return "{0}", Fixed()
    if name in ("numeric", "money"):
        # Money comes as a count of units that depend on the server's locale.
        return "{0}::numeric", _Numeric()
    if name in ("date", "timestamp", "timestamptz"):
        return _FINITE, Fixed()
    if name == "interval":
        micros = "(extract(epoch FROM {0}) * 1000000)::int8"
        return micros, Fixed(lambda cells: cells.cast(pa.duration("us")))
    if name == "timetz":
        return "({0} AT TIME ZONE 'UTC')::time", Fixed()
    if name == "oid":
        return "{0}::int8", Fixed()
    if pa.types.is_nested(kind):
        # Their type is enough to refuse them, as in a file.
        return "NULL", Fixed(lambda cells: pa.nulls(len(cells), _plain(kind)))
    # Of a type that it does not know, the driver would give bare bytes.
    return "{0}::text", Fixed()


def _names_of_types(cursor: adbc.Cursor, inner: str, places: list[str]) -> list[str]:
    """The driver does not tell them, and gives money as an integer. No row is read for this."""
    # COALESCE with a bare NULL takes a domain back to its base.
    types = ", ".join(f"pg_typeof(COALESCE({each}, NULL))::oid" for each in places)
    cursor.execute(
        f"SELECT typname FROM (SELECT 1) AS one LEFT JOIN (SELECT * FROM {inner} LIMIT 0) AS "
        f"no_rows({', '.join(places)}) ON true, unnest(ARRAY[{types}]) WITH ORDINALITY AS "
        "types(id, place), pg_catalog.pg_type WHERE pg_type.oid = types.id ORDER BY place"
    )
    names: list[str] = cursor.fetch_arrow_table()[0].to_pylist()
    return names


def _connect(source: str, hosts: str, settings: Mapping[str, str]) -> adbc.Connection:
    parameters = urlencode({**_DEFAULTS, **settings, "client_encoding": "UTF8"}, quote_via=quote)
    try:
        return adbc.connect(f"postgresql://{hosts}?{parameters}", autocommit=True)
    except adbc.Error as error:
        # Some of libpq's messages quote the whole URL.
        cause = cause_of(error).replace(parameters, "…")
    if re.search(r"FATAL|password|invalid .*(option|parameter|value|URI)", cause):
        raise DataError(f"{source} cannot log in: {cause}. Check the URL under `database`.")
    raise Unreachable(
        f"{source} cannot reach its server: {cause}. Check that it runs, and the host and the port "
        "under `database`."
    )


@contextmanager
def run(source: str, hosts: str, settings: Mapping[str, str], query: str) -> Iterator[Result]:
    """`settings` have libpq's keywords. The server sees to it that nothing is changed."""
    inner = f"(\n{statement(source, query)}\n) AS given"
    failing = partial(failing_as, partial(_failure, source), adbc.Error)
    with closing(_connect(source, hosts, settings)) as connection, connection.cursor() as cursor:
        with failing():
            cursor.adbc_statement.set_sql_query("BEGIN READ ONLY")
            cursor.adbc_statement.execute_update()
            schema = cursor.adbc_execute_schema(f"SELECT * FROM {inner}")
            require_names(source, schema.names)
            places = [f"c{at}" for at in range(len(schema))]
            types = _names_of_types(cursor, inner, places)
            forms, columns = zip(*map(_plan, types, schema.types), strict=True)
            wanted = ", ".join(map(str.format, forms, places))
            cursor.execute(f"SELECT {wanted} FROM {inner}({', '.join(places)})")
        yield Result(dict(zip(schema.names, columns, strict=True)), batches(cursor, failing()))


def _failure(source: str, cause: str) -> DataError:
    if _LOST.search(cause):
        return Unreachable(
            f"{source} has lost its connection before the last row: {cause}. Try again."
        )
    return DataError(f"{source} has failed: {cause}. Mend the query.")
