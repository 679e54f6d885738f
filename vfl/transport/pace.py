"""How much of a message goes into one frame.

A receiver sees nothing of a frame until it is whole, and heartbeats queue behind it. So a frame
that took long would look like silence, while small frames would slow a fast link down.
"""

import time

SMALLEST_BODY_BYTES = 4096


class Pace:
    """Lets frames grow to what a stream has been seen to carry within `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._body_bytes = seconds, SMALLEST_BODY_BYTES
        # A position that is not yet acknowledged, and when it was written.
        self._probe: tuple[int, float] | None = None

    def take(self, position: int, available: int) -> int:
        """How many of the bytes at `position` to write now. No smaller frame is left over."""
        self._probe = self._probe or (position, time.monotonic())
        fits = available < self._body_bytes + SMALLEST_BODY_BYTES
        return available if fits else self._body_bytes

    def acknowledge(self, position: int) -> None:
        if self._probe is None or position <= self._probe[0]:
            return
        start, written_at = self._probe
        share = self._seconds / max(self._seconds, time.monotonic() - written_at)
        self._body_bytes = max(self._body_bytes, int((position - start) * share))
        self._probe = None
