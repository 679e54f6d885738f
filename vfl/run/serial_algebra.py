"""Keeps linear algebra on one thread. On several, the last bit of a sum could vary."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

# The limit is the whole process's, so it is lifted only when the last party in it is done.
_lock = threading.Lock()
_limit = ExitStack()
_parties = 0


@contextmanager
def serial_algebra() -> Iterator[None]:
    global _parties
    with _lock:
        if _parties == 0:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _parties += 1
    try:
        yield
    finally:
        with _lock:
            _parties -= 1
            if _parties == 0:
                _limit.close()
