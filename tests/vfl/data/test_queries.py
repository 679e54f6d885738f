"""A query's rows against the same table in Parquet, and all that can go wrong on the way."""

import math
import socket
import sqlite3
import stat
import threading
import uuid
from contextlib import closing, suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests import databases
from tests.databases import PASSWORD, SECRET, VARIABLE, on_postgres
from tests.ports import free_port
from vfl import Error, InputError, RunError
from vfl.data.queries import save_query
from vfl.engine.local import LocalEngine
from vfl.errors import public_part
from vfl.events import Log
from vfl.job.schema import Query
from vfl.role.context import Site
from vfl.run.loading import load_job
from vfl.run.reading import read_for_training
from vfl_datasets.errors import DataError

postgres = databases.postgres


@pytest.fixture
def saved(folder):
    def save(database, query):
        save_query(Query(database=database, query=query), path := folder() / "rows")
        return path

    return save


@pytest.fixture
def refusal(folder):
    """Its message. Nothing is left on the disk, and no peer hears the cause."""

    def refuse(database, query, kind=InputError):
        with pytest.raises(Error) as raised:
            save_query(Query(database=database, query=query), (place := folder()) / "rows")
        assert isinstance(raised.value, kind), raised.value
        assert list(place.iterdir()) == []
        assert public_part(raised.value) == public_part(kind(""))
        assert SECRET not in str(raised.value)
        return str(raised.value)

    return refuse


@pytest.fixture
def sqlite(tmp_path):
    """Stores a column `x` without a declared type, and gives the URL."""

    def store(cells=(1,)):
        with closing(sqlite3.connect(tmp_path / "a b#%41?.db")) as connection, connection:
            connection.execute("CREATE TABLE t (x)")
            connection.executemany("INSERT INTO t VALUES (?)", ([each] for each in cells))
        return f"sqlite:///{tmp_path}/a b#%41?.db"

    return store


def cells_of(path):
    return pyarrow.parquet.read_table(path)[0].to_pylist()


def as_read(path, **keys):
    """All that training takes from the file, or else what is wrong with it."""
    host = {"role": "host", "data": path, **keys}
    job = load_job({"parties": {"bank": {"role": "guest"}, "telco": host}})
    try:
        rows = read_for_training(Site(job, "telco", LocalEngine(), Log(lambda _: None))).data
    except DataError as error:
        return str(error).replace(str(path), "")
    return rows.ids.to_pylist(), rows.kinds, rows.digest()


def decimals(*texts, kind):
    return pa.array([each and Decimal(each) for each in texts], kind)


UUIDS = [uuid.UUID(int=2**127 + at) for at in range(2)]
NOON = datetime(2024, 3, 31, 12, 0, 0, 250)
FEATURES = {
    "numeric(9,2)": (["0.1", "-1234.567"], decimals("0.10", "-1234.57", kind=pa.decimal128(9, 2))),
    "numeric": (["1.234", "0.12345678901234567890123"], [1.234, 0.12345678901234567890123]),
    "numeric ": (["NaN", "1e90"], [math.nan, 1e90]),
    "numeric  ": (["NaN", "7"], [math.nan, 7.0]),
    "numeric   ": (["1", "-Infinity"], [1, -math.inf]),
    "money": (["1234.5", "-0.07"], [1234.5, -0.07]),
    "price": (["1234.5", "-0.07"], [1234.5, -0.07]),
    "real": (["0.7", "NaN"], pa.array([0.7, math.nan], pa.float32())),
    "float8": (["0.7", "1e-300"], [0.7, 1e-300]),
    "smallint": (["-3", "7"], [-3, 7]),
    "oid": (["4000000000", "7"], [4_000_000_000, 7]),
    "boolean": (["yes", "no"], [True, False]),
    "date": (["1931-02-03", "2024-02-29"], [date(1931, 2, 3), date(2024, 2, 29)]),
    "date ": (["infinity", "2024-02-29"], [date.max, date(2024, 2, 29)]),
    "timestamp": ([str(NOON), "-infinity"], [NOON, datetime.min]),
    "timestamptz": (
        [f"{NOON}+00", f"{NOON}-02"],
        [(NOON + timedelta(hours=at)).replace(tzinfo=timezone.utc) for at in (0, 2)],
    ),
    "time": (["08:30", "23:59:59.5"], [time(8, 30), time(23, 59, 59, 500_000)]),
    "timetz": (["08:30+02", "01:00+02"], [time(6, 30), time(23)]),
    "interval": (["1 mon 2 days", "-90 s"], [timedelta(32), timedelta(seconds=-90)]),
    "char(8)": (["Köln", "a b"], ["Köln", "a b"]),
    "text": (["007", "7"], ["007", "7"]),
    "uuid": (UUIDS, pa.array([each.bytes for each in UUIDS], pa.binary(16))),
    "mood": (["sad", "glad"], ["sad", "glad"]),
    "cidr": (["10.0.0.0/8", "10.1.0.0/16"], ["10.0.0.0/8", "10.1.0.0/16"]),
    "integer": ([], pa.array([None, None], pa.int32())),
    "numeric(4)": ([], pa.nulls(2)),
    "int[]": (["{1}", "{{1},{2}}"], pa.array([[1], [1, 2]], pa.list_(pa.int32()))),
    "jsonb": (['{"a": 1}', "[]"], ['{"a": 1}', "[]"]),
    "bytea": (["\\xff00", "\\x01"], [b"\xff\0", b"\1"]),
}
IDS = {
    "bigint": ([2**53 + 1, 2**63 - 1], [2**53 + 1, 2**63 - 1]),
    "numeric": ([10**30 + 1, "7.00"], [str(10**30 + 1), "7"]),
    "numeric(50,2)": ([10**45 + 1, 2**53 + 1], [str(10**45 + 1), str(2**53 + 1)]),
    "char(8)": (["007", "7"], ["007", "7"]),
    "uuid": (UUIDS, list(map(str, UUIDS))),
}


