"""Ports on loopback that stay free until the test that asked for them listens.

A port that the kernel picks may go to another worker, or to an outgoing connection, as soon as
it is closed. So each process has a block of its own, below the ports that the kernel hands out.
"""

import atexit
import socket
from functools import cache
from itertools import cycle, islice

_BLOCK = 1000
_FIRST_PORTS = range(12_000, 32_000, _BLOCK)


def _listener(port):
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        return None


@cache
def _own_ports():
    """A block belongs to the process that listens on its first port."""
    for first in _FIRST_PORTS:
        if claim := _listener(first):
            atexit.register(claim.close)
            return cycle(range(first + 1, first + _BLOCK))
    raise RuntimeError("Other processes hold every block of ports.")


def free_port():
    for port in islice(_own_ports(), _BLOCK):
        if listener := _listener(port):
            listener.close()
            return port
    raise RuntimeError("Every port of this process's block is in use.")
