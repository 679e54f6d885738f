"""The lines of serving: whom the listening end takes, and when a reply counts as late."""

import asyncio
import time

import pytest

from vfl import InputError
from vfl.events import Log
from vfl.transport import frames
from vfl.transport.frames import Packet, Type
from vfl.transport.lines import Line, LineClient, LineServer
from vfl.transport.topology import Endpoint


@pytest.mark.parametrize(
    ("name", "to", "run", "later", "words"),
    [
        ("shop", "bank", "", 0, "this job has no such party"),
        ("telco", "insurer", "", 0, "it looks for another party"),
        ("telco", "bank", "last week", 0, "its job has another `run`"),
        ("telco", "bank", "", 1, "it runs another release of vfl"),
        ("telco", "bank", "", 0, "its model is 7"),
    ],
)
def test_both_ends_say_why_a_caller_is_turned_away(monkeypatch, name, to, run, later, words):
    events = []

    async def call():
        server = LineServer(
            Endpoint("bank", callers=["telco"], callees=[]),
            None,
            Log(events.append),
            objection_to=lambda greeting: f"its model is {greeting.agreed['model']}",
            attend=None,
        )
        address = f"127.0.0.1:{await server.listen('127.0.0.1:0')}"
        endpoint = Endpoint(name, callers=[], callees=[to], run=run)
        with monkeypatch.context() as patch:
            patch.setattr(frames, "PROTOCOL_VERSION", frames.PROTOCOL_VERSION + later)
            client = LineClient(endpoint, None, Log(print), to, address, {"model": 7})
        try:
            await asyncio.wait_for(client.keep_replying(reply=None), 60)
        finally:
            await server.close()

    with pytest.raises(InputError, match=f"{to} turned {name} away: .*{words}"):
        asyncio.run(call())
    assert [words in event["warning"] for event in events] == [True]


def test_a_busy_guest_does_not_take_its_host_for_slow():
    async def ask():
        line, packet = Line(), Packet("poll", Type.JSON, b"{}")
        reply = line.ask(packet, patience=0.01)
        time.sleep(0.2)
        # The reply is read a moment after the timer has had its turn.
        asyncio.get_running_loop().call_later(0, line._deliver, packet)
        return await reply is packet

    assert asyncio.run(ask())
