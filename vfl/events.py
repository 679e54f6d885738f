"""What a party tells the person or the launcher that runs it."""

import re
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

# One of: phase; round, rounds and their unit; note; warning. A note may be `of_reading`. A local
# party also tells its launcher its address.
Event: TypeAlias = dict[str, Any]
Emit: TypeAlias = Callable[[Event], None]
# Takes a party's name and one of its events.
Show: TypeAlias = Callable[[str, Event], None]
# Control characters but the line feed, and those that turn the direction of text around.
_CONTROLS = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    """For a terminal or a log, since names and cells may hold anything."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class Log:
    """A party's notes and warnings. They stay within its walls, so they may name its columns."""

    def __init__(self, emit: Emit) -> None:
        self.emit = emit
        self.flags: list[str] = []

    def note(self, text: str) -> None:
        self.emit({"note": text})

    def note_reading(self, text: str) -> None:
        """How a file was taken, which only matters to someone who has brought it."""
        self.emit({"note": text, "of_reading": True})

    def warn(self, text: str) -> None:
        self.emit({"warning": text})

    def flag(self, text: str) -> None:
        """A warning that goes into the report too, so it names no column and no value."""
        if text not in self.flags:
            self.flags.append(text)
            self.warn(text)


def raise_warning(event: Event) -> None:
    """For callers in Python, who get warnings and no progress."""
    if "warning" in event:
        warnings.warn(event["warning"], stacklevel=1)
