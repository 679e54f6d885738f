"""Clients that stall, flood or speak oddly, against the server with a stand-in for scoring."""

import asyncio
import gzip
import http.client
import json
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.running import wait_until
from tests.serving import TOKEN, Client
from vfl.events import Log
from vfl.job.schema import Tls
from vfl.serving.http import connection, server
from vfl.serving.http.routes import make_app
from vfl.serving.http.settings import HttpSettings
from vfl.transport.certificates import issue
from vfl.transport.keyring import Keyring
from vfl.transport.tls import load_credentials
from vfl.transport.topology import Endpoint


class Running:
    """It replies with the length of the body, and with `padding` spaces."""

    def __init__(self, tls=None, **settings):
        settings = HttpSettings("127.0.0.1:0", bool(tls), TOKEN, False)._replace(**settings)
        self.events, self.taken, self.padding, self.may_reply = [], 0, 0, True
        log, listener = Log(self.events.append), server.listen(settings)
        self.port, self.sockets = listener.getsockname()[1], ExitStack()
        keyring = tls and Keyring(load_credentials(tls, "bank"), tls, Endpoint("bank", [], []), log)
        self.server = server.Server(make_app(self, settings, log), keyring, log)
        self.room, self.client = self.server._room, Client(self.port)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self.server.serve(listener))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    async def reply_to(self, body, size):
        self.taken += 1
        await asyncio.sleep(0.01)
        while not self.may_reply:
            await asyncio.sleep(0.01)
        return b"%d" % len(body) + b" " * self.padding

    def count_request(self, status, seconds):
        pass

    def score_route(self):
        return {}

    def metrics_text(self):
        return b""

    def connect(self, sending=b""):
        opened = self.sockets.enter_context(socket.create_connection(("127.0.0.1", self.port), 60))
        opened.sendall(sending)
        return opened

    def begin_to_stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)

    def wait_for_the_end(self):
        self._thread.join(60)
        assert self._task.cancelled()

    def close(self):
        self.sockets.close()
        self.client.connection.close()
        self.begin_to_stop()
        self.wait_for_the_end()
        self._loop.close()


@pytest.fixture
def serve(monkeypatch, caplog):
    monkeypatch.setattr(server, "_TICK", 0.02)
    with ExitStack() as stack:

        def start(**settings):
            stack.callback((running := Running(**settings)).close)
            return running

        yield start
    # Nothing from uvicorn or asyncio, such as a traceback.
    assert [*caplog.get_records("call"), *caplog.records] == []


def post(body=b"{}", length=None, path="/v1/score", method="POST", **headers):
    usual = {"Host": "localhost", "Authorization": f"Bearer {TOKEN}"}
    headers = usual | {"Content_Length": length or len(body)} | headers
    lines = (f"{key.replace('_', '-')}: {text}\r\n" for key, text in headers.items() if text)
    return f"{method} {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode() + body


def reply_on(opened):
    response = http.client.HTTPResponse(opened)
    response.begin()
    return response.status, response.read()


def rest_of(opened):
    """All that comes until the server closes."""
    found = b""
    with suppress(ConnectionError):
        while more := opened.recv(1 << 20):
            found += more
    return found


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    files = {key: folder / key for key in ("ca", "cert", "key")}
    for path, pem in zip(files.values(), issue(["bank"])["bank"], strict=True):
        path.write_bytes(pem)
    return Tls.model_construct(**files)


def secured(opened, tls):
    return ssl.create_default_context(cafile=tls.ca).wrap_socket(opened, server_hostname="bank")


def test_a_strict_client_trusts_a_trial_certificate(serve, tls):
    """From Python 3.13 on, every client is strict."""
    context = ssl.create_default_context(cafile=tls.ca)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with context.wrap_socket(serve(tls=tls).connect(), server_hostname="bank") as opened:
        assert opened.getpeercert()["subjectAltName"] == (("DNS", "bank"),)


@pytest.mark.parametrize("has_tls", [False, True])
def test_idle_connections_give_way_and_one_that_is_scored_does_not(
    serve, monkeypatch, tls, has_tls
):
    monkeypatch.setattr(server.resource, "getrlimit", lambda _: (20, 20))
    monkeypatch.setattr(connection, "PATIENCE", 1e6)
    running = serve(tls=tls if has_tls else None)
    wrap = (lambda opened: secured(opened, tls)) if has_tls else (lambda opened: opened)
    running.may_reply = False
    with wrap(running.connect()) as first:
        first.sendall(post())
        wait_until(lambda: running.taken)
        idle = [running.connect() for _ in range(30)]
        with wrap(running.connect()) as probe:
            probe.sendall(post(b"", path="/healthz", method="GET"))
            assert reply_on(probe)[0] == 200
        assert len(running.server._connections) <= 10
        assert rest_of(idle[0]) == b""
        running.may_reply = True
        assert reply_on(first) == (200, b"2")
    assert running.events == [
        {"warning": "10 connections are open, so the idlest ones are closed."}
    ]


def test_clients_that_stall_anywhere_are_closed_with_one_line(serve, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.3)
    running = serve()
    running.padding = 32 << 20
    unread = running.connect(post())
    wait_until(lambda: running.taken)
    refused = post(length=100, Authorization=None)
    for opened in [running.connect(each) for each in (b"", post()[:30], post(length=100), refused)]:
        assert b"200 OK" not in rest_of(opened)
    wait_until(lambda: not running.server._connections)
    assert len(rest_of(unread)) < running.padding
    assert (len(running.events), running.room.held) == (1, 0)


