"""Loads a job, and holds it against what its protocol and its backend declare."""

from collections.abc import Sequence

from fastahe.plugin import Capability
from vfl.job.loading import JobSource, parse_job, source_name
from vfl.job.schema import Job, ProtocolKeys
from vfl.protocols import PROTOCOLS, protocol_of
from vfl.role.keys import fit_backend
from vfl.screening.messages import NEEDS


def load_job(source: JobSource, settings: Sequence[str] = (), to_screen: bool = False) -> Job:
    """`settings` are like `params.n_estimators=10`.

    Screening has its own needs, whatever the protocol.
    """
    keys = {
        name: ProtocolKeys(protocol.params, has_coordinator=protocol.coordinator is not None)
        for name, protocol in PROTOCOLS.items()
    }
    job = parse_job(source, settings, keys)
    user, needs = ("screening", NEEDS) if to_screen else _needs(job)
    is_open = not (to_screen or job.names_protocol)
    others = {name: protocol.needs for name, protocol in PROTOCOLS.items() if is_open}
    backend = fit_backend(job.backend, source_name(source), user, needs, others)
    return job if backend is job.backend else job.model_copy(update={"backend": backend})


def _needs(job: Job) -> tuple[str, tuple[Capability, ...]]:
    protocol = protocol_of(job)
    if protocol.needs_for_weights and any(party.weight for party in job.parties.values()):
        return f"{job.protocol} with row weights", protocol.needs + protocol.needs_for_weights
    return job.protocol, protocol.needs
