"""A child process from within. It reads an order, carries it out, and ends with its parent."""

import json
import os
import pkgutil
import queue
import signal
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import IO, Any, NamedTuple, NoReturn

from pydantic import BaseModel

from vfl.events import Emit
from vfl.launch.outcomes import send_outcome, take_standard_output
from vfl.run.session import own_the_process

# What a child gets to clear its engine's spool and keys away, once it is told to stop.
TIDYING_SECONDS = 5


class Parent(NamedTuple):
    emit: Emit
    # Waits for the next value that the parent tells.
    receive: Callable[[], Any]


class Order(BaseModel, frozen=True):
    """What a child is to do as one party. The child finds the subclass by its module and name."""

    # From `dump_job`.
    job: dict[str, Any]
    name: str

    @property
    def title(self) -> str:
        """Of its process."""
        return f"vfl-party={self.name}"

    @abstractmethod
    def carry_out(self, parent: Parent) -> dict[str, Any]:
        """Runs in the child. The result travels as JSON."""

    def encode(self) -> list[Any]:
        return [f"{type(self).__module__}:{type(self).__name__}", self.model_dump()]


def _listen(lines: Iterable[str], told: queue.SimpleQueue[Any]) -> NoReturn:
    """The input ends when the parent does, even if that is killed."""
    for line in lines:
        told.put(json.loads(line))
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(TIDYING_SECONDS)
    os._exit(1)


def obey(lines: IO[str]) -> NoReturn:
    send, told = take_standard_output(), queue.SimpleQueue[Any]()
    kind, fields = json.loads(lines.readline() or os._exit(1))
    order: Order = pkgutil.resolve_name(kind).model_validate(fields)

    def work() -> dict[str, Any]:
        threading.Thread(target=_listen, args=(lines, told), daemon=True).start()
        return order.carry_out(Parent(send, told.get))

    threads = order.job["parties"][order.name].get("threads")
    own_the_process(threads, lambda: send_outcome(send, work))


def main() -> NoReturn:
    # Not `sys.stdin`, whose lock the listening thread would hold against whoever closes it.
    obey(os.fdopen(0, closefd=False))
