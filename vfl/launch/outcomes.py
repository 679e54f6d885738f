"""How a party's work ends, and how that and its events leave a process or a container.

Each is a line of JSON on standard output. Nothing is pickled.
"""

import json
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

from vfl.errors import Error, InputError, PeerError, RefusalError, RunError, as_error, public_part
from vfl.events import Event


@dataclass(frozen=True)
class Finished:
    result: dict[str, Any]


@dataclass(frozen=True)
class Failed:
    error: str
    status: int
    # Whether the party only stopped because another one had.
    is_from_peer: bool
    # What peers may hear of it, if it is a refusal.
    refusal: str | None = None

    def as_error(self, prefix: str = "") -> Error:
        if self.refusal is not None:
            return RefusalError(prefix + self.error, public=self.refusal)
        kind = InputError if self.status == InputError.exit_status else RunError
        return kind(prefix + self.error)


@dataclass(frozen=True)
class Exited:
    """The last that is heard of a party. It comes from whoever started it."""

    # The rest of a sentence that starts with the party's name.
    how: str

    @classmethod
    def with_status(cls, status: int) -> "Exited":
        """A negative status is the signal that killed it."""
        if status >= 0:
            return cls(f"ended with status {status} before it had finished.")
        hint = " That may be for lack of memory." if -status == signal.SIGKILL else ""
        return cls(f"was killed by signal {-status} ({signal.strsignal(-status)}).{hint}")


Update: TypeAlias = Event | Finished | Failed | Exited
Send: TypeAlias = Callable[[Update], None]


def send_outcome(send: Send, work: Callable[[], dict[str, Any]]) -> int:
    """Does the work, sends its result or its error, and returns the exit status."""
    try:
        send(Finished(work()))
    except BaseException as cause:
        error = as_error(cause)
        refusal = public_part(error) if isinstance(error, RefusalError) else None
        send(Failed(str(error), error.exit_status, isinstance(error, PeerError), refusal))
        return error.exit_status
    return 0


def take_standard_output() -> Send:
    """From now on it carries updates alone. Whatever else is printed goes to standard error."""
    channel, lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)

    def send(update: Update) -> None:
        line = json.dumps(update if isinstance(update, dict) else asdict(update))
        # With the launcher gone, the party is about to end too.
        with lock, suppress(BrokenPipeError):
            print(line, file=channel, flush=True)

    return send


def read_update(line: str | bytes) -> Event | Finished | Failed:
    """Raises ValueError unless the line is JSON."""
    fields: dict[str, Any] = json.loads(line)
    if "result" in fields:
        return Finished(**fields)
    return Failed(**fields) if "error" in fields else fields
