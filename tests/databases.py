"""Databases for tests. They are filled by psql and by Python's sqlite3, and never by ADBC.

A module that needs PostgreSQL says `postgres = databases.postgres`, and marks those tests
`on_postgres`.
"""

import os
import pwd
import secrets
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.ports import free_port
from tests.running import wait_until

# It has all that means something in a URL, and a part to search outputs for.
SECRET = "Xy7secret"
PASSWORD = f"{SECRET}@a/b:c%41 d#e?f&g=h'\\ü"
VARIABLE = "TEST_DB_PASSWORD"
_SERVER = pytest.StashKey()
_TYPES = {"i": "bigint", "f": "float8", "b": "boolean"}


def on_postgres(test):
    """One worker runs them all, so there is one server."""
    return pytest.mark.full(pytest.mark.xdist_group("postgres")(test))


def _programs():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return next((Path(each).resolve().parent for each in found if each), None)


class Postgres:
    """A server on loopback. Its `url` takes the password from a variable."""

    def __init__(self, programs):
        self._programs, self.port = programs, free_port()
        self.url = f"postgresql://vfl:${{{VARIABLE}}}@127.0.0.1:{self.port}/postgres"
        # pytest's own folders are closed to other users, and PostgreSQL will not run as root.
        self._folder, user = Path(tempfile.mkdtemp(prefix="postgres-")), {}
        (self._folder / "password").write_text(PASSWORD, "utf-8")
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, **user)
        initdb = "-D data -U vfl --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync"
        there = {"cwd": self._folder, "stdout": subprocess.DEVNULL, **user}
        subprocess.run([programs / "initdb", *initdb.split()], check=True, **there)
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self._process = subprocess.Popen(
            [programs / "postgres", *options], stderr=subprocess.DEVNULL, **there
        )
        is_ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_until(lambda: subprocess.run(is_ready).returncode == 0)

    def close(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def run(self, sql, rows=""):
        """Returns what psql prints. `rows` are for a COPY."""
        place = f"host=127.0.0.1 port={self.port} user=vfl dbname=postgres client_encoding=UTF8"
        done = subprocess.run(
            [self._programs / "psql", "-XqAt", "-c", sql, place],
            input=rows,
            env=os.environ | {"PGPASSWORD": PASSWORD},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def table(self, frame, name=None, **types):
        """Stores the frame, in place of any table of that name, and returns a job's entry."""
        name = name or f"t{secrets.token_hex(4)}"
        columns = ", ".join(
            f'"{each}" {types.get(each) or _TYPES.get(frame[each].dtype.kind, "text")}'
            for each in frame
        )
        self.run(
            f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns}); "
            f"COPY {name} FROM STDIN (FORMAT csv)",
            frame.to_csv(index=False, header=False),
        )
        return {"database": self.url, "query": f"SELECT * FROM {name}"}


@pytest.fixture
def postgres(request, monkeypatch):
    """The same server for all modules. The variable with its password is set."""
    if _SERVER not in request.config.stash:
        if (programs := _programs()) is None:
            pytest.skip("PostgreSQL is not installed")
        request.config.stash[_SERVER] = server = Postgres(programs)
        request.config.add_cleanup(server.close)
    monkeypatch.setenv(VARIABLE, PASSWORD)
    return request.config.stash[_SERVER]


def sqlite_table(path, frame, name="customers"):
    """Stores the frame, in place of any table of that name, and returns a job's entry."""
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql(name, connection, index=False, if_exists="replace")
    return {"database": f"sqlite:///{path}", "query": f"SELECT * FROM {name}"}
