"""The engine that is the party's own process."""

from collections.abc import Callable
from typing import Any

from vfl.engine.base import Engine, Held, Plain, T


def _values(argument: Any) -> Any:
    if type(argument) is list:
        return [_values(each) for each in argument]
    if type(argument) is dict:
        return {key: _values(each) for key, each in argument.items()}
    return argument.content if isinstance(argument, Held) else argument


class LocalEngine(Engine):
    """Runs each task at once, on the native core's threads."""

    @property
    def _ahead(self) -> int:
        return 0

    def submit(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        return Held(function(*map(_values, arguments)))

    def fetch(self, held: Held[T]) -> T:
        value: T = held.content
        return value

    def keep(self, value: Plain) -> Held[Plain]:
        return Held(value)

    def defer(self, function: Callable[..., T], *arguments: Any) -> Held[T]:
        return self.submit(function, *arguments)

    def everywhere(self, function: Callable[..., object], *arguments: Any) -> None:
        function(*arguments)
