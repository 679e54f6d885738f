"""A database's URL: its parts, its variables, and how it is shown. No error here quotes one."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from vfl.errors import InputError

MAX_URL = 8192
HIDDEN = "***"
_VARIABLE = r"\$\{[A-Za-z_][A-Za-z0-9_]*\}"
# SQLAlchemy names its driver after a plus.
_SCHEME = re.compile(rf"(?:([A-Za-z]\w*)(?:\+\w+)?|{_VARIABLE})://")
_HOST = rf"(?:\[[\w:.%]+\]|(?:[\w.%-]|{_VARIABLE})*)(?::(?:\d|{_VARIABLE})*)?"
# Under any other key, an @ shows that the password has not ended yet.
_OF_FREE_TEXT = "(?:user|dbname|options|application_name|password|sslpassword)="
_PARAMETER = rf"(?:{_OF_FREE_TEXT}[^&]*|(?!{_OF_FREE_TEXT})\w+=[^&@]*)"
_AFTER_LOGIN = re.compile(
    rf"({_HOST}(?:,{_HOST})*)(?:/([^@?&=]*))?(?:\?((?:{_PARAMETER}(?:&|\Z))*))?"
)
_SECRET_KEY = re.compile(r"pass(?!file)|pwd|secret|token|scram", re.IGNORECASE)
_OF_LIBPQ = re.compile(
    r"host|hostaddr|port|dbname|user|password|passfile|options|replication|service|servicefile"
    r"|(fallback_)?application_name|channel_binding|client_encoding|(connect|tcp_user)_timeout"
    r"|krbsrvname|load_balance_hosts|target_session_attrs|(min|max)_protocol_version"
    r"|(ssl|gss|require|keepalives|oauth_|scram_)[a-z_]*"
)
# As dblink takes them.
_SECRET_IN_SQL = re.compile(
    r"(password\s*=\s*)(?:''[^']*''|'[^']*'|[^\s']+)|(://[^\s:'/]*:)[^\s']{1,200}(?=@)",
    re.IGNORECASE,
)
_FORMS = "postgresql://user:${PASSWORD}@host:5432/name, or sqlite:///file.db"
_UNCLEAR = (
    "it is not clear where the URL's password ends. Put the password into a variable of its own, "
    "as in user:${PASSWORD}@host. Or in a password or a parameter, write @ as %40, & as %26 and "
    "? as %3F."
)


class Server(NamedTuple):
    """What follows postgresql://, as it is written."""

    user: str
    password: str
    hosts: str
    name: str
    parameters: list[tuple[str, str]]

    @classmethod
    def parse(cls, text: str) -> "Server":
        """People do not escape their passwords, so one ends at the first @ that a host follows.

        If it may well go on, the URL is refused, or its rest would be shown as other parts.
        """
        readings = cls._readings(text)
        if (first := next(readings, None)) is None:
            raise ValueError(f"the URL cannot be read. Write it like {_FORMS}.")
        if first._has_stray_key() or any(map(first._is_rivalled_by, readings)):
            raise ValueError(_UNCLEAR)
        return first

    @classmethod
    def _readings(cls, text: str) -> Iterator["Server"]:
        for start in (0, *(found.end() for found in re.finditer("@", text))):
            if rest := _AFTER_LOGIN.fullmatch(text, start):
                user, _, password = text[: max(0, start - 1)].partition(":")
                pairs = [each.partition("=")[::2] for each in (rest[3] or "").split("&") if each]
                yield cls(user, password, rest[1], rest[2] or "", pairs)

    def _has_stray_key(self) -> bool:
        """As after the & of `?password=a&b=c`."""
        keys = dropwhile(lambda key: not _SECRET_KEY.search(key), dict(self.parameters))
        return not all(map(_OF_LIBPQ.fullmatch, islice(keys, 1, None)))

    def _is_rivalled_by(self, later: "Server") -> bool:
        """In `/crm?user=ann@server`, a bare name after the @ is no host."""
        has_more = bool(later.name or later.parameters) or ":" in later.hosts
        return bool(later.password) and (has_more or not self.name)

    def __str__(self) -> str:
        login = f"{self.user}:{self.password}" if self.password else self.user
        parameters = "&".join(map("=".join, self.parameters))
        before, name = login and f"{login}@", self.name and f"/{self.name}"
        return before + self.hosts + name + (parameters and f"?{parameters}")

    def settings(self) -> dict[str, str]:
        """Under libpq's keywords."""
        given = [("user", self.user), ("password", self.password), ("dbname", self.name)]
        return {key: _unescaped(value) for key, value in (*given, *self.parameters) if value}

    def secrets(self) -> list[str]:
        return [value for key, value in self.settings().items() if _SECRET_KEY.search(key)]


def _unescaped(text: str) -> str:
    """A % that cannot be an escape is meant as it is."""
    if not re.search(r"%(?![\da-fA-F]{2})|%00", text):
        with suppress(UnicodeError):
            return unquote(text, errors="strict")
    return text


