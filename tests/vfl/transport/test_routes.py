"""Links that are slow, that pass only small things, or that lead through a proxy."""

import base64
import os
import time

import numpy as np
import pytest

from tests.links import ROLES, Cable, Proxy, connect, exchange, listen
from vfl import InputError, RunError
from vfl.run.loading import load_job
from vfl.transport.certificates import issue
from vfl.transport.frames import Packet, Type
from vfl.transport.link import SMALLEST_BODY_BYTES, FrameSizer


def noise(size):
    return Packet("noise", Type.NUMBERS, np.random.default_rng(size).bytes(size))


def linked(make, timeout, tls=False, **keys):
    """The two ends of a link through a cable."""
    issued = issue(list(ROLES)) if tls else {}
    guest, host = (make(name, issued.get(name), timeout=timeout) for name in ROLES)
    connect({"bank": Cable(listen(guest)["bank"], **keys).address}, guest, host)
    return guest.links["telco"], host.links["bank"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("rate", "size", "tls", "senders"),
    [
        (200_000, 300_000, False, [0]),
        (80_000, 300_000, True, [0, 1]),
        # In one frame, these would take twice the timeout.
        (20_000, 120_000, True, [0]),
        (20_000, 120_000, False, [1]),
    ],
)
def test_a_message_arrives_over_a_slow_link(make, rate, size, tls, senders):
    ends, message = linked(make, 3, tls, rate=rate), noise(size)
    for sender in senders:
        ends[sender].send(message)
    for sender in senders:
        assert ends[1 - sender].receive() == message


def test_a_message_goes_on_where_each_connection_died(make):
    ends, message = linked(make, 3, quota=120_000), noise(300_000)
    for sender in ends:
        sender.send(message)
    assert [end.receive() for end in ends] == [message] * 2


@pytest.mark.full
@pytest.mark.parametrize("sender", [0, 1])
def test_a_link_that_passes_only_greetings_fails_at_both_ends(make, sender):
    ends = linked(make, 2, quota=3500)
    ends[sender].send(noise(300_000))
    for end in ends:
        with pytest.raises(RunError, match="has carried no data for 2 s"):
            end.receive()


def test_a_reader_that_holds_its_sender_back_past_the_timeout_is_no_fault(make, monkeypatch):
    monkeypatch.setattr("vfl.transport.link.WINDOW_BYTES", 10_000)
    reader, sender = linked(make, 1.5)
    sender.send(noise(20_000))
    time.sleep(2.5)
    assert (reader.receive(), sender.delivered) == (noise(20_000), False)


@pytest.mark.parametrize(("seconds", "size"), [(0.01, 80_000), (4, 20_000), (1000, 4096)])
def test_frames_grow_to_what_the_link_carries_in_the_time(monkeypatch, seconds, size):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    sizer = FrameSizer(1.0)
    assert sizer.take(500, 10**6) == SMALLEST_BODY_BYTES
    monkeypatch.setattr(time, "monotonic", lambda: 100.0 + seconds)
    sizer.acknowledge(80_500)
    assert [sizer.take(80_500, left) for left in (10**6, size + 1)] == [size, size + 1]


def behind(proxy):
    return ROLES | {"telco": {"role": "host", "proxy": proxy}}


@pytest.fixture
def environment(monkeypatch):
    """It has gRPC go round every proxy, and is put back after the test."""
    monkeypatch.setitem(os.environ, "no_grpc_proxy", "127.0.0.1")


@pytest.mark.usefixtures("environment")
@pytest.mark.parametrize("login", ["", "http://telco:p%2Fw@"])
def test_a_host_dials_through_its_proxy_with_tls_from_end_to_end(make, login):
    issued = issue(list(ROLES))
    guest = make("bank", issued["bank"])
    proxy = Proxy(listen(guest)["bank"])
    host = make("telco", issued["telco"], behind(login + proxy.address), start_timeout=20)
    # Nothing listens there, so only the proxy leads to the guest.
    connect({"bank": "127.0.0.1:1"}, guest, host)
    assert exchange(guest, host)
    assert proxy.requests[0].startswith("CONNECT 127.0.0.1:1 HTTP/1.")
    assert (base64.b64encode(b"telco:p/w").decode() in proxy.requests[0]) == bool(login)


@pytest.mark.usefixtures("environment")
def test_a_proxys_refusal_is_quoted_without_the_password(make):
    proxy = Proxy("127.0.0.1:1", "407 Proxy Authentication Required")
    host = make("telco", parties=behind(f"telco:secret@{proxy.address}"), start_timeout=1)
    with pytest.raises(RunError, match=r"`proxy`.*407") as caught:
        host.connect({"bank": "127.0.0.1:1"})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "proxy",
    ["https://p:1", "socks5://p:1", "p", "p:0", "p:1/path", "a:secret%40@p:1", "a:secret@b@p:1"],
)
def test_a_proxy_that_grpc_would_go_round_is_refused(proxy):
    with pytest.raises(InputError, match=r"telco\.proxy: write it like") as caught:
        load_job({"protocol": "vflwc", "parties": behind(proxy)})
    assert "secret" not in str(caught.value)


def test_an_ingress_sees_the_certified_name_in_the_clear(make):
    name = "vfl.bank.example"
    roles, issued = ROLES | {"bank": {"role": "guest", "tls_name": name}}, issue([name, "telco"])
    guest, host = make("bank", issued[name], roles), make("telco", issued["telco"], roles)
    ingress = Cable(listen(guest)["bank"])
    connect({"bank": ingress.address}, guest, host)
    # An entry of the extension server_name: the type host_name, a length, and the name.
    assert bytes([0, 0, len(name)]) + name.encode() in ingress.openings[0]
