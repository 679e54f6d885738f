"""Keeps linear algebra on one thread. On several, the last bit of a sum could vary."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

# The limit is the whole process's, so it is lifted only when the last party in it is done.
_lock, _limit, _users = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def serial_algebra() -> Iterator[None]:
    with _lock:
        if not _users:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