def as_parquet(path, **columns):
    pyarrow.parquet.write_table(pa.table(columns), path)
    return path


@on_postgres
def test_each_type_of_postgresql_reads_as_it_does_from_parquet(
    postgres, saved, tmp_path, monkeypatch
):
    postgres.run("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS money")
    # None of the session's habits may count.
    url = postgres.url + "?options=-c TimeZone=Asia/Kathmandu -c DateStyle=German"
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    refused = set()
    for kind, (texts, cells) in FEATURES.items():
        literals = [*(f"'{each}'" for each in texts), "NULL", "NULL", "NULL"][:3]
        rows = ", ".join(f"({at}, {each}::{kind})" for at, each in enumerate(literals))
        cells = pa.array(cells) if isinstance(cells, list) else cells
        x = pa.concat_arrays([cells, pa.nulls(1, cells.type)])
        expected = as_read(as_parquet(tmp_path / "expected", id=range(3), x=x))
        assert as_read(saved(url, f"SELECT * FROM (VALUES {rows}) t(id, x)")) == expected, kind
        refused |= {kind.strip()} if isinstance(expected, str) else set()
    assert refused == {"numeric", "int[]", "bytea"}


@on_postgres
def test_ids_from_postgresql_lose_no_digit(postgres, saved):
    for kind, (texts, ids) in IDS.items():
        rows = ", ".join(f"('{each}'::{kind}, 1, row(1, 'a'))" for each in texts)
        path = saved(postgres.url, f"SELECT * FROM (VALUES {rows}) t(id, x, other)")
        assert as_read(path, drop="other")[0] == sorted(map(str, ids))


@on_postgres
def test_the_last_of_many_numerics_may_have_the_most_digits(postgres, saved):
    last = "CASE WHEN n < 20000 THEN n ELSE 123456789.000000001 END"
    query = f"SELECT {last}, repeat('a', 1000) AS b FROM generate_series(1, 20000) n"
    path = saved(postgres.url, query)
    assert pyarrow.parquet.read_metadata(path).num_row_groups > 1
    assert cells_of(path) == [*range(1, 20_000), Decimal("123456789.000000001")]
    assert path.read_bytes() == saved(postgres.url, f"{query};").read_bytes()


STATEMENTS = {
    "SELECT 'a' AS x;": "a",
    "-- It's the first;\nselect 'a' AS x -- and; the last": "a",
    "WITH c AS (SELECT 'a' AS x) SELECT * FROM c; /* ; */ ;\n-- done": "a",
    "SELECT '5% of $1? :a {0} ${HOME}; -- it''s' AS \"a;b\"": "5% of $1? :a {0} ${HOME}; -- it's",
}