def _split(url: str) -> tuple[str, str]:
    """The scheme with its slashes, unless a variable holds it, and the rest."""
    if len(url) > MAX_URL:
        raise ValueError(f"the URL has over {MAX_URL:,} characters, which is the limit.")
    if (scheme := _SCHEME.match(url)) is None:
        if re.match(_VARIABLE, url):
            return "", url
        raise ValueError(f"it is no URL. Write it like {_FORMS}.")
    if scheme[1] and scheme[1].lower() not in ("postgresql", "postgres", "sqlite"):
        raise ValueError(
            f"vfl reads PostgreSQL and SQLite, and not {scheme[1][:20]}. Export the table as "
            f"Parquet or CSV, or write a URL like {_FORMS}."
        )
    return scheme[0], url[scheme.end() :]


def _is_sqlite(scheme: str) -> bool:
    return scheme.lower().startswith("sqlite")


def _parse(url: str) -> Server | str:
    """A server, or the path of SQLite's file as it is written."""
    scheme, rest = _split(url)
    if not _is_sqlite(scheme):
        return Server.parse(rest)
    if not re.match(rf"/.|{_VARIABLE}", rest):
        raise ValueError("write sqlite:///file.db, or sqlite:////folder/file.db from the root.")
    return rest


def checked(url: str) -> str:
    """As far as it can be without its variables."""
    if "\0" in url:
        raise ValueError("a URL cannot hold a null character.")
    if "${" in re.sub(_VARIABLE, "", url):
        raise ValueError("write a variable as ${NAME}, with only letters, digits and _ in NAME.")
    _parse(url.strip())
    return url.strip()


def shown(url: str) -> str:
    """Without any secret that is written in it. Variables stay as they are."""

    def hidden(value: str) -> str:
        return value if re.fullmatch(f"({_VARIABLE})?", value) else HIDDEN

    scheme, rest = _split(url)
    if _is_sqlite(scheme):
        return shown_sql(url)
    server = Server.parse(rest)
    pairs = [(k, hidden(v) if _SECRET_KEY.search(k) else v) for k, v in server.parameters]
    return scheme + str(server._replace(password=hidden(server.password), parameters=pairs))


def shown_sql(text: str) -> str:
    return _SECRET_IN_SQL.sub(lambda found: (found[1] or found[2]) + HIDDEN, text)


def is_url(path: Path) -> bool:
    """As a path, a URL has lost one of its slashes."""
    return bool(re.match(r"(?is)(jdbc:)?((postgres|sqlite)[\w+]*:/|[\w+]{2,}:/.*@)", str(path)))


def require_no_url(option: str, value: object) -> None:
    """Before an error about a missing file quotes it, or a folder is named after it."""
    if is_url(Path(str(value))):
        raise InputError(
            f"{option} takes no URL. A database is named in the job, where a party's `data` is "
            "{database: URL, query: SQL}."
        )


def cut_at_url(text: str) -> str:
    """For a text that a slip has put a URL into, whose password may end anywhere."""
    return re.sub(r"://.*", "://…", text, flags=re.DOTALL)


def _value(variable: re.Match[str]) -> str:
    """For an empty host or name, libpq would take its default, and so another database."""
    if not (value := os.environ.get(name := variable[0][2:-1])):
        state = "not set" if value is None else "empty"
        raise ValueError(
            f"the environment variable {name} is {state}. Set it where this party runs."
        )
    return value


def _expanded(text: str) -> str:
    return re.sub(_VARIABLE, _value, text)


def _filled(text: str) -> str:
    """Escaped, so that the variables' values come out of the URL as they went in."""
    pieces = re.split(f"({_VARIABLE})", text)
    whole = "".join(
        _expanded(piece) if at % 2 else _unescaped(piece) for at, piece in enumerate(pieces)
    )
    return quote(whole, safe=":", errors="surrogateescape")


def locate(url: str, folder: Path) -> Server | Path:
    """A server, or SQLite's file. Only here are the variables read."""
    scheme, rest = _split(url)
    if _is_sqlite(scheme):
        rest = _expanded(rest)
    else:
        user, password, hosts, name, parameters = Server.parse(rest)
        # Without a scheme, the first part stands for the URL's start.
        user, name = (_filled(user), _filled(name)) if scheme else map(_expanded, (user, name))
        pairs = [(key, _filled(value)) for key, value in parameters]
        rest = str(Server(user, _filled(password), _expanded(hosts), name, pairs))
    whole = (_expanded(scheme) + rest).strip()
    if not _SCHEME.match(whole):
        raise ValueError(f"the variable holds no URL. Write it like {_FORMS}.")
    place = _parse(whole)
    return place if isinstance(place, Server) else _file(place, folder)


def _file(written: str, folder: Path) -> Path:
    """To SQLAlchemy a relative path follows three slashes. To connectorx the third is the root."""
    path = Path(folder, os.path.expanduser(written[1:]))
    return Path(written) if not os.path.lexists(path) and os.path.isfile(written) else path
