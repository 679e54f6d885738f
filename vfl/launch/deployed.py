"""One party of a real deployment, at the addresses in its job."""

from fastahe._errors import suggest
from vfl.errors import InputError
from vfl.job.schema import Job, PartySpec
from vfl.launch.runs import make_out_folder
from vfl.party.session import Session
from vfl.party.task import Emit, Task
from vfl.report.views import Report
from vfl.transport.network import peers_of
from vfl.transport.tls import Credentials, is_loopback, load_credentials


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
    callers, callees = peers_of(job, name)
    found = {}
    for party in [*callees, name] if callers else callees:
        spec = job.parties[party]
        address = (spec.listen if party == name else None) or spec.address
        if address is None:
            raise InputError(f"`parties.{party}.address` is missing. Give it as host:port.")
        found[party] = address
    return found


def credentials_of(job: Job, name: str, insecure: bool) -> Credentials | None:
    spec = job.parties[name]
    if insecure:
        return None
    if spec.tls is not None:
        return load_credentials(spec.tls, spec.tls_name or name)
    for address in addresses_of(job, name).values():
        if not is_loopback(address):
            raise InputError(
                f"{address} is not on loopback, so `parties.{name}.tls` is needed. Make trial "
                "certificates with vfl certs, or pass --insecure on a network that you trust."
            )
    return None


def run_party(
    job: Job,
    name: str,
    task: Task,
    emit: Emit,
    insecure: bool,
    allow_plain: bool,
) -> Report:
    if job.backend.name in ("plain", "rehearsal") and not allow_plain:
        raise InputError(
            f"The backend {job.backend.name!r} does not encrypt. Choose another, or pass "
            f"--allow-plain."
        )
    if job.protocol == "hetero_lr" and task.model is None and not job.named("coordinator"):
        raise InputError("hetero_lr needs a party with `role: coordinator`. Add one, or use vflwc.")
    addresses, credentials = addresses_of(job, name), credentials_of(job, name, insecure)
    make_out_folder(task, [name])
    session = Session(job, name, task, emit, credentials)
    if name in addresses:
        session.network.listen(addresses[name])
    return session.run(addresses) | {"out": str(task.out)}
