"""Where the HTTP server listens, and with what protection."""

import os
import re
import secrets
from pathlib import Path
from typing import NamedTuple

from vfl.errors import InputError
from vfl.events import Log
from vfl.job.schema import Job, is_place
from vfl.storage import write_text
from vfl.transport.credentials import is_loopback

_TOKEN_FILE = "token"
_OWN_TOKEN = re.compile(rb"[0-9a-f]{64}")


class HttpSettings(NamedTuple):
    address: str
    tls: bool
    token: str | None
    is_insecure: bool

    def __repr__(self) -> str:
        return f"<HttpSettings {self.url}>"

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.address}"


def http_settings(job: Job, address: str, insecure: bool) -> HttpSettings:
    """The token is that of VFL_API_TOKEN, if there is one."""
    if not is_place(address):
        raise InputError("Write --http as host:port, like 127.0.0.1:8080.")
    token = os.environ.get("VFL_API_TOKEN")
    if token is not None:
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InputError(
                "VFL_API_TOKEN is empty, or no plain text. Make one with: openssl rand -hex 32"
            )
    if insecure or is_loopback(address):
        return HttpSettings(address, False, token, insecure)
    if job.parties[job.guest].tls is None:
        raise InputError(
            f"{address} is not on loopback, so it needs TLS. Set `parties.{job.guest}.tls`, or "
            "pass --insecure on a network that you trust."
        )
    return HttpSettings(address, True, token, insecure)


def with_token(settings: HttpSettings, folder: Path, log: Log) -> HttpSettings:
    """One that is made here lasts from start to start, so that clients can keep it."""
    if settings.token is not None:
        return settings
    if settings.is_insecure:
        log.note("It asks for no token, since --insecure is given and VFL_API_TOKEN is not set.")
        return settings
    path = folder / _TOKEN_FILE
    stored = _OWN_TOKEN.fullmatch(path.read_bytes().strip()) if path.exists() else None
    token = stored[0].decode() if stored else secrets.token_hex(32)
    # Also a stored one, since a copy of the folder may have lost its modes.
    write_text(path, token)
    log.note(f"Requests need the {'' if stored else 'new '}bearer token in {path}")
    return settings._replace(token=token)


def keep_token(settings: HttpSettings, folder: Path) -> None:
    """For one that `with_token` has made, in the folder of the next model."""
    assert settings.token is not None
    write_text(folder / _TOKEN_FILE, settings.token)
