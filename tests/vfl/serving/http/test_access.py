"""The token, and the names under which a service on loopback may be called."""

import stat

import pytest
from starlette.datastructures import Headers

from vfl.events import Log
from vfl.serving.http.access import require_access
from vfl.serving.http.body import RequestError
from vfl.serving.http.settings import HttpSettings, with_token

USUAL = HttpSettings("127.0.0.1:8080", False, "sesame", False)
PROXIED, OPEN = USUAL._replace(is_insecure=True), USUAL._replace(token=None, is_insecure=True)
FOREIGN, FORWARDED = {"host": "site.example"}, {"host": "site.example", "x-forwarded-for": "x"}
PAGE = {"origin": "https://site.example"}


@pytest.mark.parametrize(
    ("settings", "method", "headers", "status"),
    [
        (USUAL, "POST", {"authorization": "Bearer sesam"}, 401),
        (PROXIED, "POST", FORWARDED | {"authorization": ""}, 401),
        (OPEN, "POST", {"authorization": ""}, 200),
        (USUAL, "POST", {"host": "LocalHost:8080"}, 200),
        (USUAL, "POST", {"host": "[::1]"}, 200),
        (USUAL, "POST", {"host": "[::1]:80", "origin": "http://[::1]:80"}, 200),
        (USUAL, "POST", FOREIGN, 403),
        (USUAL, "POST", {"host": "localhost.site.example:8080"}, 403),
        (USUAL, "POST", PAGE, 403),
        (USUAL, "POST", {"origin": "null"}, 403),
        (USUAL, "POST", {"origin": "http://127.0.0.1:3000"}, 403),
        (USUAL, "POST", FORWARDED | PAGE, 200),
        (USUAL._replace(address="0.0.0.0:8443"), "POST", FOREIGN, 200),
        (PROXIED, "POST", FOREIGN, 200),
        (PROXIED, "POST", PAGE, 403),
        (OPEN, "POST", FOREIGN, 403),
        (OPEN, "POST", FORWARDED, 200),
        (OPEN, "POST", FORWARDED | PAGE, 403),
        (OPEN, "GET", FORWARDED, 403),
    ],
)
def test_who_may_ask(settings, method, headers, status):
    usual, found = {"host": "127.0.0.1:8080", "authorization": "Bearer sesame"}, 200
    try:
        require_access(settings, method, Headers(usual | headers))
    except RequestError as error:
        found = error.status
    assert found == status


def test_without_a_token_it_makes_a_private_one_and_keeps_it(tmp_path):
    events, path = [], tmp_path / "token"

    def token(settings):
        return with_token(settings, tmp_path, Log(events.append)).token

    assert (token(USUAL), token(OPEN), path.exists()) == ("sesame", None, False)
    first = token(USUAL._replace(token=None))
    assert (len(first), path.read_text()) == (64, first)
    assert str(path) in events[-1]["note"]
    path.chmod(0o644)
    assert token(USUAL._replace(token=None)) == first
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.write_text("")
    assert token(USUAL._replace(token=None)) not in ("", first)
    assert first not in str(events)