def test_sqlite_takes_sql_as_it_is_written(sqlite, saved):
    url = sqlite()
    assert [cells_of(saved(url, each))[0] for each in STATEMENTS] == list(STATEMENTS.values())


@on_postgres
def test_postgresql_takes_sql_as_it_is_written(postgres, saved):
    place = f"host=127.0.0.1&port={postgres.port}&user=vfl&password=${{{VARIABLE}}}"
    assert cells_of(saved(f"postgres:///template1?{place}", "SELECT current_catalog")) == [
        "template1"
    ]
    cases = STATEMENTS | {
        "SELECT $a$;'$$ $a$ || E'\\';';": ";'$$ ';",
        "(SELECT '{\"a\": 1}'::jsonb ? 'a');": True,
        "SELECT n FROM generate_series(1, 9) n ORDER BY n DESC": 9,
    }
    assert [cells_of(saved(postgres.url, each))[0] for each in cases] == list(cases.values())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([None, 0.1], [None, 0.1]),
        ([None, "a"], [None, "a"]),
        ([3, 0.1 + 0.2], [3.0, 0.1 + 0.2]),
        ([3, "007"], ["3", "007"]),
        ([2**63 - 1, None], [2**63 - 1, None]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([0.1 + 0.2, "n/a"], [repr(0.1 + 0.2), "n/a"]),
        ([0.5, ""], [0.5, None]),
        ([None, None], [None, None]),
        ([1, b"\xff"], [b"1", b"\xff"]),
    ],
    ids=repr,
)
def test_a_late_cell_of_another_type_changes_no_value_from_sqlite(
    sqlite, saved, monkeypatch, cells, expected
):
    monkeypatch.setattr("vfl_datasets.sqlite._CELLS_AT_ONCE", 1000)
    path = saved(sqlite(cells[:1] * 2500 + cells[1:]), "SELECT * FROM t")
    assert pyarrow.parquet.read_metadata(path).num_row_groups == 3
    assert list(map(repr, cells_of(path))) == list(map(repr, expected[:1] * 2500 + expected[1:]))


def test_floats_from_sqlite_keep_their_last_bit(sqlite, saved):
    random = np.random.default_rng(0)
    floats = np.append(np.frombuffer(random.bytes(80_000)), random.normal(size=10_000).round(4))
    cells = [*floats[np.isfinite(floats)].tolist(), 5e-324, math.inf, -math.inf]
    assert cells_of(saved(sqlite(cells), "SELECT * FROM t")) == cells


def test_a_float_among_decimal_commas_is_no_thousands(sqlite, saved, tmp_path):
    path = saved(sqlite([4.321, "1,5"]), "SELECT rowid AS id, x FROM t")
    expected = as_parquet(tmp_path / "expected", id=[1, 2], x=["4,321", "1,5"])
    assert as_read(path, decimal=",") == as_read(expected, decimal=",")


