"""The credentials of a party that runs for long. It takes up renewed files, if they are sound."""

import asyncio
import math
import time
from contextlib import suppress
from typing import NoReturn

from vfl.errors import InputError
from vfl.events import Log
from vfl.job.schema import Tls
from vfl.transport import tls
from vfl.transport.credentials import Credentials
from vfl.transport.topology import Endpoint

_SECONDS_BETWEEN_LOOKS = 0.5
# A certificate that is not valid yet becomes so without any change to its file.
_SECONDS_TO_RETRY = 60
_SECONDS_OF_A_DAY = 24 * 3600


class Keyring:
    def __init__(self, current: Credentials, files: Tls, endpoint: Endpoint, log: Log) -> None:
        self.current, self.files, self._endpoint, self._log = current, files, endpoint, log
        self.end = tls.end_of(current)
        self._seen: Credentials | None = current
        self._next_look = self._next_try = self._next_reminder = -math.inf
        self._last_warning = ""

    def on_disk(self) -> Credentials | None:
        paths = self.files.ca, self.files.cert, self.files.key
        with suppress(OSError):
            return Credentials(*(path.read_bytes() for path in paths))
        return None

    def look(self) -> None:
        """New files must be as at the last look, since they are seldom replaced in one step."""
        if (now := time.monotonic()) < self._next_look:
            return
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        before, self._seen = self._seen, self.on_disk()
        if self._seen != before:
            self._next_try, self._last_warning = -math.inf, ""
        elif self._seen != self.current and now >= self._next_try:
            self._next_try = now + _SECONDS_TO_RETRY
            self._renew()
        if now >= self._next_reminder and tls.is_near(self.end):
            left = self.end.timestamp() - time.time() + 1
            self._next_reminder = now + min(left if left > 0 else math.inf, _SECONDS_OF_A_DAY)
            self._log.warn(str(tls.near_end(self.current)))

    def _renew(self) -> None:
        try:
            new = tls.load_credentials(
                self.files, self._endpoint.certified_name(self._endpoint.name)
            )
            tls.require_uses(new, self._endpoint)
            tls.require_same_trust(self.current, new)
        except InputError as error:
            if (warning := f"The old certificate stays in use. {error}") != self._last_warning:
                self._log.warn(warning)
            self._last_warning = warning
            return
        self.current, self.end, self._next_reminder = new, tls.end_of(new), -math.inf
        self._log.note(f"It has taken up its renewed certificates, which end on {self.end:%F}.")

    async def keep_up(self) -> NoReturn:
        while True:
            # Checking an RSA key would hold up a request.
            await asyncio.to_thread(self.look)
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
