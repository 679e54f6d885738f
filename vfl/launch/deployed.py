"""One party of a real deployment, at the addresses in its job."""

from collections.abc import Callable, Iterable
from typing import Any

from fastahe import plugin
from vfl.engine.admission import require_private_clusters
from vfl.errors import InputError, suggest
from vfl.events import Emit, Log
from vfl.job.loading import dump_job
from vfl.job.schema import FILE_KEYS, Job, PartySpec
from vfl.launch.child import Order, Parent
from vfl.launch.out_folder import claim_out_folder, is_shared, write_reports
from vfl.launch.staging import lacks_coordinator, without_coordinator, write_frames
from vfl.launch.supervisor import wait_for_child
from vfl.results import Report
from vfl.run.consent import require_consent_to_train
from vfl.run.loading import load_job
from vfl.run.session import Session
from vfl.run.task import Task
from vfl.storage import scratch_folder
from vfl.transport.credentials import Credentials, require_loopback
from vfl.transport.keyring import Keyring
from vfl.transport.network import try_listening
from vfl.transport.tls import (
    check_for_endpoint,
    load_credentials,
    require_uses,
    warn_of_authorities,
)
from vfl.transport.topology import endpoint_of


def spec_of(job: Job, name: str) -> PartySpec:
    if not job.parties:
        raise InputError(
            "A job with `dataset` runs on one machine only. List `parties` with their files."
        )
    if name not in job.parties:
        raise InputError(f"The job has no party {name!r}. {suggest(name, job.parties)}")
    return job.parties[name]


def addresses_of(job: Job, name: str) -> dict[str, str]:
    """Where `name` dials, and under its own name where it listens."""
    endpoint = endpoint_of(job, name)
    found = {}
    for party in [*endpoint.callees, name] if endpoint.callers else endpoint.callees:
        spec = job.parties[party]
        address = (spec.listen if party == name else None) or spec.address
        if address is None:
            raise InputError(f"`parties.{party}.address` is missing. Give it as host:port.")
        found[party] = address
    return found


def credentials_of(
    job: Job, name: str, insecure: bool, addresses: Iterable[str]
) -> Credentials | None:
    """`insecure` lets a party do without `tls` at its `addresses`. It may be meant for another
    link, such as Dask's, so it never switches off a `tls` that is there.
    """
    spec = job.parties[name]
    if spec.tls is not None:
        return load_credentials(spec.tls, spec.tls_name or name)
    if insecure:
        return None
    places = list(addresses)
    if spec.proxy and endpoint_of(job, name).callees:
        places.append(spec.proxy.removeprefix("http://").rpartition("@")[2])
    for address in places:
        require_loopback(
            address,
            f"`parties.{name}.tls` is needed. Make trial certificates with vfl certs, or pass "
            "--insecure on a network that you trust.",
        )
    return None


def keyring_of(job: Job, name: str, tls: Credentials | None, log: Log) -> Keyring | None:
    """For a command that runs for long."""
    if tls is None or (files := job.parties[name].tls) is None:
        return None
    require_uses(tls, endpoint := endpoint_of(job, name))
    warn_of_authorities(tls, log.warn)
    return Keyring(tls, files, endpoint, log)


def keyring_from(job: Job, name: str, texts: list[str] | None) -> Keyring | None:
    """In a child, which is given the credentials in use. Its parent tells of the files."""
    tls = None if texts is None else Credentials.from_text(texts)
    return keyring_of(job, name, tls, Log(lambda _: None))


def admit(
    job: Job, name: str, training: bool, insecure: bool, allow_plain: bool
) -> tuple[dict[str, str], Credentials | None]:
    """The party's addresses and credentials, if the job is fit for a deployment."""
    spec_of(job, name)
    if not plugin.find(job.backend.name).encrypts and not allow_plain:
        raise InputError(
            f"The backend {job.backend.name!r} does not encrypt. Choose another, or pass "
            f"--allow-plain."
        )
    if training and lacks_coordinator(job):
        raise InputError(
            f"{job.protocol} needs a party with `role: coordinator`. Add one, or with one host "
            "set `coordinator: false`."
        )
    require_private_clusters(job, [name])
    addresses = addresses_of(job, name)
    return addresses, credentials_of(job, name, insecure, addresses.values())


def check_party(
    job: Job, name: str, warn: Callable[[str], None], insecure: bool, allow_plain: bool
) -> None:
    """Raises what `run_party` would before it meets a peer, except about its output folder."""
    addresses, credentials = admit(job, name, True, insecure, allow_plain)
    if credentials is not None:
        check_for_endpoint(credentials, endpoint_of(job, name), warn)
    if name in addresses:
        try_listening(addresses[name], credentials)
    require_consent_to_train(job, name)


def run_party(
    job: Job,
    name: str,
    task: Task,
    emit: Emit,
    insecure: bool,
    allow_plain: bool,
    is_simulated: bool = False,
) -> Report:
    """Whoever simulates the party has all files, and writes the report."""
    addresses, credentials = admit(job, name, task.trains, insecure, allow_plain)
    with claim_out_folder(task, [name]) as claimed:
        session = Session(job, name, claimed, emit, credentials, is_alone=not is_simulated)
        if name in addresses:
            session.listen(addresses[name])
        report = session.run(addresses).model_copy(update={"out": str(task.out)})
        if not is_simulated:
            write_own_reports(job, name, claimed, report)
    return report


class RunAlone(Order, frozen=True):
    """For a caller in Python, whose own process is then left as it is."""

    task: Task
    insecure: bool

    def carry_out(self, parent: Parent) -> dict[str, Any]:
        job, task = load_job(self.job, to_screen=self.task.screen), self.task
        # Prediction encrypts nothing, so the backend does not matter.
        allow_plain = task.command == "predict"
        return run_party(job, self.name, task, parent.emit, self.insecure, allow_plain).as_json()


def run_in_a_child(job: Job, name: str, task: Task, emit: Emit, insecure: bool) -> Report:
    """The party's own tables may be data frames."""
    if spec_of(job, name).role == "coordinator" and not task.trains:
        raise InputError(f"{name} is a coordinator, and only training has one. Leave it out.")
    with scratch_folder() as scratch:
        # It reads no other party's table, and a data frame cannot travel.
        others = dict.fromkeys(FILE_KEYS)
        parties = {each: own.model_copy(update=others) for each, own in job.parties.items()}
        job = job.with_parties(parties | {name: write_frames(name, job.parties[name], scratch)})
        job = job if task.trains else without_coordinator(job)
        order = RunAlone(job=dump_job(job), name=name, task=task, insecure=insecure)
        return Report.model_validate(wait_for_child(order, emit))


def write_own_reports(job: Job, name: str, claimed: Task, report: Report) -> None:
    others = [other for other in job.parties if other != name]
    is_on_top = name == job.guest or not is_shared(claimed.out, others)
    write_reports(claimed, name, report, report if is_on_top else None)
