"""A service's tasks on its event loop, and how it runs until it is told to stop."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, TypeVar

from vfl.launch.hangups import Hangups

T = TypeVar("T")
FEW_ROWS, _MOST_ROWS_SIDE_BY_SIDE = 8, 1000
_SECONDS_BETWEEN_LOOKS = 0.1
_STOPS = signal.SIGINT, signal.SIGTERM
# Reading a body takes many times its size, so the largest batches take turns.
_ONE_AT_A_TIME = ThreadPoolExecutor(1)


async def work_on(rows: int, function: Callable[..., T], *arguments: Any) -> T:
    """Many rows go to a thread, so that other requests pass. For a few, that would cost more."""
    if rows <= FEW_ROWS:
        return function(*arguments)
    threads = _ONE_AT_A_TIME if rows > _MOST_ROWS_SIDE_BY_SIDE else None
    return await asyncio.get_running_loop().run_in_executor(threads, function, *arguments)


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)


async def end(task: "asyncio.Future[Any]") -> None:
    """Cancels it, and waits for it."""
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def until_one_ends(*parts: Awaitable[object]) -> None:
    """Cancels the others, waits for them, and raises what the first raised."""
    tasks = [asyncio.ensure_future(part) for part in parts]
    async with AsyncExitStack() as stack:
        # They end in their order, so that each may rely on the later ones while it ends.
        for task in reversed(tasks):
            stack.push_async_callback(end, task)
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()


def run_until_stopped(service: Callable[[], Awaitable[object]]) -> None:
    """Ctrl-C and SIGTERM cancel the service, and are no failure."""
    numbers = [each for each in _STOPS if signal.getsignal(each) is not signal.SIG_IGN]
    stop = asyncio.Event()
    # An interrupt would leave a loop half made. Nobody waits for the event yet.
    for number in numbers:
        signal.signal(number, lambda *_: stop.set())

    async def main() -> None:
        for number in numbers:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await until_one_ends(service(), stop.wait())

    asyncio.run(main())


async def each_hangup(hangups: Hangups, seen: int = 0) -> AsyncIterator[None]:
    """Those that come while the caller is busy count as one."""
    while True:
        await until(partial(hangups.is_past, seen))
        seen = hangups.count
        yield
