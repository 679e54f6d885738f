import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest

from tests.links import ROLES, Cable, connect, exchange, listen
from vfl import InputError, RunError
from vfl.transport import frames
from vfl.transport.certificates import issue
from vfl.transport.frames import Packet, Type
from vfl.transport.greeting import LinkGreeting
from vfl.transport.link import Shaper
from vfl.version import VERSION


@pytest.mark.full
def test_a_message_of_300_megabytes_passes_despite_a_proxy_variable(make, monkeypatch):
    for name in ("http_proxy", "https_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    guest, host = make("bank"), make("telco")
    connect(listen(guest), guest, host)
    assert exchange(guest, host, np.arange(300_000_000 // 8).tobytes())


@pytest.mark.full
def test_a_step_far_longer_than_the_timeout_is_no_death(make):
    guest, host = make("bank", timeout=1), make("telco", timeout=1)
    connect(listen(guest), guest, host)
    time.sleep(4)
    assert exchange(guest, host)


def test_nothing_is_lost_or_repeated_when_connections_break(make):
    guest, host = make("bank"), make("telco")
    cable = Cable(listen(guest)["bank"])
    connect({"bank": cable.address}, guest, host)
    payloads = [bytes([number]) * (number * 40_000) for number in range(40)]
    for number, payload in enumerate(payloads):
        host.links["bank"].send(Packet("up", Type.NUMBERS, payload))
        guest.links["telco"].send(Packet("down", Type.NUMBERS, payload))
        if number % 7 == 3:
            time.sleep(0.05)
            cable.snap()
    for link in (guest.links["telco"], host.links["bank"]):
        assert [link.receive().payload for _ in payloads] == payloads


@pytest.mark.full
def test_a_link_that_goes_dead_costs_only_the_wait_unless_it_stays_dead(make):
    guest, host = make("bank", timeout=4), make("telco", timeout=4)
    cable = Cable(listen(guest)["bank"])
    connect({"bank": cable.address}, guest, host)
    cable.alive = False
    threading.Timer(2, setattr, (cable, "alive", True)).start()
    assert exchange(guest, host)
    cable.alive = False
    for network, peer in ((guest, "telco"), (host, "bank")):
        with pytest.raises(RunError, match=f"{peer} has been silent for 4 s"):
            network.links[peer].receive()


def test_a_failing_party_tells_why_but_not_its_data(make):
    guest, host = make("bank"), make("telco")
    connect(listen(guest), guest, host)
    host.abort(InputError("row 3, column 'salary': 'private' is not a number"))
    with pytest.raises(RunError, match="telco stopped: its job or data is wrong") as caught:
        guest.links["telco"].receive()
    assert "salary" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "key"),
    [({"params": {"l2": 3}}, "params.l2"), ({"backend": "plain"}, "backend.name")],
)
def test_parties_that_disagree_both_name_the_key(make, change, key):
    guest = make("bank")
    host, addresses = make("telco", **change), listen(guest)
    for network in (host, guest):
        with pytest.raises(InputError, match=f"disagree on `{key}`"):
            network.connect(addresses)


@pytest.mark.parametrize(
    ("change", "theirs", "ours"),
    [
        ({"release": "9.1.0"}, "vfl 9.1.0", f"vfl {VERSION}"),
        ({"release": None, "protocol version": 5}, "vfl 0.2.0 or earlier", f"vfl {VERSION}"),
        ({"protocol version": 99}, "protocol version 99", f"version {frames.PROTOCOL_VERSION}"),
    ],
)
def test_parties_of_different_releases_both_name_both(make, change, theirs, ours):
    guest, host = make("bank"), make("telco", params={"l2": 3})
    host._agreed |= change
    addresses = listen(guest)
    for network in (host, guest):
        with pytest.raises(InputError, match="Install the same release") as caught:
            network.connect(addresses)
        for name, release in (("telco", theirs), ("bank", ours)):
            assert re.search(f"{name} runs [^,]*{release}", str(caught.value))


def test_a_later_release_is_named_whatever_its_greeting_has():
    frame = frames.Frame.HELLO.wrap(frames.to_json({"agreed": {"release": "9.1.0"}}))
    with pytest.raises(frames.MalformedError, match=f"it runs vfl 9.1.0, .* runs vfl {VERSION}"):
        LinkGreeting.from_frame(frame)


def test_a_disagreement_names_every_key_and_those_that_are_not_set():
    def greeting(name, to, agreed):
        keys = {"run": "", "session": name, "peer_session": None, "received": 0, "timeout": 1}
        return LinkGreeting(name=name, to=to, agreed=agreed, **keys)

    mine = greeting("bank", "telco", {"l2": 2, "seed": 0, "cv": 5})
    theirs = greeting("telco", "bank", {"l2": 1, "seed": 0, "new\x1b": "x"})
    assert str(mine.disagreement(theirs)).startswith(
        "bank and telco disagree on `l2`: 2 against 1; `cv`: 5 against not set; "
        "`new `: not set against 'x'. "
    )


def test_callers_that_do_not_belong_are_turned_away_and_the_run_goes_on(make):
    roles = ROLES | {"shop": {"role": "host"}}
    trusted, foreign = issue(list(roles)), issue(list(roles))
    guest = make("bank", trusted["bank"], roles)
    addresses = listen(guest)
    for name, tls, keys, words in (
        ("telco", None, {}, "not reached"),
        (
            "telco",
            foreign["telco"]._replace(authorities=trusted["bank"].authorities),
            {},
            "not reached",
        ),
        ("telco", trusted["shop"], {}, "certificate is not for telco"),
        ("telco", trusted["telco"], {"run": "last week"}, "another run"),
        (
            "other",
            trusted["shop"],
            {"parties": ROLES | {"other": {"role": "host"}}},
            "no such party",
        ),
    ):
        intruder = make(name, tls, **{"parties": roles, "start_timeout": 1.5} | keys)
        with pytest.raises(RunError, match=words):
            intruder.connect(addresses)
        intruder.abort(RunError("gives up"))
    host = make("telco", trusted["telco"], roles)
    connect(addresses, guest, host, make("shop", trusted["shop"], roles))
    with pytest.raises(RunError, match="already joined as telco"):
        make("telco", trusted["telco"], roles).connect(addresses)
    assert exchange(guest, host)


def test_each_side_may_have_its_own_authority_and_its_own_certified_name(make):
    names = {"bank": "vfl.bank.example", "telco": "gateway.telco.example"}
    roles = {party: ROLES[party] | {"tls_name": name} for party, name in names.items()}
    issued = {party: issue([name])[name] for party, name in names.items()}
    bundle = b"".join(each.authorities for each in issued.values())
    guest, host = (
        make(party, own._replace(authorities=bundle), roles) for party, own in issued.items()
    )
    connect(listen(guest), guest, host)
    assert exchange(guest, host)


def test_a_host_does_not_take_another_party_for_the_guest(make):
    trusted = issue(["bank", "telco", "shop"])
    addresses = listen(make("bank", trusted["shop"]))
    with pytest.raises(RunError, match="bank was not reached"):
        make("telco", trusted["telco"], start_timeout=1).connect(addresses)


@pytest.mark.parametrize(
    "first", [b"", b"\x01[]", b"\x04junk", b"\x01" + b"[" * 100_000, bytes(2 << 20)], ids=range(5)
)
def test_a_caller_that_speaks_nonsense_is_turned_away(make, first):
    guest, host = make("bank"), make("telco")
    addresses = listen(guest)
    with (
        grpc.insecure_channel(addresses["bank"], [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError),
    ):
        list(channel.stream_stream("/vfl.Link/Talk")(iter([first]), timeout=30))
    connect(addresses, guest, host)
    assert exchange(guest, host)


def test_a_message_over_the_limit_is_refused_at_both_ends(make, monkeypatch):
    guest, host = make("bank"), make("telco")
    connect(listen(guest), guest, host)
    monkeypatch.setattr(frames, "MAX_MESSAGE_BYTES", 1 << 20)
    large = Packet("large", Type.NUMBERS, bytes(2 << 20))
    with pytest.raises(InputError, match="would pass"):
        host.links["bank"].send(large)
    for frame in large.frames():
        host.links["bank"]._enqueue(frame)
    with pytest.raises(RunError, match="over the size limit"):
        guest.links["telco"].receive()


def test_messages_survive_framing_and_are_counted_exactly():
    random = np.random.default_rng(0)
    for size in (0, 1, frames.PART_BYTES, frames.PART_BYTES + 1, *random.integers(0, 1 << 20, 10)):
        message = Packet("3/name", Type.OPENING, random.bytes(int(size)))
        pieces = list(message.frames())
        assert Packet.join([frames.split(piece)[1] for piece in pieces]) == message
        assert sum(map(len, pieces)) == message.size


def test_shaping_queues_bytes_and_delays_them_once(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    shaper = Shaper(8000, 0.05)
    assert [shaper.arrival(size) for size in (1000, 500, 0)] == [101.05, 101.55, 101.55]


@pytest.mark.long
def test_a_shaped_links_rate_and_delay(make):
    network = {"bandwidth": "100Mbit", "latency": "20ms"}
    guest, host = make("bank", network=network), make("telco", network=network)
    connect(listen(guest), guest, host)

    def seconds(size):
        payload, start = bytes(size), time.perf_counter()
        assert exchange(guest, host, payload)
        return time.perf_counter() - start

    delay = np.median([seconds(1) for _ in range(21)])
    rate = 8 * 25e6 / (seconds(25_000_000) - delay)
    print(f"delay {delay * 1000:.1f} ms, rate {rate / 1e6:.1f} Mbit/s")
    assert (delay, rate) == (pytest.approx(0.02, rel=0.15), pytest.approx(1e8, rel=0.15))


def test_a_reader_that_has_waited_before_still_holds_its_sender_back(make, monkeypatch):
    monkeypatch.setattr("vfl.transport.link.WINDOW_BYTES", 10_000)
    guest, host = make("bank", timeout=2), make("telco", timeout=2)
    connect(listen(guest), guest, host)
    message, sent = Packet("block", Type.NUMBERS, bytes(1000)), []

    def send(count):
        with suppress(RunError):
            for _ in range(count):
                host.links["bank"].send(message)
                sent.append(None)

    for _ in range(60):
        threading.Timer(0.005, send, [1]).start()
        guest.links["telco"].receive()
    sender = threading.Thread(target=send, args=[70], daemon=True)
    sender.start()
    sender.join(1)
    assert len(sent) < 60 + 35
    for _ in range(70):
        guest.links["telco"].receive()


def test_two_parties_that_both_send_past_the_window_go_on(make, monkeypatch):
    monkeypatch.setattr("vfl.transport.link.WINDOW_BYTES", 10_000)
    guest, host = make("bank"), make("telco")
    connect(listen(guest), guest, host)

    def talk(own):
        for _ in range(60):
            own.send(Packet("block", Type.NUMBERS, bytes(1000)))
        return sum(len(own.receive().payload) for _ in range(60))

    pool = ThreadPoolExecutor()
    futures = [pool.submit(talk, own) for own in (guest.links["telco"], host.links["bank"])]
    assert [future.result(60) for future in futures] == [60_000] * 2
