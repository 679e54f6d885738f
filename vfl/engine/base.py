"""All that a party knows of its engine: tasks, and the values that they work on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

from vfl.events import Log

T = TypeVar("T")
Plain = TypeVar("Plain", bound=bytes | NDArray[Any])
# Partial sums that one task adds.
_FAN_IN = 4


class Held(Generic[T]):
    """A value at the engine. A task that gets it, also in a list or a dict, sees the value."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _add(parts: list[Any]) -> Any:
    return sum(parts[1:], parts[0])


class Engine(ABC):
    """A task is a module's function. It may run anywhere, and more than once.

    So it changes none of its arguments, and any secret that must be the same twice is one of them.
    """

    # Tasks that can run at once.
    width = 1

    @abstractmethod
    def submit(self, function: Callable[..., T], *arguments: Any) -> Held[T]: ...

    @abstractmethod
    def fetch(self, held: Held[T]) -> T:
        """Waits for what was submitted, and raises what it or a task before it raised."""

    @abstractmethod
    def keep(self, value: Plain) -> Held[Plain]:
        """Takes over a value that no task could make again."""

    @abstractmethod
    def defer(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        """Like `submit`, but the engine may make the value anew for each task that takes it."""

    @abstractmethod
    def everywhere(self, function: Callable[..., object], *arguments: Any) -> None:
        """Runs it in every process that runs tasks."""

    def start(self, log: Log) -> None:  # noqa: B027
        """Raises if the engine cannot do the party's work."""

    def close(self) -> None:  # noqa: B027
        """Any thread may call it, at any time and more than once."""

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        return self.fetch(self.submit(function, *arguments))

    def stream(self, tasks: Iterable[Held[T]]) -> Iterator[T]:
        """The results in order. It draws only as far ahead as keeps the engine busy."""
        ahead = deque[Held[T]]()
        for task in tasks:
            ahead.append(task)
            if len(ahead) > self._ahead:
                yield self.fetch(ahead.popleft())
        while ahead:
            yield self.fetch(ahead.popleft())

    @property
    def _ahead(self) -> int:
        return 3 * self.width

    def total(self, parts: Iterable[Held[T]]) -> T:
        """The sum of one or more, taken in a tree as they come."""
        levels: list[list[Held[T]]] = [[]]
        for part in parts:
            levels[0].append(part)
            for height, level in enumerate(levels):
                if len(level) == _FAN_IN:
                    if height + 1 == len(levels):
                        levels.append([])
                    levels[height + 1].append(self.submit(_add, level))
                    levels[height] = []
        rest = [part for level in levels for part in level]
        return self.fetch(rest[0] if len(rest) == 1 else self.submit(_add, rest))
