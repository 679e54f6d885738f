"""Passes on what native code, libraries and child processes write to the standard streams.

A process does that, since a thread would die with the crash whose last words it is to pass on,
and would keep the command from forking its parties.
"""

import atexit
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn, TextIO

from setproctitle import setproctitle

# A longer line is passed on in pieces.
_LINE_BYTES = 65536
_SECONDS_FOR_LAST_WORDS = 0.5
# By the id of the relay's process.
_diverted: dict[int, Sequence[TextIO]] = {}


def duplicate(stream: TextIO) -> TextIO:
    """It still leads to the same place once the stream is diverted."""
    return open(os.dup(stream.fileno()), "w", encoding=stream.encoding, errors=stream.errors)


def divert(streams: Sequence[TextIO], write: Callable[[str], None]) -> None:
    """From now on, a fork of this process calls `write` with each line of theirs."""
    source, sink = os.pipe()
    if (relay := os.fork()) == 0:
        os.close(sink)
        _pass_on(source, write)
    for stream in streams:
        os.dup2(sink, stream.fileno())
    os.close(source)
    os.close(sink)
    _diverted[relay] = streams
    atexit.register(finish)


def finish() -> None:
    """Lets the last lines through. A process that ends by `os._exit` must call it itself."""
    while _diverted:
        _wait_for(*_diverted.popitem())


def _pass_on(source: int, write: Callable[[str], None]) -> NoReturn:
    """It ends when the last writer has, and not on a signal to the command's whole group."""
    try:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        setproctitle("vfl-log")
        with open(source, "rb") as lines:
            while line := lines.readline(_LINE_BYTES):
                if text := line.decode(errors="backslashreplace").rstrip():
                    # A disk that is full now may have room for the next line.
                    with suppress(OSError):
                        write(text)
    finally:
        os._exit(0)


def _wait_for(relay: int, streams: Sequence[TextIO]) -> None:
    """Not for long, since a process that outlives the command keeps the relay going."""
    with suppress(OSError), open(os.devnull, "w") as nowhere:
        for stream in streams:
            stream.flush()
            os.dup2(nowhere.fileno(), stream.fileno())
        deadline = time.monotonic() + _SECONDS_FOR_LAST_WORDS
        while os.waitpid(relay, os.WNOHANG)[0] == 0 and time.monotonic() < deadline:
            time.sleep(0.001)