def test_the_file_is_private_and_the_same_for_the_same_rows(sqlite, saved, tmp_path):
    path = saved(url := sqlite([1, 2]), "SELECT x FROM t")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    before = saved(url, "SELECT x FROM t WHERE x > 0").read_bytes()
    assert saved(url, "SELECT x FROM t WHERE x > 1").read_bytes() != before
    with pytest.raises(InputError):
        save_query(Query(database=url, query="SELECT y FROM t"), path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_what_goes_wrong_with_sqlite_is_named_and_no_file_is_made_or_changed(
    sqlite, refusal, tmp_path
):
    url, other = sqlite(range(5000)), tmp_path / "other.db"
    [file] = tmp_path.glob("*.db")
    before = file.read_bytes()
    for query, cause in {
        "SELECT * FROM nowhere": "no such table: nowhere",
        "SELECT * FROM t WHERE x < 0": "gives no rows",
        "SELECT * FROM t a JOIN t b ON a.x = b.x": "2 columns called 'x'",
        "SELECT abs(-9223372036854770809 - x) FROM t": "integer overflow",
        "SELECT CAST(x'ff' AS TEXT) AS x": "column 'x' that is no valid string",
        "DELETE FROM t RETURNING x": "no SELECT",
        f"VACUUM INTO '{other}'": "no SELECT",
        "SELECT 1; DROP TABLE t": "several statements",
        "WITH a AS (SELECT 1) DELETE FROM t RETURNING x": "syntax error",
    }.items():
        assert cause in refusal(url, query)
    assert f"{other} does not exist" in refusal(f"sqlite:///{other}", "SELECT 1")
    assert "is no file" in refusal(f"sqlite:///{tmp_path}", "SELECT 1")
    assert "not a database" in refusal(f"sqlite:///{__file__}", "SELECT * FROM t")
    assert (file.read_bytes(), other.exists()) == (before, False)


def test_a_variable_that_is_missing_or_holds_no_url_is_named(refusal, monkeypatch):
    assert "variable UNSET is not set" in refusal("postgres://a:${UNSET}@127.0.0.1", "SELECT 1")
    monkeypatch.setenv("EMPTY", "")
    for login, name in (("a:${EMPTY}", "b"), ("a", "${EMPTY}")):
        url = f"postgres://{login}@127.0.0.1:{free_port()}/{name}"
        assert "variable EMPTY is empty" in refusal(url, "SELECT 1")
    for value, cause in {SECRET: "holds no URL", f"mysql://a:{SECRET}@b": "not mysql"}.items():
        monkeypatch.setenv("URL", value)
        assert cause in refusal("${URL}", "SELECT 1")


@on_postgres
def test_what_goes_wrong_with_postgresql_is_named_and_nothing_is_changed(postgres, refusal):
    postgres.table(pd.DataFrame({"x": [1]}), "kept")
    postgres.run(
        "CREATE FUNCTION clear() RETURNS int AS 'DELETE FROM kept RETURNING 1' LANGUAGE sql"
    )
    for query, cause in {
        "SELECT * FROM nowhere": 'relation "nowhere" does not exist',
        "SELECT * FROM kept WHERE x < 0": "gives no rows",
        "SELECT x, x FROM kept": "2 columns called 'x'",
        "SELECT FROM kept": "no columns",
        "SELECT * FROM kept WHERE": "or the end of the query",
        "SELECT 1 / (20000 - n), repeat('a', 1000) FROM generate_series(1, 20000) n": "by zero",
        "SELECT clear()": "read-only transaction",
        "WITH a AS (DELETE FROM kept RETURNING x) SELECT * FROM a": "data-modifying",
        f"SELECT $${PASSWORD}$$::int": 'integer: "***"',
    }.items():
        assert cause in refusal(postgres.url, query)
    assert postgres.run("SELECT * FROM kept") == "1"
    for url, cause in {
        postgres.url.replace(f"${{{VARIABLE}}}", SECRET): "password authentication failed",
        postgres.url.replace(f":${{{VARIABLE}}}", ""): "no password supplied",
        f"{postgres.url}2": 'database "postgres2" does not exist',
        f"{postgres.url}?ssl_mode=require": '"ssl_mode"',
    }.items():
        assert cause in refusal(url, "SELECT 1")
    assert "does not support SSL" in refusal(
        f"{postgres.url}?sslmode=require", "SELECT 1", RunError
    )


def test_a_server_that_is_not_there_is_named(refusal):
    message = refusal(f"postgres://a:{SECRET}@127.0.0.1:{free_port()}/b", "SELECT 1", RunError)
    assert "cannot reach its server" in message
    assert "Connection refused" in message


@pytest.mark.long
def test_a_silent_server_is_given_up(refusal):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgres://a:{SECRET}@127.0.0.1:{silent.getsockname()[1]}/b"
        assert "timeout expired" in refusal(url, "SELECT 1", RunError)


def relay(source, target, most):
    with suppress(OSError):
        while most > 0 and (data := source.recv(min(most, 1 << 16))):
            target.sendall(data)
            most -= len(data)
    for each in (source, target):
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
    source.close()


@on_postgres
@pytest.mark.parametrize("most", [500_000, 20_000_000])
def test_a_connection_that_breaks_gives_no_short_table(postgres, refusal, most):
    def accept():
        with suppress(OSError):
            while True:
                near, far = door.accept()[0], socket.create_connection(("127.0.0.1", postgres.port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=relay, args=(*ends, most), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as door:
        threading.Thread(target=accept, daemon=True).start()
        url = postgres.url.replace(str(postgres.port), str(door.getsockname()[1]))
        query = "SELECT repeat('a', 1000) FROM generate_series(1, 30000)"
        assert "lost its connection before the last row" in refusal(url, query, RunError)
