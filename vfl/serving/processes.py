"""The processes of a service: how one runs until it is told to stop, and how it starts others.

A child reads its order as a line of JSON, writes its events as such, and ends with its parent.
"""

import asyncio
import json
import signal
import tempfile
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from vfl.errors import InputError, RunError
from vfl.events import Emit
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch import child
from vfl.launch.local import command_of_child, describe_exit, environment_of_child
from vfl.run.loading import load_job
from vfl.run.session import own_the_process

_LONGEST_EVENT = 1 << 26


class KilledError(RunError):
    """A child ended without a word."""


async def until_one_ends(*parts: Awaitable[object]) -> None:
    """Cancels the others, waits for them, and raises what the first raised."""
    tasks = [asyncio.ensure_future(part) for part in parts]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # In turn, so that each may rely on the later ones while it ends.
        for task in tasks:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


def run_until_stopped(service: Coroutine[Any, Any, object]) -> None:
    """Ctrl-C and SIGTERM cancel the service, and are no failure."""

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await until_one_ends(service, stop.wait())

    asyncio.run(main())


async def run_child(
    module: str, job: Job, name: str, order: dict[str, Any], emit: Emit
) -> dict[str, Any]:
    """Runs the module's `main` as this party. Returns its result, or raises its error."""
    with tempfile.TemporaryDirectory(prefix="vfl-") as scratch:
        process = await asyncio.create_subprocess_exec(
            *command_of_child(module, f"vfl-party={name}"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=environment_of_child(Path(scratch)),
            limit=_LONGEST_EVENT,
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            whole = {"job": dump_job(job), "name": name, "order": order}
            process.stdin.write(json.dumps(whole).encode() + b"\n")
            async for line in process.stdout:
                event = json.loads(line)
                if "report" in event:
                    return dict(event["report"])
                if "error" in event:
                    raise (InputError if event["status"] == 2 else RunError)(event["error"])
                emit(event)
            raise KilledError(f"A process of {name} {describe_exit(await process.wait())}")
        finally:
            process.stdin.close()
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(process.wait(), child.TIDYING_SECONDS)
            with suppress(ProcessLookupError):
                process.kill()


def be_a_child(work: Callable[[Job, str, dict[str, Any], Emit], dict[str, Any]]) -> NoReturn:
    """`work` takes the job, the party's name and the order."""
    emit, whole = child.event_writer(), json.loads(child.read_line())
    name = whole["name"]

    def run() -> dict[str, Any]:
        threading.Thread(target=child.leave_with_the_launcher, daemon=True).start()
        return work(load_job(whole["job"]), name, whole["order"], emit)

    threads = whole["job"]["parties"][name].get("threads")
    own_the_process(threads, lambda: child.report_to(emit, run))
