"""A host's service in a child process: of the guest on the same machine, or of `vfl host`."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from pydantic import Field

from vfl.errors import Error
from vfl.events import Emit, Log
from vfl.launch.child import Order, Parent
from vfl.launch.deployed import keyring_from
from vfl.launch.hangups import Hangups
from vfl.launch.supervisor import KilledError, run_child
from vfl.run.loading import load_job
from vfl.serving.host.service import HostOptions, serve_as_host
from vfl.serving.tasks import each_hangup, run_until_stopped
from vfl.transport.keyring import Keyring

_SECONDS_TO_RESTART = 1
# After an error of a service that must go on, which another try would seldom mend.
_SECONDS_TO_RETRY = 60


def _pass_on(receive: Callable[[], Any], hangups: Hangups) -> NoReturn:
    while True:
        receive()
        hangups.note()


class ServeAsHost(Order, frozen=True):
    options: HostOptions
    # The credentials in use, since the files may hold bad ones.
    tls: list[str] | None = Field(default=None, repr=False)

    @property
    def title(self) -> str:
        return f"vfl-serve={self.name}"

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        job, hangups = load_job(self.job), Hangups()
        threading.Thread(target=_pass_on, args=(parent.receive, hangups), daemon=True).start()
        keyring = keyring_from(job, self.name, self.tls)
        log = Log(parent.emit)
        run_until_stopped(
            partial(serve_as_host, job, self.name, self.options, keyring, log, hangups)
        )
        return {}


async def keep_running(
    order: ServeAsHost, emit: Emit, hangups: Hangups, keyring: Keyring | None = None
) -> NoReturn:
    """A child that is killed starts again. One that fails ends all, unless it stands by."""
    while True:
        pause, tls = _SECONDS_TO_RESTART, keyring.current.as_text() if keyring else None
        try:
            with_tls = order.model_copy(update={"tls": tls})
            await run_child(with_tls, emit, each_hangup(hangups, hangups.count))
        except KilledError as error:
            emit({"warning": f"{error} It starts again."})
        except Error as error:
            if not order.options.stands_by:
                raise type(error)(f"{order.name}: {error}") from None
            emit({"warning": f"It cannot serve: {error}"})
            pause = _SECONDS_TO_RETRY
        # The changes that were accepted are those of the file that was there at the first start.
        options = order.options.model_copy(update={"accept_changes": False})
        order = order.model_copy(update={"options": options})
        await asyncio.sleep(pause)
