"""SIGHUP, by which an operator tells a service to read its models and its query again."""

import signal


class Hangups:
    def __init__(self) -> None:
        self.count = 0

    @classmethod
    def from_signals(cls) -> "Hangups":
        """Call it before anything slow, since until then the signal ends the process."""
        hangups = cls()
        signal.signal(signal.SIGHUP, lambda *_: hangups.note())
        return hangups

    def note(self) -> None:
        self.count += 1

    def is_past(self, count: int) -> bool:
        return self.count > count
