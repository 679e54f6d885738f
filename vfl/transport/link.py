"""An ordered, reliable exchange with one peer, which outlives the streams that carry it.

Frames are kept until they are acknowledged, which gives back-pressure, and lets a new stream go on
at the byte where a broken one ended. A stream's frames start small and grow to what it carries in a
tenth of the timeout, so a slow link is not taken for a silent one.
"""

import math
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from vfl.errors import Error, InputError, PeerError
from vfl.transport import frames
from vfl.transport.frames import Frame, MalformedError, Packet

# A sender waits while this much is unacknowledged, and a receiver stops acknowledging while this
# much lies unread.
WINDOW_BYTES = 32 << 20
_ACKNOWLEDGE_EVERY = 8
SMALLEST_BODY_BYTES = 4096


class Switchboard:
    """What a party's links share: one lock, and the first failure of any of them."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.failure: Error | None = None

    def fail(self, error: Error) -> None:
        with self.changed:
            self.failure = self.failure or error
            self.changed.notify_all()

    def wait(self, ready: Callable[[], object]) -> None:
        with self.changed:
            self.changed.wait_for(lambda: self.failure or ready())
            if self.failure:
                raise self.failure


class Shaper:
    """When bytes would arrive over a link of this bandwidth and latency."""

    def __init__(self, bits_per_second: float | None, latency: float) -> None:
        self._rate, self._latency, self._free = (bits_per_second or math.inf) / 8, latency, 0.0

    def arrival(self, size: int) -> float:
        self._free = max(self._free, time.monotonic()) + size / self._rate
        return self._free + self._latency


class FrameSizer:
    """Lets frames grow to what a stream has been seen to carry within `seconds`.

    A receiver sees nothing of a frame until it is whole, and heartbeats queue behind it. So a frame
    that took long would look like silence, while small frames would slow a fast link down.
    """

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
        fraction = self._seconds / max(self._seconds, time.monotonic() - written_at)
        self._body_bytes = max(self._body_bytes, int((position - start) * fraction))
        self._probe = None


class _Queued(NamedTuple):
    """A counted frame, the positions that it lies between, and when it may be written."""

    frame: bytes
    start: int
    end: int
    due: float


class Link:
    def __init__(self, peer: str, board: Switchboard, shaper: Shaper) -> None:
        self.peer, self._board, self._shaper = peer, board, shaper
        self._changed = board.changed
        # The peer's process, once it has been met.
        self.session: str | None = None
        self.last_heard = 0.0
        # Since when bytes have been on their way, in either direction, and none has arrived.
        self.stuck_since = math.inf
        self.streams_while_stuck = 0
        self.said_bye = False
        self.streaming = False
        self.received = self._frames_received = 0
        self.inbox: deque[Packet] = deque()
        self._stream = 0
        self._beat, self._sizer = 1.0, FrameSizer(1.0)
        # From the first frame that is not wholly acknowledged.
        self._outbox: deque[_Queued] = deque()
        self._acknowledged = self._written = self._queued = 0
        self._parts: list[memoryview] = []
        self._part_bytes = self._unread_bytes = 0
        # A party that waits to send cannot read. If its peer does the same, one must give way.
        self._stalled = False
        self._farewell: bytes | None = None

    def send(self, message: Packet) -> None:
        if len(message.payload) > frames.MAX_MESSAGE_BYTES:
            raise InputError(
                f"The message {message.name!r} would pass {frames.MAX_MESSAGE_BYTES >> 30} GiB. "
                "Use fewer rows or a `batch_size`.",
                public=True,
            )
        for frame in message.frames():
            self._enqueue(frame)

    def say_bye(self) -> None:
        self._enqueue(Frame.BYE.wrap())

    def _enqueue(self, frame: bytes) -> None:
        with self._changed:
            self._stalled = self._queued - self._acknowledged >= WINDOW_BYTES
            self._changed.notify_all()
            self._board.wait(lambda: self._queued - self._acknowledged < WINDOW_BYTES)
            self._stalled = False
            kind, body = frames.split(frame)
            start, self._queued = self._queued, self._queued + kind.span(body)
            due = self._shaper.arrival(len(frame))
            self._outbox.append(_Queued(frame, start, self._queued, due))
            self._changed.notify_all()

    @property
    def delivered(self) -> bool:
        return not self._outbox

    def peek(self) -> Packet:
        """Waits for the next message."""
        self._board.wait(lambda: self.inbox or self.said_bye)
        if not self.inbox:
            raise PeerError(
                f"{self.peer} ended early. Check that all parties run the same version."
            )
        return self.inbox[0]

    def receive(self) -> Packet:
        with self._changed:
            message = self.peek()
            self._unread_bytes -= len(message.payload)
            self._changed.notify_all()
            return self.inbox.popleft()

    def hang_up(self, reason: str | None = None) -> None:
        """Ends the outgoing stream at once, with the reason if there was a failure."""
        with self._changed:
            self._farewell = (
                self._beat_frame() if reason is None else Frame.ABORT.wrap(reason.encode()[:4000])
            )
            self._changed.notify_all()

    def attach(self, session: str, peer_received: int, timeout: float) -> int:
        """Starts to use a new stream in place of any other, and returns its number."""
        with self._changed:
            self.streams_while_stuck += self.stuck_since < math.inf
            self._acknowledge(peer_received)
            self.session, self.last_heard, self.streaming = session, time.monotonic(), True
            self._beat, self._sizer = min(1.0, timeout / 10), FrameSizer(timeout / 10)
            self._stream += 1
            self._changed.notify_all()
            return self._stream

    def detach(self, stream: int | None = None) -> int:
        """Gives up a stream, by default the current one. Returns the position received."""
        with self._changed:
            if stream in (None, self._stream):
                self._stream, self.streaming = self._stream + 1, False
                self._changed.notify_all()
            return self.received

    def _beat_frame(self) -> bytes:
        return Frame.BEAT.wrap(*(at.to_bytes(8, "little") for at in (self.received, self._written)))

    def outgoing(self, stream: int) -> Iterator[bytes]:
        """What to write to the stream, as it becomes due."""
        sent, told, beat_due = self._acknowledged, 0, 0.0
        while True:
            with self._changed:
                now = time.monotonic()
                if stream != self._stream:
                    return
                if self._farewell is not None:
                    break
                sent = max(sent, self._acknowledged)
                index = bisect_right(self._outbox, sent, key=lambda queued: queued.end)
                due = self._outbox[index].due if index < len(self._outbox) else math.inf
                room = self._unread_bytes < WINDOW_BYTES or self.said_bye or self._stalled
                owed = self._frames_received - told >= (1 if self.said_bye else _ACKNOWLEDGE_EVERY)
                if now >= beat_due or (owed and room):
                    beat_due = now + self._beat
                    if room:
                        told, frame = self._frames_received, self._beat_frame()
                    else:
                        # It shows life, and holds the sender back by acknowledging nothing.
                        frame = Frame.BEAT.wrap()
                elif now >= due:
                    frame, sent = self._cut(self._outbox[index], sent)
                    self._written = max(self._written, sent)
                    self.stuck_since = min(self.stuck_since, now)
                else:
                    self._changed.wait(min(due, beat_due) - now)
                    continue
            yield frame
        yield self._farewell

    def _cut(self, queued: _Queued, position: int) -> tuple[bytes, int]:
        """The frame to write at this position, and the position after it."""
        kind, body = frames.split(queued.frame)
        rest = body[position - queued.start :]
        size = self._sizer.take(position, len(rest))
        if size < len(rest):
            return Frame.PART.wrap(rest[:size]), position + size
        return queued.frame if position == queued.start else kind.wrap(rest), queued.end

    def incoming(self, stream: int, source: Iterator[bytes]) -> None:
        """Reads the stream to its end."""
        try:
            for frame in source:
                with self._changed:
                    if stream != self._stream:
                        return
                    self._accept(*frames.split(frame))
                    self._changed.notify_all()
        except MalformedError as error:
            self._board.fail(PeerError(f"{self.peer} sent what vfl cannot read: {error}."))
        finally:
            self.detach(stream)

    def _note_progress(self) -> None:
        self.stuck_since = time.monotonic() if self._written > self._acknowledged else math.inf
        self.streams_while_stuck = 0

    def _acknowledge(self, position: int) -> None:
        if position > self._written:
            raise MalformedError("it acknowledges frames that were never sent")
        if position > self._acknowledged:
            self._acknowledged = position
            while self._outbox and self._outbox[0].end <= position:
                self._outbox.popleft()
            self._sizer.acknowledge(position)
            self._note_progress()

    def _accept(self, kind: Frame, body: memoryview) -> None:
        self.last_heard = time.monotonic()
        if kind is Frame.BEAT:
            self._accept_beat(body)
        elif kind is Frame.ABORT:
            self._board.fail(PeerError(frames.printable(bytes(body).decode(errors="replace"))))
        elif kind is Frame.HELLO or self.said_bye:
            raise MalformedError("a frame came out of turn")
        else:
            self.received += kind.span(body)
            self._frames_received += 1
            self._note_progress()
            if kind is Frame.BYE:
                self.said_bye = True
            else:
                self._accept_part(kind, body)

    def _accept_beat(self, body: memoryview) -> None:
        if not body:
            # The peer holds this party back, which is no fault of the link.
            return self._note_progress()
        self._acknowledge(int.from_bytes(body[:8], "little"))
        if int.from_bytes(body[8:16], "little") > self.received:
            self.stuck_since = min(self.stuck_since, self.last_heard)
        return None

    def _accept_part(self, kind: Frame, body: memoryview) -> None:
        self._parts.append(body)
        self._part_bytes += max(len(body), SMALLEST_BODY_BYTES)
        if self._part_bytes > frames.MAX_MESSAGE_BYTES + frames.PART_BYTES:
            raise MalformedError("a message is over the size limit")
        if kind is Frame.LAST:
            self.inbox.append(Packet.join(self._parts))
            self._unread_bytes += len(self.inbox[-1].payload)
            self._parts, self._part_bytes = [], 0
