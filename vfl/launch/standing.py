"""A host that stands by. One process after another waits for the guest, and takes one run.

The process that starts them reads no data and meets no peer, so nothing that a run does can end it.
"""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from pydantic import Field

from vfl.errors import Error, InputError, RefusalError, as_error
from vfl.events import Event, Log
from vfl.job.loading import dump_job
from vfl.job.schema import Job
from vfl.launch import deployed
from vfl.launch.child import Order, Parent
from vfl.launch.out_folder import claim_out_folder, lock_out_folder
from vfl.launch.proposals import job_for, stated_keys, task_for
from vfl.launch.staging import without_coordinator
from vfl.launch.supervisor import run_child
from vfl.ledger.chain import Ledger
from vfl.ledger.lines import Facts
from vfl.run.loading import load_job
from vfl.run.meeting import Meeting
from vfl.run.session import Session
from vfl.transport.credentials import Credentials
from vfl.transport.frames import printable
from vfl.transport.greeting import LinkGreeting
from vfl.transport.keyring import Keyring
from vfl.transport.network import Network
from vfl.transport.topology import Endpoint, endpoint_of

# After a process that has failed before any guest was there.
_SECONDS_TO_RETRY = 10
# Of a proposal that is refused, the ledger keeps no more.
_MOST_KEYS, _MOST_LETTERS = 50, 100


def _endpoint(job: Job, name: str) -> Endpoint:
    return replace(endpoint_of(job, name), stands_by=True)


def _for_the_ledger(agreed: dict[str, Any]) -> dict[str, Any]:
    def short(value: Any) -> str:
        return printable(str(value))[:_MOST_LETTERS]

    return {short(key): short(value) for key, value in list(agreed.items())[:_MOST_KEYS]}


class TakeOneRun(Order, frozen=True):
    # From `stated_keys`, since the dump of a job has every default too.
    stated: dict[str, Any]
    out: Path
    accept_changes: bool
    # The credentials in use, since the files may hold bad ones.
    tls: list[str] | None = Field(default=None, repr=False)

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        own, log = load_job(self.job), Log(parent.emit)
        pair = without_coordinator(own)
        addresses = deployed.addresses_of(pair, self.name)
        keyring = deployed.keyring_from(own, self.name, self.tls)

        def renewed() -> Credentials | None:
            if keyring is None:
                return None
            keyring.look()
            return keyring.current

        asking = Network(_endpoint(pair, self.name), {}, None, log.warn)
        greeting, tls = asking.ask(own.guest, addresses[own.guest], renewed), renewed()
        parent.emit({"proposed": True})
        with ExitStack() as stack:
            try:
                if releases := asking.other_release(greeting):
                    raise RefusalError(f"{releases}.")
                if greeting.introduction.proposal is None:
                    raise RefusalError(f"{self.name} refuses a command that names no run.")
                proposal = greeting.introduction.proposal
                job = job_for(own, self.name, self.stated, greeting.agreed)
                command = greeting.agreed["command"]
                task = task_for(self.name, self.out, command, proposal, self.accept_changes)
                log.note(f"{own.guest} asks it to {command}, as run {proposal.run}.")
                stack.callback(_remove_if_empty, task.out)
                claimed = stack.enter_context(claim_out_folder(task, [self.name]))
                places = deployed.addresses_of(job, self.name)
            except Exception as cause:
                self._refuse(pair, addresses, tls, log, greeting, as_error(cause))
            session = Session(
                job,
                self.name,
                claimed,
                parent.emit,
                tls,
                endpoint=_endpoint(job, self.name),
                is_alone=True,
                proposal=proposal,
            )
            report = session.run(places).model_copy(update={"out": str(task.out)})
            deployed.write_own_reports(job, self.name, claimed, report)
        return {"out": str(task.out)}

    def _refuse(
        self,
        job: Job,
        addresses: dict[str, str],
        tls: Credentials | None,
        log: Log,
        greeting: LinkGreeting,
        refusal: Error,
    ) -> NoReturn:
        agreed = _for_the_ledger(greeting.agreed)
        facts = Facts(command=agreed.get("command"), agreed=agreed)
        endpoint, proposal = _endpoint(job, self.name), greeting.introduction.proposal
        Meeting(job, endpoint, None, tls, log, proposal, facts).refuse(addresses, refusal)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


async def _take_one_run(order: TakeOneRun, log: Log) -> None:
    was_proposed = False

    def emit(event: Event) -> None:
        nonlocal was_proposed
        was_proposed |= "proposed" in event
        log.emit(event)

    try:
        result = await run_child(order, emit)
        log.note(f"The run has finished. Its results are in {result['out']}")
    except (Error, OSError) as cause:
        log.warn(f"{'The run has ended' if was_proposed else 'It cannot dial'}: {as_error(cause)}")
        if not was_proposed:
            await asyncio.sleep(_SECONDS_TO_RETRY)


async def take_runs(order: TakeOneRun, keyring: Keyring | None, log: Log) -> NoReturn:
    while True:
        tls = keyring.current.as_text() if keyring else None
        await _take_one_run(order.model_copy(update={"tls": tls}), log)


def admit(
    job: Job, name: str, out: Path, insecure: bool, allow_plain: bool, accept_changes: bool
) -> TakeOneRun:
    """Raises unless the party can stand by."""
    spec = deployed.spec_of(job, name)
    if spec.role != "host":
        raise InputError(f"{name} is a {spec.role}, and only a host stands by. Use vfl party.")
    if "state" not in spec.model_fields_set:
        raise InputError(
            f"`parties.{name}.state` is missing. Name a folder that lasts, such as a volume, since "
            "a host that forgets its ledger forgets its budgets and all that it has told."
        )
    deployed.admit(job, name, False, insecure, allow_plain)
    return TakeOneRun(
        job=dump_job(job),
        name=name,
        stated=stated_keys(job),
        out=out.absolute(),
        accept_changes=accept_changes,
    )


@contextmanager
def standing_by(job: Job, name: str, out: Path, log: Log) -> Iterator[None]:
    with Ledger(state := job.state_of(name)).held():
        log.note(f"Its ledger in {state} is sound.")
    with lock_out_folder(out, [name]):
        log.note(f"It stands by for {job.guest} at {job.parties[job.guest].address}.")
        yield
