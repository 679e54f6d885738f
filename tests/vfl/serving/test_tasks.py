"""How a service stops."""

import asyncio
import subprocess
import sys

import pytest

from vfl.serving.tasks import end, until_one_ends

# An event loop asks for a pair of sockets while it is made.
STOPPED_AS_IT_STARTS = """
import asyncio, signal, socket, sys
from vfl.serving.tasks import run_until_stopped

def socketpair(make=socket.socketpair):
    signal.raise_signal(signal.Signals[sys.argv[1]])
    return make()

socket.socketpair = socketpair
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.default_int_handler)
run_until_stopped(lambda: asyncio.sleep(1000))
print("stopped")
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_before_the_loop_runs_stops_it_quietly(name):
    ended = subprocess.run(
        [sys.executable, "-c", STOPPED_AS_IT_STARTS, name], capture_output=True, text=True
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "stopped\n", "")


def test_every_part_is_ended_if_the_stop_comes_while_one_is_ending():
    async def main():
        is_ending = asyncio.Event()

        async def slow_to_end():
            try:
                await asyncio.Future()
            finally:
                is_ending.set()
                await asyncio.Future()

        last = asyncio.Future()
        whole = asyncio.ensure_future(until_one_ends(asyncio.sleep(0), slow_to_end(), last))
        await is_ending.wait()
        await end(whole)
        return whole.cancelled(), last.cancelled()

    assert asyncio.run(main()) == (True, True)
