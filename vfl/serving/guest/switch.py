"""The model that answers. On SIGHUP it gives way to another, once every host has sealed that."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import NoReturn

from vfl.errors import Error, as_error, listing
from vfl.launch.hangups import Hangups
from vfl.run.unmatched import GUEST_ONLY
from vfl.serving.guest.model import Found, Office, ServedModel, find_model, opened
from vfl.serving.http.body import RequestError
from vfl.serving.http.routes import READY, STOPPING, WAITING
from vfl.serving.http.schema import Schema
from vfl.serving.tasks import end, until
from vfl_datasets.errors import DataError

_SECONDS_BETWEEN_LOOKS = 0.1
# A host dials twice a second, so a replica that has its tables is ready well within this.
_SECONDS_TO_HOLD = 3


class _Open:
    """A model with its tasks running."""

    def __init__(self, model: ServedModel, stack: AsyncExitStack) -> None:
        self.model, self._stack = model, stack
        self._task = asyncio.ensure_future(model.keep_up())
        stack.push_async_callback(end, self._task)

    @classmethod
    async def of(cls, office: Office, found: Found) -> "_Open":
        stack = AsyncExitStack()
        return cls(await stack.enter_async_context(opened(office, found)), stack)

    @property
    def failure(self) -> BaseException | None:
        return self._task.exception() if self._task.done() else None

    async def close(self, cause: BaseException | None = None) -> None:
        await self._stack.__aexit__(None if cause is None else type(cause), cause, None)


class Switch:
    """It is the `Service` of the routes. Use it in `async with`."""

    _current: _Open

    def __init__(self, office: Office, first: Found, replicas: int) -> None:
        """`replicas` are those in its `serve_address`. Even with one there may be others."""
        self._office, self._first, self._log = office, first, office.log
        self._next: _Open | None = None
        # The last one, until its requests have ended.
        self._last: _Open | None = None
        self._replicas, self._is_stopping = replicas, False
        self._waits_until = time.monotonic() + office.job.timeout
        self._remind_at = 0.0

    async def __aenter__(self) -> "Switch":
        self._current = await _Open.of(self._office, self._first)
        self._office.metrics.model = self.model.scoring.figures
        return self

    async def __aexit__(self, kind: object, cause: BaseException | None, _: object) -> None:
        async with AsyncExitStack() as stack:
            for each in filter(None, (self._current, self._next, self._last)):
                stack.push_async_callback(each.close, cause)

    @property
    def model(self) -> ServedModel:
        return self._current.model

    def model_id(self) -> str:
        return self.model.run

    def score_route(self) -> Schema:
        return self.model.route

    def count_request(self, status: int, seconds: float) -> None:
        self._office.metrics.count_request(status, seconds)

    def metrics_text(self) -> bytes:
        return self._office.metrics.text()

    def begin_to_stop(self) -> None:
        self._is_stopping = True
        for each in filter(None, (self._current, self._next, self._last)):
            each.model.partners.is_retired = True

    def readiness(self) -> str:
        """With a model of its own, the guest waits for its hosts only at the start."""
        if self._is_stopping:
            return STOPPING
        if self.model.partners.first_absence(self.model.partners.snapshots.current) is None:
            self._waits_until = 0
            return READY
        can_do_without = self.model.scoring.has_fallback and not self._is_starting()
        return GUEST_ONLY if can_do_without else WAITING

    def _is_starting(self) -> bool:
        return time.monotonic() < self._waits_until

    async def reply_to(self, body: bytes, size: int) -> bytes:
        if self._waits_until and self._replicas:
            await self._hold()
        model = self.model
        model.requests += 1
        try:
            return await model.scoring.reply_to(body, size)
        finally:
            model.requests -= 1

    async def _hold(self) -> None:
        """A load balancer need not ask /readyz before it sends a request."""

        def is_early() -> bool:
            return self._is_starting() and not self.model.partners.have_tables()

        deadline = time.monotonic() + _SECONDS_TO_HOLD
        await until(lambda: not is_early() or time.monotonic() > deadline)
        if is_early() and self._replicas > 1:
            raise RequestError("This replica still waits for its hosts. Try another.", status=503)

    async def keep_up(self, hangups: Hangups, on_change: Callable[[ServedModel], None]) -> NoReturn:
        seen, was_ready, has_warned = 0, False, False
        while True:
            if (failure := self._current.failure) is not None:
                raise failure
            if self._last is not None and not self._last.model.requests:
                await self._close_last(self._last)
            if self._last is None and hangups.is_past(seen):
                seen = hangups.count
                await self._read_again()
            if self._next is not None:
                await self._look_at(self._next, on_change)
            if (is_ready := self.readiness() == READY) and not was_ready:
                self._log.note("Ready.")
            was_ready, partners = is_ready, self.model.partners
            if self._waits_until and not (self._is_starting() or self._is_stopping or has_warned):
                has_warned, absence = True, partners.first_absence(partners.snapshots.current)
                self._log.warn(f"It is not ready yet, since {absence}.")
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def _close_last(self, last: _Open) -> None:
        self._last = None
        await last.close()

    def _set_next(self, following: _Open | None) -> None:
        self._next, self._remind_at = following, time.monotonic() + self._office.job.timeout
        self._office.metrics.next_model = None if following is None else following.model.run

    async def _drop_next(self, cause: BaseException | None = None) -> None:
        if (following := self._next) is not None:
            self._set_next(None)
            await following.close(cause)

    def _stay(self, cause: BaseException) -> None:
        self._log.warn(f"The model {self.model.run} stays in use. {as_error(cause)}")

    async def _read_again(self) -> None:
        try:
            found = await asyncio.to_thread(find_model, self._office)
            if self._next is not None and found.part.run == self._next.model.run:
                return self._remind(self._next.model)
            if self._next is not None:
                self._log.note(f"It no longer waits for the model {self._next.model.run}.")
            await self._drop_next()
            if found.part.run == self.model.run:
                return self._log.note(f"{self._office.path} still has the model {self.model.run}.")
            self._set_next(following := await _Open.of(self._office, found))
        except (Error, DataError, OSError) as cause:
            await self._drop_next()
            return self._stay(cause)
        self._log.note(f"It changes to the model {found.part.run} once every host has sealed it.")
        if new := [repr(name) for name in following.model.fields if name not in self.model.fields]:
            self._log.warn(f"From then on, each request needs the fields {listing(new, 10)} too.")
        return None

    def _remind(self, following: ServedModel) -> None:
        self._remind_at = time.monotonic() + 20 * self._office.job.timeout
        absence = following.partners.first_absence(following.partners.snapshots.current, 0)
        if absence is not None:
            self._log.warn(
                f"The model {self.model.run} stays in use. For {following.run}, {absence}. The "
                "host's log tells whether it is still sealing."
            )

    async def _look_at(self, following: _Open, on_change: Callable[[ServedModel], None]) -> None:
        model, earlier = following.model, self.model
        if (failure := following.failure) is not None:
            await self._drop_next(failure)
            self._stay(failure)
        elif model.partners.have_tables():
            model.partners.count_on_from(earlier.partners)
            self._last, self._current = self._current, following
            self._set_next(None)
            self._office.metrics.model = model.scoring.figures
            self._office.kept.intersection_update((earlier.run, model.run))
            self._log.note(f"It now scores with the model {model.run}, in place of {earlier.run}.")
            on_change(model)
        elif time.monotonic() >= self._remind_at:
            self._remind(model)
