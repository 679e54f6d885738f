"""The lines of serving: whom the listening end takes, and when a reply counts as late."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.links import listen
from vfl import RunError
from vfl.events import Log
from vfl.serving.tasks import until, until_one_ends
from vfl.transport import lines
from vfl.transport.frames import Packet, Type
from vfl.transport.line_client import Follower, Route
from vfl.transport.line_server import Desk, LineServer
from vfl.transport.lines import Line
from vfl.transport.topology import Endpoint
from vfl.version import VERSION

BANK, TELCO = Endpoint("bank", ["telco"], []), Endpoint("telco", [], ["bank"])


async def follow(address, endpoint=TELCO):
    """Until it has warned or heard. Returns it, and its warnings."""
    events = []
    route = Route(endpoint, None, endpoint.callees[0], address)
    follower = Follower(route, Log(events.append))
    await until_one_ends(follower.keep_following(), until(lambda: events or follower.wanted))
    return follower, [each["warning"] for each in events]


@pytest.mark.parametrize(
    ("name", "to", "run", "release", "words"),
    [
        ("shop", "bank", "", VERSION, "this job has no such party"),
        ("telco", "insurer", "", VERSION, "it looks for another party"),
        ("telco", "bank", "last week", VERSION, "its job has another `run`"),
        ("telco", "bank", "", "9.1.0", f"telco runs vfl 9.1.0, and bank runs vfl {VERSION}"),
    ],
)
def test_both_ends_say_why_a_caller_is_turned_away(monkeypatch, name, to, run, release, words):
    events = []

    def greeting_of(*arguments):
        usual = lines.greeting_of(*arguments)
        return usual.model_copy(update={"agreed": usual.agreed | {"release": release}})

    async def call():
        server = LineServer(BANK, None, Log(events.append))
        server.open_desk("a" * 32, Desk(None, {}))
        address = f"127.0.0.1:{await server.listen('127.0.0.1:0')}"
        try:
            return await follow(address, Endpoint(name, callers=[], callees=[to], run=run))
        finally:
            await server.close()

    monkeypatch.setattr("vfl.transport.line_client.greeting_of", greeting_of)
    follower, [warning] = asyncio.run(call())
    assert follower.wanted is None
    assert warning.startswith(f"{to} turned {name} away: ")
    assert words in warning
    assert [words in event["warning"] for event in events] == [True]


def test_a_model_that_is_named_by_a_path_is_not_heard():
    async def call():
        server = LineServer(BANK, None, Log(print))
        for model in ("../other", "a" * 32):
            server.open_desk(model, Desk(None, {}))
        try:
            return await follow(f"127.0.0.1:{await server.listen('127.0.0.1:0')}")
        finally:
            await server.close()

    assert asyncio.run(call())[0].wanted == ["a" * 32]


def test_a_service_that_dials_a_run_is_told_so(make):
    _, [warning] = asyncio.run(follow(listen(make("bank"))["bank"]))
    assert "bank is there to train, and does not run vfl serve" in warning


def test_a_service_that_dials_an_earlier_release_names_both():
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    _, [warning] = asyncio.run(follow(f"127.0.0.1:{port}"))
    server.stop(0)
    assert f"runs vfl 0.2.0 or earlier, and telco runs vfl {VERSION}" in warning


def test_a_run_that_dials_a_service_is_told_at_once_and_ends_after_its_timeout(make):
    host, warnings = make("telco", timeout=0.5, start_timeout=600), []
    host._warn = warnings.append

    async def call():
        server = LineServer(BANK, None, Log(print))
        address = f"127.0.0.1:{await server.listen('127.0.0.1:0')}"
        try:
            await asyncio.to_thread(host.connect, {"bank": address})
        finally:
            await server.close()

    with pytest.raises(RunError, match=r"^bank runs vfl serve at that address"):
        asyncio.run(call())
    assert ["bank runs vfl serve" in each for each in warnings] == [True]


def test_a_busy_guest_does_not_take_its_host_for_slow():
    async def ask():
        line, packet = Line(), Packet("poll", Type.JSON, b"{}")
        reply = line.ask(packet, patience=0.01)
        time.sleep(0.2)
        # The reply is read a moment after the timer has had its turn.
        asyncio.get_running_loop().call_later(0, line._deliver, packet)
        return await reply is packet

    assert asyncio.run(ask())
