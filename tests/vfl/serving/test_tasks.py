"""How a service stops."""

import subprocess
import sys

import pytest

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