def test_a_trickle_does_not_keep_a_connection_and_slow_scoring_does_not_end_one(serve, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.5)
    running = serve()
    running.may_reply = False
    waiting = running.connect(post())
    wait_until(lambda: running.taken)
    trickling = running.connect(post(length=10**6))
    with pytest.raises(ConnectionError):
        wait_until(lambda: trickling.sendall(b" "))
    running.may_reply = True
    assert reply_on(waiting) == (200, b"2")


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(connection, "SHARED_BYTES", 1 << 18)
    monkeypatch.setattr(connection, "TURNS", 1)


def test_large_bodies_take_turns_and_small_ones_pass(serve, little_room):
    running, body = serve(), b" " * (1 << 20)
    running.may_reply = False
    with ThreadPoolExecutor(7) as pool:
        replies = pool.map(lambda _: reply_on(running.connect(post(body))), range(6))
        try:
            wait_until(lambda: running.taken == 1 and running.room.waiting == 5)
            assert running.room.held < 2 * len(body)
            small = running.connect(post())
            wait_until(lambda: running.taken == 2)
        finally:
            running.may_reply = True
        assert list(replies) == [(200, b"%d" % len(body))] * 6
    assert reply_on(small) == (200, b"2")
    wait_until(lambda: running.room.held == 0)


def test_a_stalled_upload_loses_its_turn_to_one_that_waits(serve, monkeypatch, little_room):
    monkeypatch.setattr(connection, "PATIENCE", 1e6)
    running, body = serve(), b" " * (1 << 20)
    stalled = running.connect(post(body, length=2 * len(body)))
    wait_until(lambda: running.room.held == len(body))
    monkeypatch.setattr(connection, "_HASTE", 1e7)
    assert running.client.post(body) == (200, len(body))
    assert rest_of(stalled) == b""


@pytest.mark.parametrize("has_tls", [False, True])
@pytest.mark.parametrize("size", [2, 300_000])
def test_a_client_that_has_closed_its_half_gets_its_replies(serve, tls, has_tls, size):
    running = serve(tls=tls if has_tls else None)
    with secured(running.connect(), tls) if has_tls else running.connect() as opened:
        opened.sendall(2 * post(b" " * size))
        socket.socket.shutdown(opened, socket.SHUT_WR)
        assert rest_of(opened).count(b"200 OK") == 2


def test_a_request_that_ends_its_tls_session_is_not_scored(serve, tls):
    running, incoming, outgoing = serve(tls=tls), ssl.MemoryBIO(), ssl.MemoryBIO()
    context, opened = ssl.create_default_context(cafile=tls.ca), running.connect()
    session = context.wrap_bio(incoming, outgoing, server_hostname="bank")
    while True:
        with suppress(ssl.SSLWantReadError):
            session.do_handshake()
            break
        opened.sendall(outgoing.read())
        incoming.write(opened.recv(1 << 16))
    session.write(post())
    with suppress(ssl.SSLWantReadError):
        session.unwrap()
    opened.sendall(outgoing.read())
    rest_of(opened)
    wait_until(lambda: not running.server._connections)
    assert running.taken == 0


def test_a_body_that_is_cut_short_or_malformed_is_not_scored(serve):
    running = serve()
    (opened := running.connect(post(length=100))).shutdown(socket.SHUT_WR)
    assert rest_of(opened) == b""
    chunked = {"Content_Length": None, "Transfer_Encoding": "chunked"}
    for token in (f"Bearer {TOKEN}", None):
        opened = running.connect(post(b"zz\r\n", Authorization=token, **chunked))
        assert rest_of(opened).startswith(b"HTTP/1.1 400")
    opened = running.connect(post(b"", Authorization=None, **chunked))
    assert reply_on(opened)[0] == 401
    opened.sendall(b"zz\r\n")
    assert (rest_of(opened), running.taken) == (b"", 0)


def test_a_stop_lets_a_request_finish_and_cuts_stalled_ones_off_with_one_line(serve, monkeypatch):
    monkeypatch.setattr(server, "_SECONDS_TO_FINISH", 0.5)
    running = serve()
    running.may_reply = False
    whole, *stalled = (running.connect(post(length=length)) for length in (2, 100, 100))
    wait_until(lambda: running.taken and running.room.held == 6)
    running.begin_to_stop()
    running.may_reply = True
    running.wait_for_the_end()
    assert reply_on(whole) == (200, b"2")
    assert list(map(rest_of, stalled)) == [b"", b""]
    assert running.events == [{"warning": "Requests cut off by the stop: 2."}]


def test_what_is_scored_and_what_is_refused_by_its_head(serve):
    running = serve()
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2_Settings": "AA"}
    opened = running.connect()
    for _ in range(2):
        opened.sendall(post(b"[12]", **upgrade))
        assert reply_on(opened) == (200, b"4")
    for request, status in [
        (post(Content_Type="Application/JSON; charset=UTF-8", Content_Encoding="identity"), 200),
        (post(Content_Type="text/plain"), 415),
        (post(Content_Type="text/plain; application/json"), 415),
        (post(Content_Type="application/x-www-form-urlencoded"), 415),
        (post(Content_Encoding="br"), 415),
        (post(gzip.compress(b"{}")), 415),
        (post(path="/v1/score/"), 404),
        (post(b"", path="/healthz/", method="GET"), 404),
        (post(Authorization="Bearer sésame"), 401),
        (post(b"", path="/metrics", method="GET", Host="site.example"), 403),
    ]:
        found, text = reply_on(running.connect(request))
        assert found == status, request
        assert status == 200 or "detail" in json.loads(text)
